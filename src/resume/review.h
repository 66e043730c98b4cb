/* Decides which recorded attempts still count, and writes nothing.
 *
 * It goes through the definitions in dependency order. An attempt counts if its stamps are those
 * that its task has now, and then the task keeps its generation (see model/identity.h). If a
 * definition or anything that it depends on has changed, its remaining tasks get the new session as
 * their generation. That changes the dependency stamps of all tasks that wait for them. */
#ifndef MT_RESUME_REVIEW_H
#define MT_RESUME_REVIEW_H

#include "resume/matching.h"

/* Why the attempts of a task no longer count. */
enum mt_change {
    MT_UNCHANGED,
    MT_NEW,
    MT_CHANGED,
    MT_FORCED,
    MT_OUTDATED,   /* its success was made from other results than those that count now */
    MT_DOWNSTREAM, /* its success was made from results that are to be made again */
    MT_DUE,        /* it had to run anyway, so the user is not told */
    MT_CHANGE_COUNT
};

struct mt_review {
    struct mt_matching *matching;
    uint8_t *changes; /* an enum mt_change for each task */

    uint8_t *def_news;   /* by definition */
    mt_strings warnings; /* about the names given to --rerun */
    struct mt_map def_by_key;
    bool has_new_anonymous;
};

/* Stamps the workload, which must be resolved. Fails if `rerun` names an unknown task. */
bool mt_review(struct mt_review *review, struct mt_matching *matching, const mt_strings *rerun,
               struct mt_error *error);
void mt_review_release(struct mt_review *review);
/* Returns the rival (see matching.h) of a success whose task has left the workload, or 0. */
uint64_t mt_review_rival(struct mt_review *review, const struct mt_origin *origin);

#endif
