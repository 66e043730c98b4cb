#include "cli/options.h"

#include "base/text.h"
#include "base/units.h"
#include "policies/policies.h"

#include <ctype.h>
#include <string.h>

static bool read_resource(mt_strings *list, char *assignment, bool is_shared,
                          struct mt_error *error) {
    char *equals = strchr(assignment, '=');
    int64_t amount;
    if (!equals || equals == assignment)
        return mt_fail(error, "expected NAME=N, not \"%s\"", assignment);
    *equals = '\0';
    bool is_gpus = strcmp(assignment, "gpus") == 0;
    if (strcmp(assignment, "cpus") == 0 || strcmp(assignment, "memory") == 0 ||
        (is_gpus && is_shared))
        return mt_fail(
            error, "CPUs, memory and GPUs are set with --slots, --memory and --resource gpus=N");
    if (!mt_parse_integer(equals + 1, 0, is_gpus ? MT_MOST_GPUS : INT32_MAX, &amount, error))
        return mt_fail_in(error, "%s ", assignment);
    MT_EACH (earlier, *list)
        if (mt_text_starts_with(*earlier, assignment) && (*earlier)[strlen(assignment)] == '=')
            return mt_fail(error, "%s is given twice", assignment);
    MT_PUSH(*list, mt_format("%s=%d", assignment, (int)amount));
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

static bool read_host_resources(struct mt_settings *settings, const char *text) {
    return read_resources(&settings->resources, text, false, &settings->error);
}

static bool read_shared_resources(struct mt_settings *settings, const char *text) {
    return read_resources(&settings->run.shared_resources, text, true, &settings->error);
}

static bool read_policies(struct mt_settings *settings, const char *text) {
    char *copy = mt_strdup(text), *rest = copy;
    const struct mt_policy *policy = &mt_policy_blevel;
    settings->policies.count = 0;
    for (const char *name; policy && (name = strsep(&rest, ","));)
        if ((policy = mt_policy_find(name, &settings->error)))
            MT_PUSH(settings->policies, settings->run.sched.policy = policy);
    free(copy);
    if (policy && settings->policies.count > 1 && settings->command->id != MT_FOR_SIMULATE)
        return mt_fail(&settings->error, "only `simulate` compares several");
    return policy != NULL;
}

static bool read_format(struct mt_settings *settings, const char *text) {
    return mt_format_parse(text, &settings->run.reading.format, &settings->error);
}

static bool read_memory(struct mt_settings *settings, const char *text) {
    return mt_parse_size(text, &settings->agent.hello.memory_bytes, &settings->error);
}

static bool read_speed(struct mt_settings *settings, const char *text) {
    return mt_parse_speed(text, &settings->agent.hello.speed, &settings->error);
}

static bool add_rerun(struct mt_settings *settings, const char *text) {
    MT_PUSH(settings->run.rerun, mt_strdup(text));
    return true;
}

static bool add_task_default(struct mt_settings *settings, const char *text) {
    mt_words_add(&settings->task_defaults, text);
    settings->run.reading.settings = mt_words_of(&settings->task_defaults);
    return true;
}

static bool read_launch_token(struct mt_settings *settings, const char *text) {
    settings->run.launch_columns = (uint32_t)strtoul(text, NULL, 10);
    settings->run.launch_token = text;
    settings->run.sched.isolates_early = true;
    return true;
}

enum {
    FILE_RUNS = MT_FOR_RUN | MT_FOR_LAUNCH | MT_FOR_BATCH,
    LIVE = FILE_RUNS | MT_FOR_MAP,
    SCHEDULING = LIVE | MT_FOR_SIMULATE,
    READING = FILE_RUNS | MT_FOR_SIMULATE | MT_FOR_CHECK | MT_FOR_CONVERT,
};

/* clang-format off */
#define FIELD(field) \
    .offset = offsetof(struct mt_settings, field), .size = sizeof((struct mt_settings *)0)->field
#define FLAG(field) {MT_READ_FLAG, FIELD(field)}
#define INTEGER(field, from, to) {MT_READ_INTEGER, FIELD(field), .least = (from), .most = (to)}
#define CHOICE(field, ...) {MT_READ_CHOICE, FIELD(field), .choices = {__VA_ARGS__}}
#define DURATION(field, least_us) {MT_READ_DURATION, FIELD(field), .least = (least_us)}
#define NUMBER(field, from, to) {MT_READ_NUMBER, FIELD(field), .least = (from), .most = (to)}
#define TEXT(field) {MT_READ_TEXT, FIELD(field)}
#define NAME(field) {MT_READ_NAME, FIELD(field)}
#define READ_BY(reader) {MT_READ_BY_FUNCTION, .function = (reader)}
/* clang-format on */

#define FORMATS "auto|json|jsonl|commands|dag|wfformat|dax|csv|swf|sbatch"
#define POLICIES "fifo|blevel|heft|cpop|peft|search|srtf|srsf|learned"
#define LARGEST_SEED 0x1p52

/* A row has the name, the value, the commands, the traits, the reader, the default and the help. */
const struct mt_option mt_options[] = {
    {"--run-dir", "DIR", FILE_RUNS, MT_HAS_VARIABLE, NAME(run.run_dir), NULL,
     "The run directory. By default it is ./jobs.run for jobs.json."},
    {"--run-dir", "DIR", MT_FOR_MAP, 0, NAME(run.run_dir), NULL,
     "Keep the run here, so that the same command continues it. By default it is temporary."},
    {"--null", NULL, MT_FOR_MAP, 0, FLAG(splits_at_nul), NULL,
     "The items on stdin end in NUL, as from find -print0."},
    {"--fresh", NULL, LIVE, MT_FIRST_START_ONLY, FLAG(run.is_fresh), NULL,
     "Start over instead of continuing."},
    {"--rerun", "ID", LIVE, MT_FIRST_START_ONLY, READ_BY(add_rerun), NULL,
     "Run this task and its descendants again. May be repeated."},
    {"--rerun-changed", NULL, LIVE, MT_FIRST_START_ONLY, FLAG(run.reruns_changed), NULL,
     "Run stale tasks again, with what depends on them."},
    {"--keep-done", NULL, LIVE, MT_FIRST_START_ONLY, FLAG(run.keeps_done), NULL,
     "Count finished tasks as up to date with their files as they are now."},
    {"--dry-run", NULL, LIVE, 0, FLAG(run.is_dry), NULL,
     "Say what would run and why. Nothing is started or written."},
    {"--stay", NULL, FILE_RUNS, MT_HAS_VARIABLE, FLAG(run.sched.stays), NULL,
     "Keep running when idle, until cancel. With --run-dir, FILE may be left out."},
    {"--join", NULL, MT_FOR_RUN | MT_FOR_LAUNCH, MT_HAS_VARIABLE, FLAG(run.joins), NULL,
     "If the run is live, add this job's ranks to it. Otherwise lead it."},
    {"--idle-timeout", "DURATION", FILE_RUNS, MT_HAS_VARIABLE, DURATION(run.idle_timeout_us, 0),
     "5m", "With --join: leave after this long with nothing to run, if another job stays."},
    {"-n", "N", MT_FOR_LAUNCH, 0, INTEGER(ranks, 1, MT_MAX_WIDTH), NULL,
     "The ranks to start. By default there is one a host, and rank 0."},
    {"--hosts", "A,B", MT_FOR_LAUNCH, 0, NAME(hosts), NULL,
     "The hosts to start them on. A:4 puts four ranks on A."},
    {"--launched", "COLUMNS:TOKEN", MT_FOR_RUN, 0, READ_BY(read_launch_token), NULL, NULL},
    {"--stdin-copy", "FILE", MT_FOR_RUN, 0, TEXT(run.reading.stdin_copy), NULL, NULL},
    {"--restarted", NULL, MT_FOR_RUN, 0, FLAG(run.is_restart), NULL, NULL},

    {"--max-jobs", "N", MT_FOR_BATCH, 0, INTEGER(max_jobs, 1, 10000), "1",
     "The most jobs that run at once."},
    {"--max-total", "N", MT_FOR_BATCH, 0, INTEGER(max_total, 1, 10000), "100",
     "The most jobs that are submitted in all."},
    {"--batch-system", "slurm|pbs", MT_FOR_BATCH, MT_HAS_VARIABLE,
     CHOICE(queue, MT_QUEUE_SLURM, MT_QUEUE_PBS), NULL,
     "By default it is the one whose sbatch or qsub comes first on the PATH."},
    {"--in-batch", "N", MT_FOR_RUN | MT_FOR_LAUNCH, 0, INTEGER(run.batch_jobs, 1, 10000), NULL,
     NULL},
    {"--continued", NULL, MT_FOR_RUN | MT_FOR_LAUNCH, 0, FLAG(run.is_continued), NULL, NULL},

    {"--cluster", "FILE", MT_FOR_SIMULATE, 0, NAME(cluster_file), NULL,
     "The hosts to simulate. Required."},
    {"--run-dir", "DIR", MT_FOR_SIMULATE, 0, NAME(run.run_dir), NULL,
     "Save the simulation as a run directory, for report."},
    {"--json", NULL, MT_FOR_SIMULATE | MT_FOR_REPORT, 0, FLAG(wants_json), NULL,
     "Print the report as JSON."},
    {"--overhead", "none|on-restart|every-event", MT_FOR_SIMULATE, 0,
     CHOICE(simulation.overhead, MT_OVERHEAD_NONE, MT_OVERHEAD_ON_RESTART, MT_OVERHEAD_EVERY_EVENT),
     "on-restart", "When a task pays its restart overhead."},
    {"--interval", "DURATION", MT_FOR_SIMULATE, 0, DURATION(simulation.interval_us, 0), NULL,
     "Decide only this often."},
    {"--noise", "FRACTION", MT_FOR_SIMULATE, 0, NUMBER(simulation.noise, 0, 1), NULL,
     "Vary each true duration by up to this much."},
    {"--preempt-aware", NULL, MT_FOR_SIMULATE, 0, FLAG(run.sched.weighs_restarts), NULL,
     "Preempt only where it pays, as a live run does."},
    {"--step", NULL, MT_FOR_SIMULATE, MT_IMPLIES_LEARNED, FLAG(wants_steps), NULL,
     "Stop at each decision of the learned policy."},

    {"--set", "KEY=VALUE", READING | MT_FOR_MAP | MT_FOR_SUBMIT, 0, READ_BY(add_task_default), NULL,
     "A default for every task, in any format, such as gpus=1 or env.NAME=value. May be repeated."},
    {"--format", FORMATS, READING, MT_HAS_VARIABLE, READ_BY(read_format), "auto",
     "The format of FILE. With auto, its content decides."},
    {"--format", FORMATS, MT_FOR_SUBMIT, 0, READ_BY(read_format), "auto",
     "The format of FILE, whatever that of the run's own file is."},
    {"--must-fit", NULL, MT_FOR_SUBMIT, 0, FLAG(must_fit), NULL,
     "With -- PROGRAM: fail if the run's hosts can never hold the task, and do not let it wait."},
    {"--recorded-requests", NULL, READING, 0, FLAG(run.reading.keeps_requests), NULL,
     "Imported workflow tasks ask for their recorded cores and memory."},
    {"--replay", "SCALE", FILE_RUNS, MT_HAS_VARIABLE, NUMBER(run.replay_scale, 1e-9, 1e6), NULL,
     "Instead of the commands, run sleeps of each duration times SCALE."},

    {"--slots", "N", LIVE, MT_HAS_VARIABLE | MT_PER_RANK,
     INTEGER(agent.hello.slots, 1, MT_MAX_WIDTH), NULL,
     "This agent's slots. By default they are its share of the host's cores."},
    {"--memory", "SIZE", LIVE, MT_HAS_VARIABLE | MT_PER_RANK, READ_BY(read_memory), NULL,
     "The host's memory. By default it is detected."},
    {"--resource", "NAME=N", LIVE, MT_HAS_VARIABLE | MT_PER_RANK, READ_BY(read_host_resources),
     NULL, "A resource of the host, such as gpus=4."},
    {"--speed", "X", LIVE, MT_HAS_VARIABLE | MT_PER_RANK, READ_BY(read_speed), "1",
     "This agent's relative speed."},
    {"--group", "NAME", LIVE, MT_HAS_VARIABLE | MT_PER_RANK, NAME(agent.hello.group), NULL,
     "This agent's group. A multi-node task stays within one group."},
    {"--group-by", "allocation|host", SCHEDULING, MT_HAS_VARIABLE,
     CHOICE(world.groups_by_host, false, true), "allocation",
     "What groups the agents that name no group."},
    {"--shared-resource", "NAME=N", SCHEDULING, MT_HAS_VARIABLE, READ_BY(read_shared_resources),
     NULL, "One pool for the whole run, such as licences."},

    {"--policy", POLICIES, SCHEDULING, MT_HAS_VARIABLE, READ_BY(read_policies), NULL,
     "The order and placement of tasks. The default is blevel. A task's priority outranks it."},
    {"--slot-policy", "bias|round-robin", SCHEDULING, MT_HAS_VARIABLE,
     CHOICE(run.slot_policy, MT_SLOTS_BIAS, MT_SLOTS_ROUND_ROBIN), "bias",
     "Fill one agent before the next, or all evenly."},
    {"--backfill", "on|off", SCHEDULING, MT_HAS_VARIABLE, CHOICE(run.sched.backfill, true, false),
     "on", "Whether smaller tasks may pass a blocked one. They cannot starve it."},
    {"--dispatch", "auto|push|pull", SCHEDULING, MT_HAS_VARIABLE,
     CHOICE(run.sched.dispatch, MT_DISPATCH_AUTO, MT_DISPATCH_PUSH, MT_DISPATCH_PULL), "auto",
     "When agents get work ahead of need: while tasks are short and plentiful, never, or always."},
    {"--pin", "auto|on|off", LIVE, MT_HAS_VARIABLE,
     CHOICE(run.pin, MT_PIN_AUTO, MT_PIN_ON, MT_PIN_OFF), "auto",
     "Whether tasks are pinned to cores. With auto they are, unless slots outnumber cores."},
    {"--seed", "N", SCHEDULING, MT_HAS_VARIABLE, INTEGER(run.sched.seed, 0, LARGEST_SEED), "0",
     "Fixes whatever is random."},
    {"--model", "FILE", SCHEDULING, MT_HAS_VARIABLE | MT_IMPLIES_LEARNED, NAME(model), NULL,
     "The learned policy's model, instead of the built-in one."},
    {"--rollouts", "N", SCHEDULING, MT_HAS_VARIABLE | MT_IMPLIES_LEARNED,
     INTEGER(learned.rollouts, 1, 1000000), "1", "The learned policy keeps the best of N plans."},

    {"--max-failures", "N", SCHEDULING, MT_HAS_VARIABLE,
     INTEGER(run.sched.max_failures, 1, MT_MAX_TASKS), NULL,
     "Start nothing new once N tasks have failed."},
    {"--walltime", "DURATION", SCHEDULING, MT_HAS_VARIABLE,
     DURATION(run.walltime_us, MT_MILLISECOND_US), NULL,
     "The time that there is. By default a live run has what is left of the allocation."},
    {"--drain", "DURATION", LIVE, MT_HAS_VARIABLE, DURATION(run.drain_us, 0), NULL,
     "Start nothing this long before the end. The default is 60s, or a tenth of a short walltime."},
    {"--kill-grace", "DURATION", LIVE, MT_HAS_VARIABLE, DURATION(run.kill_grace_us, 0), "10s",
     "The time from SIGTERM to SIGKILL."},
    {"--heartbeat-timeout", "DURATION", LIVE, MT_HAS_VARIABLE,
     DURATION(world.heartbeat_timeout_us, 100 * MT_MILLISECOND_US), "30s",
     "The silence after which an agent is lost."},

    {"--out", "MODEL", MT_FOR_TRAIN, 0, TEXT(training.out), NULL,
     "The model to write. MODEL.checkpoint, MODEL.csv and MODEL.svg go beside it. Required."},
    {"--network", "dense|recurrent|dqts", MT_FOR_TRAIN, 0,
     CHOICE(training.kind, MT_NETWORK_DENSE, MT_NETWORK_RECURRENT, MT_NETWORK_DQTS), "dense",
     "The kind of network."},
    {"--episodes", "N", MT_FOR_TRAIN, 0, INTEGER(training.episodes, 0, 0x1p40), "400000",
     "The plans to play in all."},
    {"--seed", "N", MT_FOR_TRAIN, 0, INTEGER(training.curriculum.seed, 0, LARGEST_SEED), "0",
     "Fixes the result of a training on one rank."},
    {"--cluster", "FILE", MT_FOR_TRAIN, 0, TEXT(cluster_file), NULL,
     "Train for this cluster, instead of generated ones."},
    {"--start-from", "MODEL|" MT_BUILT_IN, MT_FOR_TRAIN, 0, TEXT(training.start_from), NULL,
     "Refine this model."},
    {"--fresh", NULL, MT_FOR_TRAIN, 0, FLAG(training.is_fresh), NULL,
     "Start over instead of continuing from the checkpoint."},

    {"--watch", NULL, MT_FOR_STATUS, 0, FLAG(watches), NULL, "Keep showing it until the run ends."},
    {"--json", NULL, MT_FOR_STATUS, 0, FLAG(wants_json), NULL,
     "Print the summary, or the tasks that are named, as in the JSON report."},
    {"--csv", NULL, MT_FOR_REPORT, 0, FLAG(wants_csv), NULL, "Print a table for a spreadsheet."},
    {"--html", "OUT", MT_FOR_REPORT, 0, TEXT(html_file), NULL, "Write a page with charts."},
    {"--trace", "OUT", MT_FOR_REPORT, 0, TEXT(trace_file), NULL, "Write events for Perfetto."},
    {"--stderr", NULL, MT_FOR_OUTPUT, 0, FLAG(wants_stderr), NULL, "Print stderr, and not stdout."},
    {"--tag", NULL, MT_FOR_OUTPUT, 0, FLAG(wants_tags), NULL,
     "Put the task's item and a tab before each line."},
    {"--attempt", "N", MT_FOR_OUTPUT, 0, INTEGER(attempt, 1, INT32_MAX), NULL,
     "Print what this attempt wrote, and not the last one."},
    {"--run-dir", "DIR", MT_FOR_DOCTOR, MT_HAS_VARIABLE, TEXT(run.run_dir), NULL,
     "Where your runs will be. By default it is the current folder."},
    {0}};

const struct mt_subcommand mt_subcommands[] = {
    {"run", MT_FOR_RUN, "FILE", "Run or continue a workload.",
     "Under mpirun it uses all ranks, and without it the cores of this machine. The word run may "
     "be left out."},
    {"launch", MT_FOR_LAUNCH, "FILE", "Start mpirun, and start it again after a crash.",
     "MTSCHED_MPIRUN names another mpirun than that of the MPI that mtsched was built with."},
    {"batch", MT_FOR_BATCH, "FILE", "Run a workload over as many batch jobs as it needs.",
     "The arguments of sbatch or qsub follow --, as in: mtsched batch jobs.json -- --nodes=2 "
     "--time=4:00:00. It submits the first job and returns, and each job queues the next."},
    {"map", MT_FOR_MAP, "COMMAND [ITEM...]", "Run a command for each item or line of stdin.",
     "COMMAND is a shell string, in which {item} needs no quotes. Without {item}, the item is its "
     "last argument. The tasks' output is printed in the items' order. Items that start with a "
     "dash must follow --."},
    {"check", MT_FOR_CHECK, "FILE", "Validate and describe a workload.", "Nothing runs."},
    {"convert", MT_FOR_CONVERT, "FILE", "Print any supported input as a job file.", ""},
    {"simulate", MT_FOR_SIMULATE, "FILE", "Predict a run on the cluster that a file describes.",
     "--policy compares several, separated by commas."},
    {"train", MT_FOR_TRAIN, "[FILE...]", "Train a model for the learned policy.",
     "Without files it trains on generated workflows."},
    {"status", MT_FOR_STATUS, "RUN [TASK...]", "Show a run's progress, or the states of tasks.",
     "It needs only the run directory. Without a TASK it exits with the run's own code."},
    {"report", MT_FOR_REPORT, "RUN", "Show what became of each task.",
     "The report is a table, unless one option names another form."},
    {"output", MT_FOR_OUTPUT, "RUN TASK", "Print the output of a task, or of a whole array.", ""},
    {"explain", MT_FOR_EXPLAIN, "RUN TASK", "Say why a task waits, failed or was skipped.", ""},
    {"submit", MT_FOR_SUBMIT, "RUN FILE", "Add tasks to a live run.",
     "This also works from inside one of its tasks. FILE may be - for standard input. With [--KEY "
     "VALUE...] -- PROGRAM [ARG...] in place of FILE, it adds one task as exec does, and prints "
     "its id."},
    {"exec", MT_FOR_EXEC, "RUN", "Run -- PROGRAM [ARG...] in a live run, and wait for it.",
     "Before the --, each --KEY VALUE is a key of job files, such as --cpus 4 or --time-limit 1h. "
     "The task gets this directory and environment. Its output is passed on, and its exit code is "
     "exec's; 125 means that mtsched itself failed. A signal cancels the task."},
    {"wait", MT_FOR_WAIT, "RUN [TASK...]", "Wait until tasks have ended.",
     "Without a TASK it waits for all, or inside a task for those that it has submitted. It exits "
     "with 0 if all have succeeded, and otherwise with 1."},
    {"cancel", MT_FOR_CANCEL, "RUN [TASK...]", "Cancel tasks or arrays, or stop the run.",
     "Without a TASK it stops the run, which can then be continued."},
    {"doctor", MT_FOR_DOCTOR, "", "Check this cluster, under your launcher.",
     "It shows each host's cores, memory, GPUs and group, the deadline, and where each came from. "
     "It tries the run directory from every host and an MPI task on two, and names the fix for "
     "what fails."},
    {0}};

const struct mt_subcommand *mt_subcommand_named(const char *name) {
    for (const struct mt_subcommand *command = mt_subcommands; command->name; command++)
        if (strcmp(command->name, name) == 0)
            return command;
    return NULL;
}

bool mt_option_is_shown_for(const struct mt_option *option, unsigned commands) {
    return option->help && (option->commands & commands);
}

char *mt_option_variable(const struct mt_option *option) {
    char *name = mt_format("MTSCHED_%s", option->name + strlen("--"));
    for (char *c = name; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    return name;
}

void mt_option_describe(const struct mt_option *option, mt_buf *text) {
    mt_buf_add_text(text, option->help);
    if (option->preset)
        mt_buf_printf(text, " The default is %s.", option->preset);
    if (option->traits & MT_PER_RANK)
        mt_buf_add_text(text, " Each rank may set its own.");
}
