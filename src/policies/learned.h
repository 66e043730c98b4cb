/* The learned policy plans with a trained Q-network: the built-in one, unless another is given. */
#ifndef MT_POLICIES_LEARNED_H
#define MT_POLICIES_LEARNED_H

#include "policies/episode.h"

struct mt_learned_options {
    struct mt_network *network; /* NULL: the built-in one */
    uint32_t rollouts;          /* the first is greedy; 0 counts as 1 */
    mt_player_fn *player;       /* if not NULL, it makes every choice, in a single rollout */
    void *player_context;
};

mt_planner_fn mt_plan_learned;

#define MT_BUILT_IN "built-in"
/* Loads a model file, or the built-in model for MT_BUILT_IN. The caller destroys the result. */
struct mt_network *mt_network_named(const char *name, struct mt_error *error);

#endif
