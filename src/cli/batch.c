/* `mtsched batch` checks a workload and the arguments for sbatch or qsub, records them in the run
 * directory, and submits the first job. The jobs do the rest: see rundir/chain.h. */
#include "site/batch.h"
#include "api/protocol.h"
#include "base/text.h"
#include "cli/commands.h"
#include "comm/launcher.h"
#include "formats/input.h"
#include "launch/chain_run.h"
#include "launch/chain_status.h"
#include "launch/mpirun.h"
#include "os/files.h"
#include "rundir/run_dir.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct request {
    struct mt_settings *settings;
    struct mt_chain_order order;
    MT_VEC(char *) variables; /* for the jobs; ends in NULL */
    mt_buf input;             /* the job file, if it came from standard input */
    struct mt_tender tender;
};

static void take_environment(struct request *request) {
    mt_buf kept = {0};
    mt_env_add_shared(&kept);
    mt_env_add_host_specific(&kept);
    struct mt_words rest = mt_words_of(&kept);
    for (const char *variable; (variable = mt_words_next(&rest));)
        if (!mt_batch_job_id() || !mt_queue_is_of_this_job(variable))
            MT_PUSH(request->variables, mt_strdup(variable));
    MT_PUSH(request->variables, NULL);
    MT_RELEASE(kept);
}

static bool make_order(struct request *request, struct mt_error *error) {
    const struct mt_settings *settings = request->settings;
    const char *file = settings->run.file;
    struct mt_chain_order *order = &request->order;
    char program[PATH_MAX] = {0};
    if (readlink("/proc/self/exe", program, sizeof program - 1) <= 0)
        return mt_fail(error, "cannot find the path of mtsched itself: %s", strerror(errno));
    *order = (struct mt_chain_order){
        .token = mt_unique_token(),
        .queue = settings->queue ? settings->queue : mt_queue_detect(),
        .user = getuid(),
        .max_jobs = settings->max_jobs,
        .max_total = settings->max_total,
        .max_failures = settings->run.sched.max_failures,
        .program = mt_strdup(program),
        .start_dir = mt_current_folder(),
        .file = file ? mt_format("%s%s", file[0] == '-' && file[1] ? "./" : "", file) : NULL};
    char *run_dir = settings->run.run_dir ? mt_strdup(settings->run.run_dir)
                                          : mt_run_dir_default(mt_input_name(file));
    order->run_dir = mt_path_from(order->start_dir, run_dir);
    free(run_dir);
    mt_pass_on_options(settings, &order->options, &order->first_start_options);
    MT_EACH (argument, settings->batch_arguments)
        MT_PUSH(order->arguments, mt_strdup(*argument));
    if (order->queue == MT_QUEUE_UNKNOWN)
        return mt_fail(error, "found neither sbatch nor qsub on the PATH");
    if (mt_text_has_control(order->run_dir) || mt_text_has_control(order->program))
        return mt_fail(error, "a batch job cannot be given a path with control characters");
    return true;
}

static struct mt_queue_access access_of(const struct request *request) {
    const struct mt_chain_order *order = &request->order;
    return (struct mt_queue_access){order->queue, &order->arguments, request->variables.at,
                                    order->user};
}

/* Every job reads the job file anew, so standard input is kept, and another pipe will not do. */
static bool check_workload(struct request *request, struct mt_forecast *forecast) {
    struct mt_settings *settings = request->settings;
    struct mt_error *error = &settings->error;
    const char *file = settings->run.file;
    struct stat status;
    if (!file || !mt_is_stdin(file))
        return (!file || stat(file, &status) != 0 || !S_ISFIFO(status.st_mode) ||
                mt_fail(error,
                        "%s is a pipe, which later jobs cannot read; give - and send it to "
                        "standard input",
                        file)) &&
               mt_forecast_run(settings, forecast);
    if (!mt_read_input(file, &request->input, error))
        return false;
    int fd = memfd_create("stdin", MFD_CLOEXEC);
    char *path = mt_format("/proc/self/fd/%d", fd);
    settings->run.reading.stdin_copy = path;
    bool is_valid = (mt_write_all(fd, request->input.at, request->input.count) ||
                     mt_fail(error, "cannot keep standard input: %s", strerror(errno))) &&
                    mt_forecast_run(settings, forecast);
    settings->run.reading.stdin_copy = NULL;
    mt_close(&fd);
    free(path);
    return is_valid;
}

