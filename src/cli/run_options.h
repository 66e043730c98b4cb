/* The options of `run`, `launch` and `simulate`. */
#ifndef MT_CLI_RUN_OPTIONS_H
#define MT_CLI_RUN_OPTIONS_H

#include "agents/agent.h"
#include "cli/arguments.h"
#include "policies/learned.h"
#include "rank0/run.h"
#include "sim/simulator.h"

enum mt_run_option {
    MT_OPTION_RUN_DIR,
    MT_OPTION_FRESH,
    MT_OPTION_RERUN,
    MT_OPTION_SLOTS,
    MT_OPTION_MEMORY,
    MT_OPTION_RESOURCE,
    MT_OPTION_SHARED_RESOURCE,
    MT_OPTION_SPEED,
    MT_OPTION_GROUP,
    MT_OPTION_GROUP_BY,
    MT_OPTION_SLOT_POLICY,
    MT_OPTION_DISPATCH,
    MT_OPTION_POLICY,
    MT_OPTION_BACKFILL,
    MT_OPTION_PIN,
    MT_OPTION_WALLTIME,
    MT_OPTION_DRAIN,
    MT_OPTION_KILL_GRACE,
    MT_OPTION_HEARTBEAT_TIMEOUT,
    MT_OPTION_MAX_FAILURES,
    MT_OPTION_STAY,
    MT_OPTION_SET,
    MT_OPTION_FORMAT,
    MT_OPTION_RECORDED_REQUESTS,
    MT_OPTION_REPLAY,
    MT_OPTION_SEED,
    MT_OPTION_MODEL,
    MT_OPTION_ROLLOUTS,
    MT_OPTION_LAUNCHED,
    MT_OPTION_RESTARTED, /* from `launch` to `run` */
    MT_OPTION_RANKS,
    MT_OPTION_HOSTS,   /* of `launch` only */
    MT_OPTION_CLUSTER, /* from here on, of `simulate` only */
    MT_OPTION_JSON,
    MT_OPTION_OVERHEAD,
    MT_OPTION_INTERVAL,
    MT_OPTION_NOISE,
    MT_OPTION_PREEMPT_AWARE,
    MT_OPTION_STEP,
    MT_OPTION_COUNT
};

extern const struct mt_option mt_run_option_table[MT_OPTION_COUNT + 1];

enum mt_options_for { MT_FOR_RUN = 1, MT_FOR_LAUNCH = 2, MT_FOR_SIMULATE = 4 };

struct mt_run_settings {
    enum mt_options_for command;
    struct mt_arguments arguments;
    struct mt_run_options run;
    struct mt_agent_options agent;
    struct mt_world_settings world;
    struct mt_sim_options simulation;
    MT_VEC(const struct mt_policy *) policies;
    struct mt_learned_options learned;
    const char *cluster_file;
    bool wants_json, wants_steps;
    mt_buf resources, task_settings;
    struct mt_error error;
};

/* On failure `settings->error` has the cause, and the rest is still usable. */
bool mt_run_settings_parse(struct mt_run_settings *settings, int argc, char **argv,
                           enum mt_options_for command);
void mt_run_settings_release(struct mt_run_settings *settings);

#endif
