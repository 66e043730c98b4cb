#include "cli/run_options.h"

#include "base/text.h"
#include "base/units.h"

#include "policies/policies.h"

#include <string.h>

enum { MOST_ROLLOUTS = 1000000 };
#define SHORTEST_HEARTBEAT_TIMEOUT_US (100 * MT_MILLISECOND_US)

const struct mt_option mt_run_option_table[MT_OPTION_COUNT + 1] = {
    {"run-dir", "DIR", "journal and output (default: ./FILE's stem.run)", true},
    {"fresh", NULL, "start over instead of continuing", false},
    {"rerun", "ID", "run this task and its descendants again", false},
    {"slots", "N", "* this agent's slots (default: its share of cores)", true},
    {"memory", "SIZE", "* the host's memory (default: detected)", true},
    {"resource", "NAME=N", "* a resource of the host, such as gpus=4", true},
    {"shared-resource", "NAME=N", "one pool for the whole run, such as licences", true},
    {"speed", "X", "* this agent's relative speed (1)", true},
    {"group", "NAME", "* this agent's group", true},
    {"group-by", "allocation|host", "the group of other agents (allocation)", true},
    {"slot-policy", "bias|round-robin", "fill agents in turn, or evenly (bias)", true},
    {"dispatch", "auto|push|pull", "whether agents get work ahead of need (auto)", true},
    {"policy", "P", "fifo, blevel (default), heft, cpop, peft, search, learned, srtf, srsf", true},
    {"backfill", "on|off", "let small tasks pass a blocked one (on)", true},
    {"pin", "auto|on|off", "pin tasks to cores (auto)", true},
    {"walltime", "DURATION", "the time there is (default: the allocation's)", true},
    {"drain", "DURATION", "start nothing this long before the end (60s)", true},
    {"kill-grace", "DURATION", "from SIGTERM to SIGKILL (10s)", true},
    {"heartbeat-timeout", "DURATION", "silence after which an agent is lost (30s)", true},
    {"max-failures", "N", "start nothing new once N tasks have failed", true},
    {"stay", NULL, "keep running when idle, for submit, until cancel", true},
    {"set", "KEY=VALUE", "a default for every task, such as gpus=1; may be repeated", false},
    {"format", "F", "json, jsonl, commands, dag, dax, wfformat, csv, swf (by content)", true},
    {"recorded-requests", NULL, "imported tasks ask for their cores and memory", false},
    {"replay", "SCALE", "run sleeps of the durations times SCALE", true},
    {"seed", "N", "for the search policy, --rollouts and --noise (0)", true},
    {"model", "FILE", "for the learned policy (default: the built-in one)", true},
    {"rollouts", "N", "for the learned policy: keep the best of N plans (1)", true},
    {"launched", "COLUMNS:TOKEN", NULL, false},
    {"restarted", NULL, NULL, false},
    {"n", "N", NULL, false},
    {"hosts", "A,B", NULL, false},
    {"cluster", "FILE", "simulate: the hosts", false},
    {"json", NULL, "simulate: print the report as JSON", false},
    {"overhead", "MODE", "simulate: none, on-restart (default), every-event", false},
    {"interval", "DURATION", "simulate: decide only this often", false},
    {"noise", "FRACTION", "simulate: vary true durations by up to this", false},
    {"preempt-aware", NULL, "simulate: preempt only where it pays, as live", false},
    {"step", NULL, "simulate: go through the learned policy's decisions", false},
    {0}};

static bool read_count(const char *text, uint32_t least, uint32_t most, uint32_t *count,
                       struct mt_error *error) {
    int64_t value;
    if (!mt_parse_integer(text, least, most, &value, error))
        return false;
    *count = (uint32_t)value;
    return true;
}

static bool read_resource(mt_strings *list, char *assignment, bool is_shared,
                          struct mt_error *error) {
    char *equals = strchr(assignment, '=');
    uint32_t amount;
    if (!equals || equals == assignment)
        return mt_fail(error, "expected NAME=N, not \"%s\"", assignment);
    *equals = '\0';
    bool is_gpus = strcmp(assignment, "gpus") == 0;
    if (strcmp(assignment, "cpus") == 0 || strcmp(assignment, "memory") == 0 ||
        (is_gpus && is_shared))
        return mt_fail(
            error, "CPUs, memory and GPUs are set with --slots, --memory and --resource gpus=N");
    if (!read_count(equals + 1, 0, is_gpus ? MT_MOST_GPUS : INT32_MAX, &amount, error))
        return mt_fail_in(error, "%s ", assignment);
    MT_EACH (earlier, *list)
        if (mt_text_starts_with(*earlier, assignment) && (*earlier)[strlen(assignment)] == '=')
            return mt_fail(error, "%s is given twice", assignment);
    MT_PUSH(*list, mt_format("%s=%u", assignment, amount));
    return true;
}