static bool is_same_order(const struct mt_chain_order *one, const struct mt_chain_order *other) {
    return one->max_jobs == other->max_jobs && one->max_total == other->max_total &&
           strcmp(one->start_dir, other->start_dir) == 0 &&
           strcmp(one->file ? one->file : "", other->file ? other->file : "") == 0 &&
           !(one->file && mt_is_stdin(one->file)) &&
           mt_strings_are_equal(&one->options, &other->options) &&
           mt_strings_are_equal(&one->arguments, &other->arguments);
}

static bool save_file(const struct request *request, const char *extension, const mt_buf *content) {
    const struct mt_chain_order *order = &request->order;
    char *path = mt_chain_path(order->run_dir, order->token, extension);
    bool is_saved = mt_chain_write(order->run_dir, path, content, true, &request->settings->error);
    free(path);
    return is_saved;
}

static void remove_environment(const char *run_dir, uint64_t token) {
    char *path = mt_chain_path(run_dir, token, "env");
    unlink(path);
    free(path);
}

static bool record_order(struct request *request, enum mt_chain_event_kind kind) {
    struct mt_error *error = &request->settings->error;
    const struct mt_chain_order *order = &request->order;
    struct mt_tender *tender = &request->tender;
    uint64_t replaced = tender->chain.order.token;
    mt_buf environment = {0};
    for (char **variable = request->variables.at; *variable; variable++)
        mt_words_add(&environment, *variable);
    bool is_recorded =
        (mt_run_dir_make(order->run_dir) || mt_fail(error, "cannot use %s as the run directory: %s",
                                                    order->run_dir, strerror(errno))) &&
        save_file(request, "env", &environment) &&
        (!order->file || !mt_is_stdin(order->file) ||
         save_file(request, "stdin", &request->input)) &&
        (mt_tender_record(tender, (struct mt_chain_event){.kind = kind, .order = order}) ||
         mt_fail(error, "%s",
                 tender->has_failed ? tender->error.text
                                    : "the run's jobs changed just now; give the command again"));
    remove_environment(order->run_dir, is_recorded ? replaced : order->token);
    MT_RELEASE(environment);
    return is_recorded;
}

static bool refuse_first_start_options(const struct request *request, const char *state) {
    const mt_strings *options = &request->order.first_start_options;
    return options->count == 0 || mt_fail(&request->settings->error,
                                          "%s %s, so %s cannot apply; `mtsched cancel` it first",
                                          request->order.run_dir, state, options->at[0]);
}

/* The chain goes on. Its jobs from now on get the new limits, options and arguments. */
static bool revise(struct request *request) {
    struct mt_chain_order *order = &request->order;
    const struct mt_chain_order *old = &request->tender.chain.order;
    struct mt_queue_access access = access_of(request);
    if (!refuse_first_start_options(request, "has batch jobs"))
        return false;
    if (is_same_order(order, old)) {
        mt_print_line(stdout, "mtsched: %s has its jobs already", order->run_dir);
        return true;
    }
    if (order->queue != old->queue)
        return mt_fail(&request->settings->error,
                       "%s has jobs of another batch system; `mtsched cancel` it first",
                       order->run_dir);
    order->earlier_session = old->earlier_session;
    MT_EACH (option, old->first_start_options)
        MT_PUSH(order->first_start_options, mt_strdup(*option));
    if (!mt_queue_try_arguments(&access, &request->settings->error))
        return false;
    mt_tender_observe(&request->tender);
    if (!record_order(request, request->tender.chain.stop == MT_CHAIN_GOES_ON ? MT_EVENT_REVISION
                                                                              : MT_EVENT_ORDER))
        return false;
    mt_print_line(stdout,
                  "mtsched: %s has its jobs already; the changes apply to those that start "
                  "from now on",
                  order->run_dir);
    return true;
}

static bool begin(struct request *request) {
    struct mt_chain_order *order = &request->order;
    struct mt_queue_access access = access_of(request);
    struct mt_chain_run run = mt_chain_run_read(order->run_dir);
    bool goes_on =
        run.is_live && run.stop == MT_STOP_NONE && !mt_chain_has_jobs_left(&request->tender.chain);
    if ((run.is_live && !refuse_first_start_options(request, "is live")) ||
        !mt_queue_try_arguments(&access, &request->settings->error))
        return false;
    order->earlier_session = goes_on ? MT_CHAIN_HAS_STARTED : run.session_began;
    mt_chain_set_wanted(order->run_dir, 0);
    /* Jobs that are winding down after `cancel` have gone on recording meanwhile. */
    if (request->tender.chain.stop != MT_CHAIN_GOES_ON)
        mt_chain_catch_up(&request->tender.chain);
    return (!mt_chain_goes_on(&request->tender) ||
            mt_fail(&request->settings->error, "another `mtsched batch` has just begun on %s",
                    order->run_dir)) &&
           record_order(request, MT_EVENT_ORDER);
}

