/* The learned policy: its settings, its planner and its built-in model. */
#ifndef MT_POLICIES_LEARNED_H
#define MT_POLICIES_LEARNED_H

#include "policies/episode.h"

struct mt_learned_options {
    struct mt_network *network; /* NULL: the built-in one */
    uint32_t rollouts;          /* the first is greedy; 0 counts as 1 */
    mt_player_fn *player;       /* NULL, or who picks instead, in one pass */
    void *player_context;
};

mt_planner_fn mt_plan_learned;

#define MT_BUILT_IN "built-in"
/* From a model file, or MT_BUILT_IN. The caller's to destroy. */
struct mt_network *mt_network_named(const char *name, struct mt_error *error);

#endif
