/* A history is a journal that has been read: the definitions, and the last thing that happened to
 * each task. Texts and records point into the file's mapping, and last as long as the history. */
#ifndef MT_JOURNAL_HISTORY_H
#define MT_JOURNAL_HISTORY_H

#include "journal/drift.h"
#include "journal/jobs.h"
#include "model/join.h"

enum { MT_HISTORY_PAGE_TASKS = 4096 };

struct mt_past_item {
    uint64_t key;
    const char *text; /* or NULL if it was not recorded */
    uint32_t position, number;
};

struct mt_past_def {
    struct mt_def_record record;
    struct mt_array *ranges;
    mt_buf series; /* see model/requests.h; empty unless its elements' requests vary */
    MT_VEC(struct mt_past_item) items; /* by position; damage leaves gaps */
    /* The table or the product, for model/columns.h. NULL for others, and if it was damaged. */
    struct mt_array *array;
    mt_buf encoded_columns;
};

struct mt_past_edge {
    uint32_t to, from; /* definitions */
    uint32_t from_task;
    enum mt_edge_kind kind;
    struct mt_past_join *join; /* or NULL; mt_history_awaited reads it */
};

struct mt_retired {
    size_t offset; /* of its record */
    struct mt_origin origin;
};

/* An attempt that is not its task's last. */
struct mt_earlier {
    uint32_t task, attempt;
    size_t offset; /* of its record */
};

struct mt_history_entry {
    uint64_t offset : 56; /* of its last attempt's record, plus one */
    uint64_t state : 8;
    int64_t first_start_us;
};

/* How long one attempt has been suspended. */
struct mt_suspension {
    int64_t since_us; /* or MT_NO_TIME while it works */
    int64_t earlier_us;
};

struct mt_history {
    struct mt_reader file;
    mt_buf migrated; /* holds `file` if the journal had to be translated */
    bool is_mapped, has_cut_tail, has_attempt_after_stop;
    bool has_hidden_attempts; /* of the last session, by tasks that were withdrawn */
    bool has_run;             /* false if that record was damaged */
    struct mt_run_record run;
    struct mt_stop_record stop; /* its reason is MT_STOP_NONE if the session has not stopped */
    uint32_t task_count, last_session;
    uint32_t finished; /* tasks that succeeded or failed in the last session */
    uint32_t preemptions;
    int64_t overhead_us;
    int64_t last_time_us;
    double busy_us; /* slot time of the attempts that ended in the last session */
    double cpu_us;  /* CPU time of those attempts */
    size_t damaged_bytes;
    MT_VEC(struct mt_past_def) defs;   /* ascending; damage leaves gaps */
    MT_VEC(struct mt_past_edge) edges; /* ascending by `to` */
    MT_VEC(struct mt_agent_record) agents;
    MT_VEC(struct mt_job_record) jobs;   /* ascending; the last record of each */
    MT_VEC(struct mt_reader) job_uses;   /* bodies of records */
    MT_VEC(struct mt_mark_record) marks; /* ascending */
    MT_VEC(const char *) notes;
    MT_VEC(struct mt_drift_record) stale, outdated; /* each ascending */
    MT_VEC(struct mt_retired) retired;
    MT_VEC(struct mt_earlier) earlier;       /* ascending */
    MT_VEC(struct mt_usage_record) usages;   /* ascending */
    MT_VEC(struct mt_reader) submitted;      /* bodies of records */
    MT_VEC(struct mt_history_entry *) pages; /* NULL where no task has a record */
    MT_VEC(struct mt_suspension) suspensions;
    struct mt_map open_suspensions, ended_suspensions; /* by task; by task and attempt */
    struct mt_map delivered;    /* by fingerprint: the attempt that no longer owes output */
    struct mt_map own_changes;  /* see drift.h */
    struct mt_map calls_output; /* see MT_RECORD_CALLS_OUTPUT */
    bool is_live;               /* if not, tasks that were running count as waiting */
};

/* The bytes must outlive the history. To read a run directory's journal, see rundir/run_dir.h. */
struct mt_history *mt_history_parse(struct mt_reader journal, struct mt_error *error);
struct mt_history *mt_history_empty(void);
void mt_history_destroy(struct mt_history *history);

