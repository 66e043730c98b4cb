/* The queue of PBS Professional, OpenPBS or Torque, through qsub, qselect, qstat and qdel. */
#include "base/text.h"
#include "os/files.h"
#include "site/queue_system.h"

#include <ctype.h>
#include <fcntl.h>
#include <pwd.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define JOB_LABEL "Job Id: "

static const struct mt_argument_rule rules[] = {
    {MT_ARGUMENT_REFUSED, 'J', true, NULL, NULL},
    {MT_ARGUMENT_REFUSED, 't', true, NULL, NULL}, /* Torque's arrays */
    {MT_ARGUMENT_REFUSED, 'I', false, NULL, NULL},
    {MT_ARGUMENT_REFUSED, 'z', false, NULL, NULL},
    {MT_ARGUMENT_REFUSED, 'W', true, NULL, "block="},
    {MT_ARGUMENT_FIRST_ONLY, 'W', true, NULL, "depend="},
    {MT_ARGUMENT_FIRST_ONLY, 'a', true, NULL, NULL},
    {MT_ARGUMENT_FIRST_ONLY, 'h', false, NULL, NULL},
    {MT_ARGUMENT_DESTINATION, 'q', true, NULL, NULL},
    {0}};

/* -V gives a job the caller's environment, as Slurm does unasked. */
static const char *const presets[] = {"-V", "-r", "n", "-j", "oe", "-N", MT_QUEUE_JOB_NAME, NULL};

static void add_conditions(mt_strings *words, const struct mt_queue_request *request) {
    if (request->after) {
        MT_PUSH(*words, mt_strdup("-W"));
        MT_PUSH(*words, mt_format("depend=afterany:%s", request->after));
    }
    time_t start = time(NULL) + request->delay_us / MT_SECOND_US;
    struct tm local;
    char text[32];
    if (request->delay_us > 0 && localtime_r(&start, &local) &&
        strftime(text, sizeof text, "%Y%m%d%H%M.%S", &local) > 0) {
        MT_PUSH(*words, mt_strdup("-a"));
        MT_PUSH(*words, mt_strdup(text));
    }
}

static bool cancel(const struct mt_queue_access *access, const char *id, struct mt_error *error) {
    mt_strings words = {0};
    MT_PUSH(words, mt_strdup("qdel"));
    MT_PUSH(words, mt_strdup(id));
    return mt_queue_run(access, &words, NULL, error) == MT_CAPTURE_SUCCEEDED;
}

/* qsub cannot merely test, so this submits a held job and deletes it. */
static bool try_out(const struct mt_queue_access *access, mt_strings *words,
                    struct mt_error *error) {
    static const char text[] = "#!/bin/sh\ntrue\n";
    char script[] = "/tmp/mtsched-trial-XXXXXX.sh";
    int fd = mkostemps(script, strlen(".sh"), O_CLOEXEC);
    mt_write_all(fd, text, strlen(text)); /* if that fails, qsub says so */
    mt_close(&fd);
    mt_buf output = {0};
    MT_PUSH(*words, mt_strdup("-h"));
    MT_PUSH(*words, mt_strdup(script));
    bool is_accepted = mt_queue_run(access, words, &output, error) == MT_CAPTURE_SUCCEEDED;
    unlink(script);
    char *id = is_accepted ? mt_queue_id_in(&output) : NULL;
    if (id && !cancel(access, id, error))
        is_accepted = mt_fail_in(error, "cannot delete the held trial job %s: ", id);
    free(id);
    MT_RELEASE(output);
    return is_accepted;
}

/* `qstat -u` cuts ids short, so qselect finds the user's jobs. qstat fails if one of them has ended
 * since, and then both are asked again. */
static bool ask_once(const struct mt_queue_access *access, mt_buf *text, struct mt_error *error) {
    const char *destination = mt_argument_destination(rules, access->arguments);
    const char *server = destination ? strchr(destination, '@') : NULL;
    struct passwd entry, *user = NULL;
    char texts[4096];
    getpwuid_r(access->user, &entry, texts, sizeof texts, &user);
    if (!user)
        return mt_fail(error, "user %u has no name on this host", access->user);
    const char *const select[] = {"qselect", "-u", user->pw_name, server ? "-q" : NULL,
                                  server,    NULL};
    mt_strings words = {0};
    for (const char *const *word = select; *word; word++)
        MT_PUSH(words, mt_strdup(*word));
    mt_buf ids = {0};
    bool has_answered = mt_queue_run(access, &words, &ids, error) == MT_CAPTURE_SUCCEEDED;
    MT_PUSH(words, mt_strdup("qstat"));
    MT_PUSH(words, mt_strdup("-f"));
    char *rest = mt_buf_text(&ids);
    for (const char *id; (id = strsep(&rest, " \t\n"));)
        if (isdigit((unsigned char)*id))
            MT_PUSH(words, mt_strdup(id));
    text->count = 0;
    if (has_answered && words.count > 2)
        has_answered = mt_queue_run(access, &words, text, error) == MT_CAPTURE_SUCCEEDED;
    mt_strings_release(&words);
    MT_RELEASE(ids);
    return has_answered;
}

static bool ask_for_list(const struct mt_queue_access *access, mt_buf *text,
                         struct mt_error *error) {
    enum { TRIES = 2 };
    for (int i = 0; i < TRIES; i++)
        if (ask_once(access, text, error))
            return true;
    return false;
}

/* qstat breaks a long value with a newline and a tab. */
static void unfold(char *text) {
    char *kept = text;
    for (; *text; text++)
        if (text[0] == '\n' && text[1] == '\t')
            text++;
        else
            *kept++ = *text;
    *kept = '\0';
}

static void replace(char **text, const char *value) {
    free(*text);
    *text = mt_strdup(value);
}

static void parse_list(char *text, mt_queue_entries *entries) {
    struct mt_queue_entry *job = NULL;
    unfold(text);
    for (char *line; (line = mt_text_next_line(&text));) {
        if (mt_text_starts_with(line, JOB_LABEL) &&
            isdigit((unsigned char)line[strlen(JOB_LABEL)])) {
            MT_PUSH(*entries, (struct mt_queue_entry){.id = mt_strdup(line + strlen(JOB_LABEL)),
                                                      .description = mt_strdup(""),
                                                      .reason = mt_strdup("")});
            job = &MT_LAST(*entries);
        }
        const char *name = line + strspn(line, " "), *value = strstr(line, " = ");
        if (!job || !value)
            continue;
        value += strlen(" = ");
        if (mt_text_starts_with(name, "Submit_arguments ") ||
            mt_text_starts_with(name, "submit_args "))
            replace(&job->description, value);
        if (mt_text_starts_with(name, "comment ") && !job->has_started)
            replace(&job->reason, value);
        if (!mt_text_starts_with(name, "job_state "))
            continue;
        job->has_started = !strchr("QHWT", *value);
        job->is_ending = *value == 'E';
        /* Torque goes on listing a job that is complete. */
        if (*value == 'C' || *value == 'F') {
            free(job->id);
            free(job->description);
            free(job->reason);
            entries->count--;
            job = NULL;
        }
    }
}

const struct mt_queue_system mt_pbs_queue = {.submitter = "qsub",
                                             .rules = rules,
                                             .presets = presets,
                                             .add_conditions = add_conditions,
                                             .try_out = try_out,
                                             .ask_for_list = ask_for_list,
                                             .parse_list = parse_list,
                                             .cancel = cancel};