/* Several can stand in one value, since a variable can be set only once. */
static bool read_resources(mt_strings *list, const char *text, bool is_shared,
                           struct mt_error *error) {
    char *copy = mt_strdup(text), *rest = copy;
    bool valid = true;
    for (char *assignment; valid && (assignment = strsep(&rest, ","));)
        valid = read_resource(list, assignment + strspn(assignment, " "), is_shared, error);
    free(copy);
    return valid;
}

static bool read_choice(struct mt_run_settings *settings, enum mt_run_option option,
                        const char *text, struct mt_error *error) {
    static const char *const words[][4] = {[MT_OPTION_GROUP_BY] = {"allocation", "host"},
                                           [MT_OPTION_SLOT_POLICY] = {"bias", "round-robin"},
                                           [MT_OPTION_DISPATCH] = {"auto", "push", "pull"},
                                           [MT_OPTION_BACKFILL] = {"on", "off"},
                                           [MT_OPTION_PIN] = {"auto", "on", "off"}};
    int choice;
    if (!mt_parse_keyword(text, words[option], &choice, error))
        return false;
    if (option == MT_OPTION_GROUP_BY)
        settings->world.groups_by_host = choice;
    else if (option == MT_OPTION_SLOT_POLICY)
        settings->run.slot_policy = (enum mt_slot_policy)choice;
    else if (option == MT_OPTION_DISPATCH)
        settings->run.sched.dispatch = (enum mt_dispatch)choice;
    else if (option == MT_OPTION_BACKFILL)
        settings->run.sched.backfill = choice == 0;
    else
        settings->run.pin = (enum mt_pin)choice;
    return true;
}

static bool read_duration(const char *text, int64_t least_us, int64_t *duration_us,
                          struct mt_error *error) {
    int64_t value_us;
    if (!mt_parse_duration(text, &value_us, error))
        return false;
    if (value_us < least_us)
        return mt_fail(error, "must be at least %s", mt_show_duration(least_us).text);
    *duration_us = value_us;
    return true;
}

/* A flag has no value, but its variable has. */
static bool read_switch(const char *text, bool *is_on, struct mt_error *error) {
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on", NULL};
    int index = 1;
    bool valid = *text == '\0' || mt_parse_keyword(text, words, &index, error);
    *is_on = index % 2 == 1;
    return valid;
}

static bool read_name(const char *text, const char **name, struct mt_error *error) {
    if (*text == '\0' || mt_text_has_control(text))
        return mt_fail(error, "cannot be empty or contain control characters");
    *name = text;
    return true;
}

static bool read_fraction(const char *text, double least, double most, double *value,
                          struct mt_error *error) {
    return mt_parse_number(text, value, error) &&
           ((*value >= least && *value <= most) ||
            mt_fail(error, "must be from %g to %g, not %.60s", least, most, text));
}

static bool read_policies(struct mt_run_settings *settings, const char *text,
                          struct mt_error *error) {
    char *copy = mt_strdup(text), *rest = copy;
    const struct mt_policy *policy = &mt_policy_blevel;
    settings->policies.count = 0;
    for (const char *name; policy && (name = strsep(&rest, ","));)
        if ((policy = mt_policy_find(name, error)))
            MT_PUSH(settings->policies, settings->run.sched.policy = policy);
    free(copy);
    return policy && (settings->policies.count == 1 || settings->command == MT_FOR_SIMULATE ||
                      mt_fail(error, "only `simulate` compares several"));
}

static bool read_study_option(struct mt_run_settings *settings, enum mt_run_option option,
                              const char *text, struct mt_error *error) {
    static const char *const overheads[] = {"none", "on-restart", "every-event", NULL};
    int choice;
    switch (option) {
    case MT_OPTION_CLUSTER:
        return read_name(text, &settings->cluster_file, error);
    case MT_OPTION_JSON:
        return settings->wants_json = true;
    case MT_OPTION_STEP:
        return settings->wants_steps = true;
    case MT_OPTION_INTERVAL:
        return read_duration(text, 0, &settings->simulation.interval_us, error);
    case MT_OPTION_NOISE:
        return read_fraction(text, 0, 1, &settings->simulation.noise, error);
    case MT_OPTION_PREEMPT_AWARE:
        return settings->run.sched.weighs_restarts = true;
    default:
        if (!mt_parse_keyword(text, overheads, &choice, error))
            return false;
        settings->simulation.overhead = (enum mt_overhead)choice;
        return true;
    }
}

