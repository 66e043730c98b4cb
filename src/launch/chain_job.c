#include "launch/chain_job.h"

#include "base/text.h"
#include "formats/input.h"
#include "launch/chain_run.h"
#include "launch/chain_status.h"
#include "os/files.h"
#include "os/signals.h"
#include "os/worker.h"
#include "rundir/run_dir.h"
#include "site/batch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The run directory is read more often while the job is young. The queue serves all users, so it is
 * listed rarely, and before any action. */
#define QUICKEST_LOOK_US (200 * MT_MILLISECOND_US)
#define SLOWEST_LOOK_US (5 * MT_SECOND_US)
#define LISTING_INTERVAL_US (60 * MT_SECOND_US)
/* `cancel` stops a live run by itself. A job that was still starting then is ended after this. */
#define CANCEL_PATIENCE_US (2 * MT_SECOND_US)
#define OWN_LINE "mtsched: "

enum { LONGEST_LINE = 1000, SIGNAL_CODES = 128 };

struct job {
    struct mt_tender tender; /* the worker thread owns this while it works, and the next three */
    int64_t listed_us, cancel_seen_us;
    bool is_cancelled;
    struct mt_loop *loop;
    struct mt_worker *worker;
    pid_t launch; /* 0 once it has ended */
    int errors, exit_code;
    mt_buf line, last_words;
    bool is_terminated;
    int64_t began_us, next_look_us;
};

/* The chain may have stopped, or this job may no longer be expected. Returns whether it is to run.
 */
static bool check_in(struct mt_tender *tender, struct mt_chain_run *run, bool *is_first) {
    struct mt_chain *chain = &tender->chain;
    for (;;) {
        mt_tender_observe(tender);
        *run = mt_chain_run_read(chain->run_dir);
        tender->facts.verdict = mt_chain_verdict(chain, run, false);
        tender->facts.now_us = mt_wall_clock_us();
        if (chain->stop != MT_CHAIN_GOES_ON ||
            mt_chain_decide(chain, &tender->facts).action == MT_CHAIN_STOP)
            mt_tender_act(tender);
        if (tender->has_failed || mt_chain_job(chain, tender->own_job)->stage > MT_BATCH_QUEUED)
            return false;
        *is_first = mt_chain_awaits_first_start(chain, run->session_began);
        if (mt_tender_record(tender, (struct mt_chain_event){.kind = MT_EVENT_BEGAN,
                                                             .job = tender->own_job,
                                                             .text = mt_batch_job_id(),
                                                             .progress = run->progress}))
            return true;
    }
}

static mt_strings launch_words(const struct mt_chain_order *order, bool is_first) {
    mt_strings words = {0};
    MT_PUSH(words, mt_strdup(order->program));
    MT_PUSH(words, mt_strdup("launch"));
    MT_PUSH(words, mt_strdup("--join"));
    MT_EACH (option, order->options)
        MT_PUSH(words, mt_strdup(*option));
    for (size_t i = 0; is_first && i < order->first_start_options.count; i++)
        MT_PUSH(words, mt_strdup(order->first_start_options.at[i]));
    if (!is_first)
        MT_PUSH(words, mt_strdup("--continued"));
    MT_PUSH(words, mt_format("--in-batch=%u", order->max_jobs));
    MT_PUSH(words, mt_format("--run-dir=%s", order->run_dir));
    if (order->file)
        MT_PUSH(words, mt_strdup(order->file));
    MT_PUSH(words, NULL);
    return words;
}

/* Its stderr passes through here, so that `status` can tell why a job failed. */
static bool start_launch(struct job *job, bool is_first) {
    const struct mt_chain_order *order = &job->tender.chain.order;
    int ends[2];
    if (chdir(order->start_dir) != 0 || pipe2(ends, O_CLOEXEC) != 0) {
        mt_buf_printf(&job->last_words, "cannot start in %s: %s", order->start_dir,
                      strerror(errno));
        return false;
    }
    char *input = order->file && mt_is_stdin(order->file)
                      ? mt_chain_path(order->run_dir, order->token, "stdin")
                      : mt_strdup("/dev/null");
    mt_strings words = launch_words(order, is_first);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, input, O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    /* It inherits the blocked signals, so one that comes early waits until it listens. */
    int cause = posix_spawn(&job->launch, words.at[0], &actions, NULL, words.at, environ);
    if (cause != 0)
        mt_buf_printf(&job->last_words, "cannot start %s: %s", words.at[0], strerror(cause));
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    job->errors = ends[0];
    fcntl(job->errors, F_SETFL, O_NONBLOCK);
    mt_strings_release(&words);
    free(input);
    return cause == 0;
}

