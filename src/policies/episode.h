/* An episode builds one schedule, a decision at a time. Each decision offers pairs of a task and an
 * agent: the ready tasks of highest rank, each on the agents where it would end first. A network
 * values the pairs, and a player (a function, such as mt_play_greedily) picks one.
 *
 * A task is offered only once its parents are placed and no ready task has a higher priority, and
 * only on agents that can run it. A task that cannot be bound to a lane has just one pair. */
#ifndef MT_POLICIES_EPISODE_H
#define MT_POLICIES_EPISODE_H

#include "neural/network.h"
#include "policies/planning.h"

enum { MT_OFFERED_TASKS = 5, MT_OFFERED_AGENTS = MT_MOST_PAIRS / MT_OFFERED_TASKS };

struct mt_pair {
    uint32_t node, agent; /* `agent` is MT_NONE for a task that takes several lanes */
    struct mt_fit fit;
};

struct mt_decision {
    const struct mt_schedule *schedule;
    uint32_t task_count, count;
    uint32_t first_pair[MT_OFFERED_TASKS + 1]; /* by offered task; its pairs are sorted by end */
    struct mt_pair pairs[MT_MOST_PAIRS];
    struct mt_observation seen;
    struct mt_pass pass; /* has the pairs' values */
};

/* What is known of a node before any is placed. Work is its mean cost over the agents. */
struct mt_prospect {
    double rank_us;
    float work_us, most_sent_us, all_sent_us, children_work_us;
    const struct mt_arc *main_child; /* the one on its longest way to the end, or NULL */
};

struct mt_ring_link {
    uint32_t previous, next;
};

struct mt_episode {
    struct mt_schedule *schedule;
    struct mt_prospect *prospects; /* by node */
    int64_t *tails_us;             /* by node, then agent: see mt_optimistic_tails */
    double *speeds;                /* by agent: work per time */
    double total_speed, top_speed;

    struct mt_heap ready;
    struct mt_arrival *arrivals; /* by node, from the parents placed so far */
    size_t *unplaced_parents;
    mt_ids by_rank;
    struct mt_ring_link *unplaced; /* a ring of the unplaced nodes by rank; its head is last */
    uint32_t *window_places;       /* by node; the lookahead's scratch, otherwise MT_NONE */
    double work_left_us, ready_work_us;
    int64_t committed_us; /* the latest end plus tail of a placed node */
    struct mt_decision decision;
};

struct mt_episode *mt_episode_create(struct mt_schedule *schedule);
void mt_episode_destroy(struct mt_episode *episode);

/* Returns the index of a pair. */
typedef uint32_t mt_player_fn(void *context, const struct mt_decision *decision);

mt_player_fn mt_play_greedily;
/* Fills the schedule anew. */
void mt_episode_play(struct mt_episode *episode, const struct mt_network *network,
                     mt_player_fn *player, void *context);

static inline int64_t mt_tail_us(const struct mt_episode *episode, uint32_t node, uint32_t agent) {
    return episode->tails_us[(size_t)node * episode->schedule->graph->agent_count +
                             (agent == MT_NONE ? 0 : agent)];
}

/* The input that marks the pairs which the lookahead finds best. */
enum { MT_INPUT_LOOKS_BEST = MT_INPUTS - 1 };

/* These describe the decision's pairs in its `seen.rows`. Changing what either one writes changes
 * the format of model files. */
void mt_describe_by_features(struct mt_episode *episode);
void mt_describe_as_dqts(struct mt_episode *episode);

#endif