/* The commands that an option belongs to, as bits. */
static unsigned commands_of(enum mt_run_option option) {
    switch (option) {
    case MT_OPTION_RUN_DIR:
    case MT_OPTION_SHARED_RESOURCE:
    case MT_OPTION_GROUP_BY:
    case MT_OPTION_SLOT_POLICY:
    case MT_OPTION_DISPATCH:
    case MT_OPTION_POLICY:
    case MT_OPTION_BACKFILL:
    case MT_OPTION_WALLTIME:
    case MT_OPTION_MAX_FAILURES:
    case MT_OPTION_SET:
    case MT_OPTION_FORMAT:
    case MT_OPTION_RECORDED_REQUESTS:
    case MT_OPTION_SEED:
    case MT_OPTION_MODEL:
    case MT_OPTION_ROLLOUTS:
        return MT_FOR_RUN | MT_FOR_LAUNCH | MT_FOR_SIMULATE;
    default:
        return option >= MT_OPTION_CLUSTER ? MT_FOR_SIMULATE
               : option >= MT_OPTION_RANKS ? MT_FOR_LAUNCH
                                           : MT_FOR_RUN | MT_FOR_LAUNCH;
    }
}

static bool check_command(const struct mt_run_settings *settings, enum mt_run_option option,
                          struct mt_error *error) {
    unsigned commands = commands_of(option);
    return (commands & settings->command) ||
           mt_fail(error, "belongs to %s",
                   commands == MT_FOR_SIMULATE ? "mtsched simulate"
                   : commands == MT_FOR_LAUNCH
                       ? "mpirun, or to mtsched launch"
                       : "a live run; a simulation takes its hosts from --cluster");
}

static bool read_option(struct mt_run_settings *settings, mt_strings *resources,
                        enum mt_run_option option, const char *text, struct mt_error *error) {
    struct mt_run_options *run = &settings->run;
    uint32_t ranks;
    switch (option) {
    case MT_OPTION_RUN_DIR:
        return read_name(text, &run->run_dir, error);
    case MT_OPTION_FRESH:
        return run->is_fresh = true;
    case MT_OPTION_STAY:
        return read_switch(text, &run->sched.stays, error);
    case MT_OPTION_RESTARTED:
        return run->is_restart = true;
    case MT_OPTION_RERUN:
        MT_PUSH(run->rerun, mt_strdup(text));
        return true;
    case MT_OPTION_SLOTS:
        return read_count(text, 1, MT_MAX_WIDTH, &settings->agent.hello.slots, error);
    case MT_OPTION_MEMORY:
        return mt_parse_size(text, &settings->agent.hello.memory_bytes, error);
    case MT_OPTION_RESOURCE:
        return read_resources(resources, text, false, error);
    case MT_OPTION_SHARED_RESOURCE:
        return read_resources(&run->shared_resources, text, true, error);
    case MT_OPTION_SPEED:
        return mt_parse_speed(text, &settings->agent.hello.speed, error);
    case MT_OPTION_GROUP:
        return read_name(text, &settings->agent.hello.group, error);
    case MT_OPTION_POLICY:
        return read_policies(settings, text, error);
    case MT_OPTION_SET:
        run->reading.settings =
            mt_arguments_values(&settings->arguments, MT_OPTION_SET, &settings->task_settings);
        return true;
    case MT_OPTION_FORMAT:
        return mt_format_parse(text, &run->reading.format, error);
    case MT_OPTION_RECORDED_REQUESTS:
        return run->reading.keeps_requests = true;
    case MT_OPTION_REPLAY:
        return read_fraction(text, 1e-9, 1e6, &run->replay_scale, error);
    case MT_OPTION_SEED:
        return mt_parse_integer(text, 0, INT64_C(1) << 52, (int64_t *)&run->sched.seed, error);
    case MT_OPTION_MODEL:
        return read_name(text, &text, error);
    case MT_OPTION_ROLLOUTS:
        return read_count(text, 1, MOST_ROLLOUTS, &settings->learned.rollouts, error);
    case MT_OPTION_WALLTIME:
        return read_duration(text, MT_MILLISECOND_US, &run->walltime_us, error);
    case MT_OPTION_DRAIN:
        return read_duration(text, 0, &run->drain_us, error);
    case MT_OPTION_KILL_GRACE:
        return read_duration(text, 0, &run->kill_grace_us, error);
    case MT_OPTION_HEARTBEAT_TIMEOUT:
        return read_duration(text, SHORTEST_HEARTBEAT_TIMEOUT_US,
                             &settings->world.heartbeat_timeout_us, error);
    case MT_OPTION_MAX_FAILURES:
        return read_count(text, 1, MT_MAX_TASKS, &run->sched.max_failures, error);
    case MT_OPTION_LAUNCHED:
        run->launch_columns = (uint32_t)strtoul(text, NULL, 10);
        run->launch_token = text;
        run->sched.isolates_early = true;
        return true;
    case MT_OPTION_RANKS:
        return read_count(text, 1, MT_MAX_WIDTH, &ranks, error);
    case MT_OPTION_HOSTS:
        return read_name(text, &text, error);
    default:
        return (option >= MT_OPTION_CLUSTER ? read_study_option : read_choice)(settings, option,
                                                                               text, error);
    }
}

