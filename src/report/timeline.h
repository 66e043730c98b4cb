/* A timeline says what ran where and when: it lays every attempt in the journal out on the slots of
 * its agents. */
#ifndef MT_REPORT_TIMELINE_H
#define MT_REPORT_TIMELINE_H

#include "base/map.h"
#include "journal/history.h"

enum mt_stretch_kind {
    MT_STRETCH_SUCCEEDED,
    MT_STRETCH_RUNNING,
    MT_STRETCH_FAILED,
    MT_STRETCH_RETRIED, /* a failure after which the task had another attempt left */
    MT_STRETCH_PREEMPTED,
    MT_STRETCH_INTERRUPTED,
    MT_STRETCH_LOST,
    MT_STRETCH_CANCELLED,
    MT_STRETCH_SUSPENDED,
    MT_STRETCH_KIND_COUNT
};

/* An attempt, or the part of one before, during or after a suspension. */
struct mt_stretch {
    int64_t start_us, end_us;
    struct mt_reader sites;
    const char *reason; /* or NULL */
    uint32_t task, attempt, session, slots;
    enum mt_stretch_kind kind;
};

/* Neighbouring lanes of one agent that a stretch takes. A lane stands for a slot, but is chosen
 * here: the journal says only how many slots an attempt had in all. No two blocks overlap, except
 * that a suspension has the lanes that its task gave up. */
struct mt_block {
    uint32_t stretch, agent;
    uint32_t first_lane, lanes;
};

/* The same rank, host and group in several sessions are one agent. */
struct mt_timeline_agent {
    const char *host, *group;
    uint32_t rank, slots;
    uint32_t lanes; /* more than `slots` where recorded times overlap */
};

struct mt_timeline_session {
    uint32_t number;
    uint64_t slots;
    int64_t start_us, end_us;
};

struct mt_timeline_note {
    int64_t time_us;
    const char *text;
};

struct mt_timeline {
    int64_t end_us;                      /* now, for a live run */
    MT_VEC(struct mt_stretch) stretches; /* by start */
    MT_VEC(struct mt_block) blocks;      /* by stretch */
    MT_VEC(struct mt_timeline_agent) agents;
    MT_VEC(struct mt_timeline_session) sessions;
    MT_VEC(struct mt_timeline_note) notes;
    struct mt_map agent_by_place, agent_by_name;
};

/* The timeline's texts point into the history, which must outlive it. */
struct mt_timeline mt_timeline_of(const struct mt_history *history);
void mt_timeline_release(struct mt_timeline *timeline);
const char *mt_stretch_kind_name(enum mt_stretch_kind kind);

/* The rest is for the files that build a timeline. */
struct mt_timeline_session *mt_timeline_session(struct mt_timeline *timeline, uint32_t number);
void mt_timeline_widen_session(struct mt_timeline *timeline, uint32_t number, int64_t from_us,
                               int64_t until_us);
uint32_t mt_timeline_add_agent(struct mt_timeline *timeline, const struct mt_agent_record *record);
/* Finds the agent, or adds a placeholder for one whose record was damaged. */
uint32_t mt_timeline_agent(struct mt_timeline *timeline, uint32_t session, uint32_t rank);
void mt_timeline_lay_out(struct mt_timeline *timeline);

#endif