/* Steps through the intact records. Start with `*offset` at 0; it ends past the record. */
bool mt_history_next_record(const struct mt_history *history, size_t *offset,
                            enum mt_record_type *type, struct mt_reader *body);
struct mt_attempt_record mt_history_attempt_at(const struct mt_history *history, size_t offset);

/* The first task from `task` on that has a record, or MT_NONE. */
uint32_t mt_history_next_recorded(const struct mt_history *history, uint32_t task);
/* The task's last attempt as it was recorded. False if there is none. */
bool mt_history_last_attempt(const struct mt_history *history, uint32_t task,
                             struct mt_attempt_record *attempt);
/* Returns the index in `earlier` of the task's first earlier attempt. They reach up to `*end`. */
size_t mt_history_earlier_of(const struct mt_history *history, uint32_t task, size_t *end);
enum mt_state mt_history_state(const struct mt_history *history, uint32_t task); /* as it is now */
/* How long an attempt of the latest start held its slots, up to its end or else `now_us`. */
int64_t mt_history_working_us(const struct mt_history *history,
                              const struct mt_attempt_record *attempt, int64_t now_us);
bool mt_history_is_suspended(const struct mt_history *history, uint32_t task);
/* Any task's last attempt, with the state and the reason that a reader should see now. */
struct mt_attempt_record mt_history_task(const struct mt_history *history, uint32_t task);
struct mt_usage mt_history_attempt_usage(const struct mt_history *history,
                                         const struct mt_attempt_record *attempt);
/* What all of the task's attempts have used, in all sessions. */
struct mt_usage mt_history_usage(const struct mt_history *history, uint32_t task);
/* The task's mark if it was skipped, cancelled or left waiting; else NULL. */
const struct mt_mark_record *mt_history_mark(const struct mt_history *history, uint32_t task);
/* Why the task's success is stale, or else why this session runs the task again; or NULL. */
const struct mt_drift_record *mt_history_drift(const struct mt_history *history, uint32_t task);
bool mt_history_is_stale(const struct mt_history *history, uint32_t task);
uint32_t mt_history_count_stale(const struct mt_history *history);
void mt_history_count(const struct mt_history *history, uint32_t counts[MT_STATE_COUNT]);

/* These give NULL where the record was damaged. */
const struct mt_past_def *mt_history_def(const struct mt_history *history, uint32_t def);
const struct mt_past_def *mt_history_def_of(const struct mt_history *history, uint32_t task);
int64_t mt_past_def_number(const struct mt_past_def *def, uint32_t task);
/* The definition's record, with the request that this task starts with in place of the largest. */
struct mt_def_record mt_past_def_for(const struct mt_past_def *def, uint32_t task);
uint32_t mt_past_def_task(const struct mt_past_def *def, int64_t number); /* or MT_NONE */
/* Does for recorded definitions what mt_def_partner does. */
uint32_t mt_past_def_partner(const struct mt_past_def *def, uint32_t task,
                             const struct mt_past_def *other);
/* Does for recorded edges what mt_edge_awaited does. There are none where damage hides them. */
struct mt_partners mt_history_awaited(const struct mt_history *history,
                                      const struct mt_past_edge *edge, uint32_t task);
/* Whether damage took some of the records of definitions and their elements. */
bool mt_history_lacks_definitions(const struct mt_history *history);
/* Returns the index in `edges` of the first edge into `def`. They reach up to `*end`. */
size_t mt_history_edges_into(const struct mt_history *history, uint32_t def, size_t *end);
/* Replaces the contents of `out` with the task's id, and returns it as text. */
const char *mt_history_task_id(const struct mt_history *history, uint32_t task, mt_buf *out);
bool mt_history_find(const struct mt_history *history, const char *id, struct mt_span *span,
                     struct mt_error *error);

/* Marks the run as live, and brings `last_time_us` up to the wall clock. */
void mt_history_set_live(struct mt_history *history, int64_t wall_clock_us);
/* How long an agent of the last session was in the run: as long as its job. */
int64_t mt_history_agent_span_us(const struct mt_history *history,
                                 const struct mt_agent_record *agent);
/* Slot time used and offered, over all sessions, up to `last_time_us`. */
double mt_history_busy_us(const struct mt_history *history);
double mt_history_offered_us(const struct mt_history *history);
double mt_history_cpu_us(const struct mt_history *history); /* of all attempts that have ended */

#endif
