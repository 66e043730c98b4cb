/* The state behind revisions.h. Only the files that are listed there include this. */
#ifndef MT_RESUME_STANDING_H
#define MT_RESUME_STANDING_H

#include "model/extras.h"
#include "resume/revisions.h"

/* Why a definition is held back. These are bits. */
enum mt_hold_reason {
    MT_HELD_FOR_SUBMITTER = 1, /* which runs again, and may not submit it this time */
    MT_HELD_FOR_LIST = 2,
    MT_HELD_FOR_FLAW = 4,
    MT_HELD_FOR_DYING = 8, /* withdrawn tasks have yet to end, or to leave the shared files */
};

struct mt_standing {
    uint64_t body_hash;   /* as it was submitted; 0 if it must be replaced even by its like */
    uint64_t round;       /* see mt_sender; the token if its sender is unknown */
    uint32_t submitter;   /* in `submitters`, or MT_NONE */
    uint32_t attempt;     /* that last submitted it in this session, or 0 */
    uint32_t predecessor; /* the withdrawn definition whose place it took, or MT_NONE */
    uint8_t holds;
    bool has_unknown_sender;
};

#define MT_NO_STANDING ((struct mt_standing){.submitter = MT_NONE, .predecessor = MT_NONE})

struct mt_submitter {
    uint64_t key, element;
    uint32_t task; /* MT_NONE if the workload does not have it */
    mt_ids defs;   /* may have some that are withdrawn, or that another submitter has taken */
    bool is_awaited;
    /* For recognising tasks without an id: see submit.c. */
    uint32_t indexed_attempt;
    struct mt_map earlier, earlier_counts, earlier_taken;
};

/* A submitted definition that is left out while its submitter is absent. */
struct mt_dormant {
    uint64_t submitter_key;
    const char *id;
};

struct mt_revisions {
    struct mt_session *session;
    struct mt_workload *workload;
    struct mt_sched *sched;
    mt_buf *journal;
    struct mt_revision_listener listener;
    bool reads_lists;

    MT_VEC(struct mt_standing) standings; /* by definition; it may end early */
    MT_VEC(struct mt_submitter) submitters;
    struct mt_map submitter_by_place, submitter_by_task;
    struct mt_map overridden; /* by id and submitter: what the job file has replaced */
    MT_VEC(struct mt_dormant) dormant;
    struct mt_map dormant_keys;
    struct mt_map stale_origins; /* by task: the one that had its stale result at the start */
    mt_ids to_recheck;
    struct mt_map outdated; /* tasks whose results must not move */

    /* What mt_revisions_step looks after. */
    mt_ids awaited_submitters, unread, flawed;
    mt_ids dying, behind_dying, void_tasks;
    uint32_t failures_seen; /* MT_NONE if the submitters must be looked at in any case */
};

/* The result is valid until the next call. */
struct mt_standing *mt_standing_of(struct mt_revisions *revisions, uint32_t def);

/* holds.c */
bool mt_submitter_owns(struct mt_revisions *revisions, uint32_t submitter, uint32_t def);
/* The worst state among the tasks that make the definition's lists: waiting, succeeded or failed.
 */
enum mt_state mt_list_state(const struct mt_revisions *revisions, uint32_t def);
void mt_hold(struct mt_revisions *revisions, uint32_t def, enum mt_hold_reason reason);
void mt_let_go(struct mt_revisions *revisions, uint32_t def, enum mt_hold_reason reason);
/* Holds a definition that is not admitted yet, if it has a flaw or its list is yet to be read. */
void mt_hold_if_unfit(struct mt_revisions *revisions, uint32_t def, bool has_fresh_list);
/* Has what is held for the submitter skipped if that should fail. */
void mt_await_submitter(struct mt_revisions *revisions, uint32_t submitter);
/* Fails the waiting tasks of a held definition. */
void mt_give_up(struct mt_revisions *revisions, uint32_t def, const char *reason);
/* Does what had to wait for the withdrawn tasks, if they have ended. Returns whether it let a
 * definition go. */
bool mt_bury_withdrawn(struct mt_revisions *revisions);

/* submitters.c */
uint32_t mt_submitter_for(struct mt_revisions *revisions, uint32_t task);
uint64_t mt_round_of(const struct mt_revisions *revisions, struct mt_submitting attempt);
uint64_t mt_override_key(const char *id, uint32_t submitter);

/* recheck.c; `def` may be MT_NONE */
void mt_plan_recheck(struct mt_revisions *revisions, uint32_t def);

/* revise.c */
struct mt_revision {
    /* For each of the definitions that the caller has added to the workload, unresolved. */
    MT_VEC(struct mt_standing) standings;
    mt_ids leaving;      /* these get no replacement */
    mt_ids copied;       /* these are replaced by their copies */
    uint32_t sender_def; /* which must stay as it is; or MT_NONE */
    bool has_fresh_lists;
    const struct mt_submission *submission; /* to record with it, or NULL */
    int64_t now_us;
};

/* Frees the revision's lists. A failure takes the added definitions back, and changes nothing. */
bool mt_revise(struct mt_revisions *revisions, struct mt_revision *revision,
               struct mt_error *error);

/* inherit.c */
/* The nearest of the definition and its predecessors that can have results. */
uint32_t mt_last_with_results(struct mt_revisions *revisions, uint32_t def);
/* Gives an identified, unresolved definition the key and the elements' numbers of the old one. */
void mt_inherit_names(struct mt_revisions *revisions, uint32_t def, uint32_t old);
/* Returns, by position in `old`, the task of `def` that is the same element, or MT_NONE. */
uint32_t *mt_find_counterparts(const struct mt_revisions *revisions, uint32_t old, uint32_t def);
/* Moves results to a stamped definition from its predecessor `old`, and adds the tasks that get
 * them to `moved`. `def` is MT_NONE if `old` just leaves. */
void mt_inherit_results(struct mt_revisions *revisions, uint32_t def, uint32_t old, mt_ids *moved);

#endif
