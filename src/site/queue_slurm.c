/* Slurm's queue, through sbatch, squeue and scancel. */
#include "base/text.h"
#include "site/queue_system.h"

#include <ctype.h>
#include <string.h>

static const struct mt_argument_rule rules[] = {
    {MT_ARGUMENT_REFUSED, 'a', true, "array", NULL},
    {MT_ARGUMENT_REFUSED, 0, true, "wrap", NULL},
    {MT_ARGUMENT_REFUSED, 'W', false, "wait", NULL},
    {MT_ARGUMENT_REFUSED, 0, false, "test-only", NULL},
    {MT_ARGUMENT_REFUSED, 'Q', false, "quiet", NULL},
    {MT_ARGUMENT_FIRST_ONLY, 'd', true, "dependency", NULL},
    {MT_ARGUMENT_FIRST_ONLY, 'b', true, "begin", NULL},
    {MT_ARGUMENT_FIRST_ONLY, 'H', false, "hold", NULL},
    {MT_ARGUMENT_DESTINATION, 'M', true, "clusters", NULL},
    {0}};

/* The next job is queued already, so a job that is preempted need not come back. */
static const char *const presets[] = {"--parsable", "--no-requeue", "--job-name", MT_QUEUE_JOB_NAME,
                                      NULL};

static void add_conditions(mt_strings *words, const struct mt_queue_request *request) {
    if (request->after)
        MT_PUSH(*words, mt_format("--dependency=afterany:%s", request->after));
    if (request->delay_us > 0)
        MT_PUSH(*words,
                mt_format("--begin=now+%lld", (long long)(request->delay_us / MT_SECOND_US)));
}

static bool try_out(const struct mt_queue_access *access, mt_strings *words,
                    struct mt_error *error) {
    MT_PUSH(*words, mt_strdup("--test-only"));
    MT_PUSH(*words, mt_strdup("--wrap=true"));
    return mt_queue_run(access, words, NULL, error) == MT_CAPTURE_SUCCEEDED;
}

static mt_strings command(const struct mt_queue_access *access, const char *program) {
    const char *cluster = mt_argument_destination(rules, access->arguments);
    for (char *const *variable = access->variables; !cluster && *variable; variable++)
        if (mt_text_starts_with(*variable, "SBATCH_CLUSTERS="))
            cluster = strchr(*variable, '=') + 1;
    mt_strings words = {0};
    MT_PUSH(words, mt_strdup(program));
    if (cluster && *cluster)
        MT_PUSH(words, mt_format("--clusters=%s", cluster));
    return words;
}

static bool ask_for_list(const struct mt_queue_access *access, mt_buf *text,
                         struct mt_error *error) {
    mt_strings words = command(access, "squeue");
    MT_PUSH(words, mt_strdup("--noheader"));
    MT_PUSH(words, mt_strdup("--all"));
    MT_PUSH(words, mt_format("--user=%u", access->user));
    MT_PUSH(words, mt_strdup("--format=%i|%T|%r|%o"));
    return mt_queue_run(access, &words, text, error) == MT_CAPTURE_SUCCEEDED;
}

static void parse_list(char *text, mt_queue_entries *entries) {
    for (char *line; (line = mt_text_next_line(&text));) {
        const char *id = strsep(&line, "|"), *state = strsep(&line, "|"),
                   *reason = strsep(&line, "|");
        if (!line || !isdigit((unsigned char)*id))
            continue;
        bool waits = strcmp(state, "PENDING") == 0;
        MT_PUSH(*entries,
                (struct mt_queue_entry){
                    .id = mt_strdup(id),
                    .description = mt_strdup(line),
                    .reason = mt_strdup(waits && strcmp(reason, "None") != 0 ? reason : ""),
                    .has_started = !waits,
                    .is_ending = strcmp(state, "COMPLETING") == 0});
    }
}

static bool cancel(const struct mt_queue_access *access, const char *id, struct mt_error *error) {
    mt_strings words = command(access, "scancel");
    MT_PUSH(words, mt_strdup(id));
    return mt_queue_run(access, &words, NULL, error) == MT_CAPTURE_SUCCEEDED;
}

const struct mt_queue_system mt_slurm_queue = {.submitter = "sbatch",
                                               .rules = rules,
                                               .presets = presets,
                                               .add_conditions = add_conditions,
                                               .try_out = try_out,
                                               .ask_for_list = ask_for_list,
                                               .parse_list = parse_list,
                                               .cancel = cancel};