static int submit_what_is_due(struct request *request) {
    struct mt_tender *tender = &request->tender;
    const struct mt_chain *chain = &tender->chain;
    size_t known = chain->jobs.count;
    tender->may_submit = true;
    tender->facts.wanted = mt_chain_wanted_now(chain);
    tender->facts.wanted_since_us = mt_wall_clock_us();
    mt_tender_act(tender);
    if (tender->has_failed)
        return mt_usage_error(tender->error.text);
    for (const struct mt_chain_job *job = chain->jobs.at + known;
         job < chain->jobs.at + chain->jobs.count; job++) {
        if (job->end == MT_BATCH_REFUSED && job->details)
            return mt_usage_error(job->details);
        if (job->id && job->asker_pid == (uint32_t)getpid())
            mt_print_line(stdout, "mtsched: submitted job %s; follow it with: mtsched status %s",
                          job->id, chain->order.run_dir);
    }
    return MT_EXIT_OK;
}

static int carry_out(struct request *request) {
    struct mt_settings *settings = request->settings;
    struct mt_error *error = &settings->error;
    struct mt_queue_access access = access_of(request);
    struct mt_forecast forecast;
    struct mt_mpirun mpirun;
    if (!mt_queue_check_arguments(&access, error) || !check_workload(request, &forecast) ||
        !mt_mpirun_find(&mpirun, error))
        return mt_usage_error(error->text);
    if (settings->run.is_dry)
        return MT_EXIT_OK;
    struct mt_tender *tender = &request->tender;
    if (mt_tender_open(tender, request->order.run_dir))
        mt_tender_observe(tender);
    bool goes_on = mt_chain_goes_on(tender);
    if (!goes_on && forecast.is_settled && !settings->run.sched.stays &&
        !mt_chain_has_work_left(request->order.run_dir)) {
        mt_print_line(stdout, "mtsched: nothing is left to run, so no job was submitted%s",
                      forecast.stale == 0 ? ""
                                          : "; some results are stale, which --rerun-changed or "
                                            "--keep-done settles");
        return (int)forecast.status;
    }
    if (!(goes_on ? revise(request) : begin(request)))
        return mt_usage_error(error->text);
    return submit_what_is_due(request);
}

int mt_command_batch(struct mt_settings *settings) {
    struct request request = {.settings = settings};
    signal(SIGCHLD, SIG_DFL);
    take_environment(&request);
    int status = mt_launcher_detect().is_present
                     ? mt_usage_error("`mtsched batch` submits jobs; run it without mpirun or srun")
                 : make_order(&request, &settings->error) ? carry_out(&request)
                                                          : mt_usage_error(settings->error.text);
    mt_tender_release(&request.tender);
    mt_chain_order_release(&request.order);
    MT_EACH (variable, request.variables)
        free(*variable);
    MT_RELEASE(request.variables);
    MT_RELEASE(request.input);
    return status;
}

/* Jobs that have a live run end with it, which gives their tasks the time to stop in order. */
static int cancel_chain(struct mt_tender *tender, bool is_live) {
    while (tender->chain.stop == MT_CHAIN_GOES_ON && !tender->has_failed)
        mt_tender_record(
            tender, (struct mt_chain_event){.kind = MT_EVENT_STOPPED, .stop = MT_CHAIN_CANCELLED});
    if (!tender->has_failed)
        mt_tender_observe(tender);
    if (!tender->has_failed)
        mt_tender_act(tender);
    if (tender->has_failed)
        return mt_usage_error(tender->error.text);
    if (!tender->knows_queue || (!is_live && !mt_tender_cancel_running(tender))) {
        mt_say("no further job will run tasks, but some may stay in the queue until they start: %s",
               tender->queue_error.text);
        return MT_EXIT_FAILED;
    }
    puts("mtsched: the run's batch jobs are cancelled; the same `mtsched batch` continues it");
    return MT_EXIT_OK;
}

bool mt_cancel_batch(const char *run_dir, int *status) {
    struct mt_tender tender;
    bool has_jobs = mt_tender_open(&tender, run_dir) && mt_chain_has_jobs_left(&tender.chain);
    if (has_jobs)
        *status = cancel_chain(&tender, mt_run_dir_is_live(run_dir));
    mt_tender_release(&tender);
    return has_jobs;
}
