/* Plans with a trained Q-network: one greedy pass, or the best of several that are sampled. */
#include "policies/learned.h"

#include "neural/model_file.h"
#include "policies/policies.h"

#include <math.h>
#include <string.h>

/* Small workflows gain from a high sampling temperature and large ones from a low one, so rollouts
 * try a range. */
#define COLDEST 0.5
#define HOTTEST 4

/* CMake makes these from learned.model. */
extern const unsigned char mt_built_in_model[];
extern const size_t mt_built_in_model_size;

struct sampler {
    struct mt_random random;
    float temperature;
};

static struct mt_network *built_in_network(void) {
    struct mt_error error;
    struct mt_network *network =
        mt_model_decode(mt_reader_of(mt_built_in_model, mt_built_in_model_size), NULL, &error);
    MT_ASSERT(network);
    return network;
}

struct mt_network *mt_network_named(const char *name, struct mt_error *error) {
    return strcmp(name, MT_BUILT_IN) == 0 ? built_in_network() : mt_model_read(name, NULL, error);
}

static uint32_t sample(void *context, const struct mt_decision *decision) {
    struct sampler *sampler = context;
    float shares[MT_MOST_PAIRS];
    mt_softmax(decision->pass.values, decision->count, sampler->temperature, shares);
    return mt_draw_share(shares, decision->count, &sampler->random);
}

static void roll_out(struct mt_episode *episode, const struct mt_network *network, uint64_t seed,
                     uint32_t rollout) {
    struct sampler sampler = {.random = {mt_hash_pair(seed, rollout), 0}};
    sampler.temperature =
        (float)exp(mt_random_between(&sampler.random, log(COLDEST), log(HOTTEST)));
    mt_episode_play(episode, network, rollout == 0 ? mt_play_greedily : sample, &sampler);
}

static void keep_best_rollout(struct mt_episode *episode, const struct mt_network *network,
                              uint64_t seed, uint32_t rollouts) {
    uint32_t best = 0;
    int64_t best_us = MT_NEVER;
    for (uint32_t rollout = 0; rollouts > 1 && rollout < rollouts; rollout++) {
        roll_out(episode, network, seed, rollout);
        if (episode->schedule->makespan_us < best_us) {
            best_us = episode->schedule->makespan_us;
            best = rollout;
        }
    }
    roll_out(episode, network, seed, best);
}

void mt_plan_learned(struct mt_schedule *schedule, const struct mt_plan_request *request) {
    struct mt_learned_options options =
        request->learned ? *request->learned : (struct mt_learned_options){0};
    struct mt_network *built_in = options.network ? NULL : built_in_network();
    const struct mt_network *network = built_in ? built_in : options.network;
    struct mt_episode *episode = mt_episode_create(schedule);
    if (options.player)
        mt_episode_play(episode, network, options.player, options.player_context);
    else
        keep_best_rollout(episode, network, request->seed, options.rollouts);
    mt_episode_destroy(episode);
    mt_network_destroy(built_in);
}

static void plan(const struct mt_plan_request *request, struct mt_timetable *timetable) {
    mt_plan_with(mt_plan_learned, request, timetable);
}

const struct mt_policy mt_policy_learned = {.name = "learned",
                                            .order = mt_order_by_bottom_level,
                                            .is_longest_first = true,
                                            .may_reorder = true,
                                            .plan = plan};
