/* Decides which recorded attempts still count, and writes nothing.
 *
 * It goes through the definitions in dependency order. An attempt counts if its stamps are those
 * that its task has now, and then the task keeps its generation (see model/identity.h). If a
 * definition or anything that it depends on has changed, its remaining tasks get the new session as
 * their generation. That changes the dependency stamps of all tasks that wait for them.
 *
 * A success also needs its files to be as they were. A failed task that is tried again gets the new
 * generation too, since tasks under `after_any` have been made from its failure.
 *
 * If a task must run again because of a later one (see upstream.h), the review starts over. */
#ifndef MT_RESUME_REVIEW_H
#define MT_RESUME_REVIEW_H

#include "resume/inspection.h"
#include "resume/matching.h"

/* Why the attempts of a task no longer count. */
enum mt_change {
    MT_UNCHANGED,
    MT_NEW,
    MT_CHANGED,
    MT_FORCED,
    MT_WAITER,     /* it waited for a task that it had submitted, and that runs again */
    MT_MAKER,      /* a task that has changed its output in place runs again */
    MT_DRIFTED,    /* its files are not those that its success was made from */
    MT_OUTDATED,   /* its success was made from other results than those that count now */
    MT_DOWNSTREAM, /* its success was made from results that are to be made again */
    MT_DUE,        /* it had to run anyway, so the user is not told */
    MT_CHANGE_COUNT
};

struct mt_review_wishes {
    const mt_strings *rerun;
    bool reruns_changed, keeps_done;
    bool is_restart;     /* after a crash, under `launch`: running tasks are charged with it */
    bool keeps_failures; /* failed tasks stay failed, as they do in a restart */
    /* Another job goes on with the live session. As under its last leader, failed tasks stay failed
     * and changed files make no task run again. */
    bool is_handover;
};

struct mt_review {
    struct mt_matching *matching;
    struct mt_review_wishes wishes;
    struct mt_inspection *inspection; /* NULL if files play no part */
    const char *start_dir;
    uint32_t *submitters; /* see mt_revisions_list_submitters */
    uint32_t generation;  /* that the tasks have to begin with */
    uint8_t *changes;     /* an enum mt_change for each task */

    uint8_t *def_news;         /* by definition */
    int64_t *awaited_until_us; /* likewise: when its submitter succeeded after a wait, or 0 */
    mt_strings warnings;       /* about the names given to --rerun */
    struct mt_map def_by_key;
    bool has_new_anonymous, was_cut_short;
};

/* The caller sets the members before `changes`, and the review takes over the inspection and the
 * submitters. This stamps the workload, which must be resolved. Fails if `rerun` names an unknown
 * task. */
bool mt_review(struct mt_review *review, struct mt_watch *watch, struct mt_error *error);
/* Judges all tasks anew, after some have been given a change that is final. */
void mt_review_again(struct mt_review *review);
/* If a task that keeps failing were tried in every session, the work after it might never be
 * finished. So once it has failed a second time, it stays failed until that work is done. */
bool mt_review_keeps_failure(const struct mt_review *review, uint32_t def,
                             const struct mt_attempt_record *attempt);
/* Whether the task's success counts again once a missing input is back. It cannot start till then.
 */
bool mt_review_only_awaits_input(const struct mt_review *review, uint32_t def, uint32_t task);
/* Whether the task runs again whatever its stamps say, so that its success can never count again.
 */
static inline bool mt_change_is_final(enum mt_change change) {
    return change == MT_FORCED || change == MT_WAITER || change == MT_MAKER;
}
/* Whether the attempt counts as a success, if it counts at all. */
bool mt_counts_as_success(const struct mt_def *def, const struct mt_attempt_record *attempt);
struct mt_inspected mt_inspected_of(uint32_t def, uint32_t task, const struct mt_match *match);
void mt_review_release(struct mt_review *review);
/* Returns the rival (see matching.h) of a success whose task has left the workload, or 0. */
uint64_t mt_review_rival(struct mt_review *review, const struct mt_origin *origin);

#endif
