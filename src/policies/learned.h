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
struct mt_network *mt_built_in_network(void); /* the caller's to destroy */

#endif
