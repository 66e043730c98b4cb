/* A problem is one workflow on one cluster. A curriculum is the numbered series of problems that a
 * training uses, in which the same number always gives the same problem. */
#ifndef MT_LEARN_PROBLEM_H
#define MT_LEARN_PROBLEM_H

#include "formats/cluster.h"
#include "policies/episode.h"

struct mt_curriculum {
    uint64_t seed;
    MT_VEC(struct mt_workload *) workloads; /* resolved and used in turn; if none, generated */
    struct mt_cluster cluster;              /* if it has no kinds of host, clusters are generated */
};

/* Refuses a workload that gives nothing to learn, or is too large to plan. */
bool mt_curriculum_check(const struct mt_curriculum *curriculum, struct mt_error *error);
/* Changes with anything that changes the problems. */
uint64_t mt_curriculum_fingerprint(const struct mt_curriculum *curriculum);
void mt_curriculum_release(struct mt_curriculum *curriculum);

struct mt_problem {
    struct mt_graph *graph;
    struct mt_schedule *schedule;
    struct mt_episode *episode;
    int64_t heft_us;
};

/* Problems for validation are the same for every seed, and come from a stream of their own. */
struct mt_problem mt_problem_create(const struct mt_curriculum *curriculum, uint64_t number,
                                    bool is_for_validation);
void mt_problem_release(struct mt_problem *problem);
/* The logarithm of the schedule's makespan over HEFT's. */
double mt_problem_loss(const struct mt_problem *problem);

#endif