/* Typed options of the learned policy imply it, and contradict any other. */
static bool settle_learned(struct mt_run_settings *settings, struct mt_error *error) {
    const struct mt_given_option *typed = NULL;
    MT_EACH (given, settings->arguments.options)
        if (!given->is_from_env &&
            (given->option == MT_OPTION_MODEL || given->option == MT_OPTION_ROLLOUTS ||
             given->option == MT_OPTION_STEP))
            typed = given;
    if (typed && settings->policies.count == 0)
        MT_PUSH(settings->policies, settings->run.sched.policy = &mt_policy_learned);
    bool is_used = false;
    MT_EACH (policy, settings->policies)
        is_used |= *policy == &mt_policy_learned;
    if (typed && !is_used)
        return mt_fail(error, "--%s belongs to --policy learned",
                       mt_run_option_table[typed->option].name);
    if (settings->wants_steps && settings->learned.rollouts > 1)
        return mt_fail(error, "--step makes one plan, so it takes no --rollouts");
    settings->run.sched.learned = &settings->learned;
    const char *model = mt_arguments_value(&settings->arguments, MT_OPTION_MODEL);
    return !is_used || !model || (settings->learned.network = mt_network_named(model, error));
}

bool mt_run_settings_parse(struct mt_run_settings *settings, int argc, char **argv,
                           enum mt_options_for command) {
    *settings =
        (struct mt_run_settings){.run = {.sched = {.policy = &mt_policy_blevel,
                                                   .backfill = true,
                                                   .watches_hosts = true,
                                                   .weighs_restarts = command != MT_FOR_SIMULATE,
                                                   .deadline_us = MT_NEVER},
                                         .drain_us = -1,
                                         .kill_grace_us = 10 * MT_SECOND_US},
                                 .command = command,
                                 .simulation.overhead = MT_OVERHEAD_ON_RESTART,
                                 .agent.hello = {.memory_bytes = -1, .speed = 1},
                                 .world = {.heartbeat_timeout_us = 30 * MT_SECOND_US}};
    struct mt_error *error = &settings->error;
    bool valid = mt_arguments_parse(&settings->arguments, argc, argv, mt_run_option_table,
                                    (const char *[]){"the job FILE", NULL}, error);
    mt_strings resources = {0};
    MT_EACH (given, settings->arguments.options) {
        if (!valid)
            break;
        enum mt_run_option option = (enum mt_run_option)given->option;
        /* Variables that are set for live runs must neither stop a simulation nor receive it. */
        if (given->is_from_env && command == MT_FOR_SIMULATE &&
            (option == MT_OPTION_RUN_DIR || !(commands_of(option) & command)))
            continue;
        valid = check_command(settings, option, error) &&
                read_option(settings, &resources, option, given->value, error);
        if (!valid)
            mt_option_blame(mt_run_option_table, given, error);
    }
    valid = valid && settle_learned(settings, error);
    MT_EACH (assignment, resources)
        mt_words_add(&settings->resources, *assignment);
    mt_strings_release(&resources);
    settings->agent.hello.resources = mt_words_of(&settings->resources);
    settings->run.file = valid ? settings->arguments.operands.at[0] : NULL;
    settings->run.error = settings->agent.hello.error = valid ? NULL : error->text;
    return valid;
}

void mt_run_settings_release(struct mt_run_settings *settings) {
    mt_arguments_release(&settings->arguments);
    mt_strings_release(&settings->run.rerun);
    mt_strings_release(&settings->run.shared_resources);
    MT_RELEASE(settings->resources);
    MT_RELEASE(settings->task_settings);
    MT_RELEASE(settings->policies);
    mt_network_destroy(settings->learned.network);
}