static bool relay_errors(struct job *job) {
    char data[4096];
    ssize_t size = read(job->errors, data, sizeof data);
    if (size == 0)
        mt_loop_close(job->loop, &job->errors);
    mt_write_all(STDERR_FILENO, data, (size_t)MT_MAX(size, 0));
    for (ssize_t i = 0; i < size; i++) {
        if (data[i] != '\n' && job->line.count < LONGEST_LINE)
            MT_PUSH(job->line, (uint8_t)data[i]);
        if (data[i] == '\n' && mt_text_starts_with(mt_buf_text(&job->line), OWN_LINE)) {
            job->last_words.count = 0;
            mt_buf_add_text(&job->last_words, mt_buf_text(&job->line) + strlen(OWN_LINE));
        }
        if (data[i] == '\n')
            job->line.count = 0;
    }
    return size > 0;
}

static void on_errors(void *job, int fd) {
    (void)fd;
    relay_errors(job);
}

static void on_signal(void *context, int fd) {
    struct job *job = context;
    for (int signal; (signal = mt_signals_next(fd)) != 0;) {
        job->is_terminated |= signal != SIGCHLD && signal != SIGUSR1;
        if (signal != SIGCHLD && job->launch > 0)
            kill(job->launch, signal);
    }
}

/* Whoever cancels all of the user's jobs must not see a new one appear. */
static void tend_now(struct mt_tender *tender) {
    mt_tender_observe(tender);
    const struct mt_queue_entry *own =
        mt_tender_entry(tender, mt_chain_job(&tender->chain, tender->own_job));
    tender->may_submit &= !own || !own->is_ending;
    if (!tender->has_failed)
        mt_tender_act(tender);
    if (tender->has_failed)
        mt_say("cannot look after the run's jobs: %s", tender->error.text);
}

static void look(void *context) {
    struct job *job = context;
    struct mt_tender *tender = &job->tender;
    struct mt_chain_facts *facts = &tender->facts;
    mt_chain_catch_up(&tender->chain);
    uint32_t wanted = mt_chain_wanted_now(&tender->chain);
    facts->now_us = mt_wall_clock_us();
    facts->wanted_since_us = wanted == facts->wanted ? facts->wanted_since_us : facts->now_us;
    facts->wanted = wanted;
    enum mt_chain_action action = mt_chain_decide(&tender->chain, facts).action;
    bool is_due = action != MT_CHAIN_WAIT && (action != MT_CHAIN_SUBMIT || tender->may_submit);
    if ((is_due && !tender->has_failed) || mt_now_us() >= job->listed_us + LISTING_INTERVAL_US) {
        job->listed_us = mt_now_us();
        tend_now(tender);
    }
    if (tender->chain.stop != MT_CHAIN_CANCELLED)
        job->cancel_seen_us = 0;
    else if (job->cancel_seen_us == 0)
        job->cancel_seen_us = mt_now_us();
    job->is_cancelled =
        job->cancel_seen_us > 0 && mt_now_us() >= job->cancel_seen_us + CANCEL_PATIENCE_US;
}

static void on_looked(void *context) {
    struct job *job = context;
    if (job->is_cancelled && !job->is_terminated && job->launch > 0)
        job->is_terminated = kill(job->launch, SIGTERM) == 0;
}

static int64_t step(void *context, int64_t now_us) {
    struct job *job = context;
    int status;
    if (job->launch > 0 && waitpid(job->launch, &status, WNOHANG) == job->launch) {
        job->launch = 0;
        job->exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : SIGNAL_CODES + WTERMSIG(status);
    }
    if (!mt_worker_is_idle(job->worker))
        return MT_NEVER;
    if (job->launch == 0)
        return now_us;
    if (now_us >= job->next_look_us) {
        job->next_look_us = now_us + MT_MIN(MT_MAX((now_us - job->began_us) / 10, QUICKEST_LOOK_US),
                                            SLOWEST_LOOK_US);
        job->tender.may_submit = !job->is_terminated;
        mt_worker_submit(job->worker, look, on_looked, job);
    }
    return job->next_look_us;
}

static void watch_launch(struct job *job, int signals) {
    job->loop = mt_loop_create();
    job->worker = mt_worker_create(job->loop);
    mt_loop_watch(job->loop, job->errors, on_errors, job);
    mt_loop_watch(job->loop, signals, on_signal, job);
    mt_loop_add_step(job->loop, step, job);
    while (job->launch > 0 || !mt_worker_is_idle(job->worker))
        mt_loop_turn(job->loop);
    while (job->errors >= 0 && relay_errors(job))
        continue;
    mt_worker_destroy(job->worker);
    mt_loop_destroy(job->loop);
}

static void check_out(struct job *job, const struct mt_chain_run *before, bool is_first) {
    struct mt_tender *tender = &job->tender;
    struct mt_chain *chain = &tender->chain;
    struct mt_chain_run run = mt_chain_run_read(chain->run_dir);
    bool has_failed = job->exit_code == MT_EXIT_USAGE;
    struct mt_chain_event event = {.kind = MT_EVENT_ENDED,
                                   .job = tender->own_job,
                                   .end = MT_BATCH_EXITED,
                                   .exit_code = (uint32_t)job->exit_code,
                                   .has_progress = !has_failed && run.progress != before->progress,
                                   .text = has_failed || run.session_began == before->session_began
                                               ? mt_buf_text(&job->last_words)
                                               : NULL};
    while (!mt_tender_record(tender, event) && !tender->has_failed)
        continue;
    /* --fresh numbers the sessions anew. */
    bool led_throughout = !before->is_live && run.session_began != before->session_began &&
                          (run.session == before->session + 1 || (is_first && run.session == 1));
    tender->facts =
        (struct mt_chain_facts){.verdict = mt_chain_verdict(chain, &run, led_throughout)};
    tender->obstacle = run.obstacle;
    /* The jobs that still run see to their own followers. */
    tender->may_submit = !job->is_terminated;
    MT_EACH (other, chain->jobs)
        tender->may_submit &= other->stage != MT_BATCH_RUNNING;
    tend_now(tender);
    tender->obstacle = NULL;
}

static void say_where_it_stands(const struct mt_chain *chain) {
    mt_buf text = {0};
    if (chain->stop != MT_CHAIN_GOES_ON) {
        mt_chain_describe_stop(&text, chain);
        mt_say("no further job: %s", mt_buf_text(&text));
    }
    MT_RELEASE(text);
}

static int run_own_job(struct job *job, int signals) {
    struct mt_tender *tender = &job->tender;
    struct mt_chain_run run;
    bool is_first;
    if (!check_in(tender, &run, &is_first)) {
        mt_say("%s", tender->has_failed ? tender->error.text : "this job is no longer needed");
        return tender->has_failed ? MT_EXIT_USAGE : MT_EXIT_OK;
    }
    /* Under Slurm's default PMIx fence, Open MPI programs that srun starts crash now and then. */
    if (tender->chain.order.queue == MT_QUEUE_SLURM)
        setenv("SLURM_PMIX_FENCE", "ring", 0);
    /* The follower comes first, since what is started next may bring the whole job down. */
    on_signal(job, signals);
    tender->facts = (struct mt_chain_facts){0};
    tender->may_submit = !job->is_terminated;
    if (chdir(tender->chain.order.start_dir) == 0)
        mt_tender_act(tender);
    job->began_us = job->listed_us = mt_now_us();
    job->exit_code = job->is_terminated ? MT_EXIT_UNFINISHED : MT_EXIT_USAGE;
    if (!job->is_terminated && start_launch(job, is_first))
        watch_launch(job, signals);
    else if (!job->is_terminated)
        mt_say("%s", mt_buf_text(&job->last_words));
    check_out(job, &run, is_first);
    return job->exit_code;
}

int mt_chain_job_run(const char *run_dir, const char *token) {
    signal(SIGCHLD, SIG_DFL);
    int signals = mt_stop_signals_open(SIGCHLD), status = MT_EXIT_USAGE;
    struct job job = {.errors = -1};
    struct mt_chain *chain = &job.tender.chain;
    if (mt_tender_open(&job.tender, run_dir))
        MT_EACH (candidate, chain->jobs)
            if (candidate->token == strtoull(token, NULL, 16))
                job.tender.own_job = mt_chain_number(chain, candidate);
    if (job.tender.own_job)
        status = run_own_job(&job, signals);
    else
        mt_say("%s knows nothing of this job; it was removed, or this host cannot see it", run_dir);
    say_where_it_stands(chain);
    mt_close(&job.errors);
    mt_tender_release(&job.tender);
    MT_RELEASE(job.line);
    MT_RELEASE(job.last_words);
    return status;
}
