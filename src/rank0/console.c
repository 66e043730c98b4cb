#include "rank0/console.h"

#include "base/text.h"
#include "base/units.h"
#include "os/printer.h"
#include "rank0/attempt_copy.h"
#include "report/summary.h"
#include "report/time_left.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define TERMINAL_INTERVAL_US (250 * MT_MILLISECOND_US)
#define SHORTEST_LOG_INTERVAL_US (10 * MT_SECOND_US)
#define LONGEST_LOG_INTERVAL_US (600 * MT_SECOND_US)

enum { MOST_FAILURES_SHOWN = 10, FORECAST_REST_US_PER_PART = 10 };

enum { MOST_SAMPLED = 10000 }; /* of an array's elements, for a forecast */

struct mt_console {
    const struct mt_run_context *run;
    uint32_t columns; /* 0: not a terminal */
    bool shows_progress;
    int64_t next_progress_us;
    struct mt_map successes_by_def; /* of arrays */
    MT_VEC(struct mt_successes) successes;
    int64_t expected_end_us, next_forecast_us;   /* by the run's clock; the first is 0 if unknown */
    MT_VEC(struct mt_attempt_record *) failures; /* the first few */
};

struct mt_console *mt_console_create(const struct mt_run_context *run) {
    struct mt_console *console = mt_alloc(1, sizeof *console);
    *console = (struct mt_console){.run = run, .next_progress_us = MT_NEVER};
    return console;
}

void mt_console_destroy(struct mt_console *console) {
    MT_EACH (failure, console->failures)
        free(*failure);
    MT_RELEASE(console->failures);
    mt_map_release(&console->successes_by_def);
    MT_RELEASE(console->successes);
    free(console);
}

/* Moves the cursor up instead of using \r, since Open MPI 5 holds output back until a newline. */
static void erase_progress(struct mt_console *console) {
    static const char erase[] = "\033[A\033[K";
    if (console->shows_progress)
        mt_printer_write(STDOUT_FILENO, erase, sizeof erase - 1);
    console->shows_progress = false;
}

/* On a terminal, messages go to stdout, or mpirun would reorder them with the progress line. */
static void say(struct mt_console *console, const char *text) {
    erase_progress(console);
    mt_print_line(console->columns > 0 ? stdout : stderr, "mtsched: %s", text);
}

void mt_console_say(struct mt_console *console, const char *format, ...) {
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    say(console, text);
}

void mt_console_note(struct mt_console *console, const char *format, ...) {
    char text[MT_LONGEST_REASON];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    mt_put_note(mt_journal_of(console->run), mt_run_time_us(console->run), text);
    say(console, text);
}

static uint32_t ended_count(const struct mt_run_context *run) {
    const uint32_t *counts = mt_sched_counts(run->sched);
    return mt_sched_task_count(run->sched) - counts[MT_WAITING] - counts[MT_RUNNING];
}

void mt_console_begin(struct mt_console *console, int64_t end_us) {
    const struct mt_run_context *run = console->run;
    const struct mt_pool *pool = run->pool;
    /* Under mpirun stdout is always a terminal, but one without a width when mpirun's is piped. */
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    console->columns = run->options->launch_token ? run->options->launch_columns : size.ws_col;
    console->next_progress_us =
        mt_now_us() + (console->columns > 0 ? TERMINAL_INTERVAL_US : SHORTEST_LOG_INTERVAL_US);
    if (pool->agents.count == 0) /* after a handover, until the jobs have reported */
        return;
    int64_t memory_bytes = 0;
    uint32_t gpus = 0;
    MT_EACH (host, pool->hosts) {
        memory_bytes =
            MT_MIN(memory_bytes + pool->counters.at[host->memory_counter].capacity, MT_UNLIMITED);
        gpus += host->gpu_count;
    }
    bool has_deadline = end_us != MT_NEVER;
    mt_print_line(stdout,
                  "mtsched: %u task%s on %zu host%s, %zu agent%s, %" PRId64
                  " slot%s, %s of memory, %u GPU%s, %s%s",
                  run->workload->task_count, mt_plural(run->workload->task_count),
                  pool->hosts.count, mt_plural(pool->hosts.count), pool->agents.count,
                  mt_plural(pool->agents.count), pool->tally.slots,
                  mt_plural((uint64_t)pool->tally.slots), mt_show_size(memory_bytes).text, gpus,
                  mt_plural(gpus), has_deadline ? "deadline in " : "no deadline",
                  has_deadline ? mt_show_duration(MT_MAX(end_us - mt_now_us(), 0)).text : "");
}

void mt_console_count_success(struct mt_console *console, const struct mt_attempt_record *attempt) {
    const struct mt_def *def = mt_sched_def_of(console->run->sched, attempt->task);
    if (!def->array)
        return;
    uint64_t id = (uint64_t)(def - console->run->workload->defs.at);
    uint32_t place = mt_map_get(&console->successes_by_def, id);
    if (place >= console->successes.count) {
        mt_map_put(&console->successes_by_def, id, place = (uint32_t)console->successes.count);
        MT_PUSH(console->successes, (struct mt_successes){0});
    }
    mt_successes_add(&console->successes.at[place], attempt, attempt->end_us - attempt->start_us,
                     true);
}

static struct mt_work_left work_of(const struct mt_console *console, uint32_t id) {
    const struct mt_workload *workload = console->run->workload;
    const struct mt_def *def = &workload->defs.at[id];
    const struct mt_shape *shape = mt_def_shape(workload, def);
    uint32_t place = mt_map_get(&console->successes_by_def, id);
    return (struct mt_work_left){.unfinished = mt_sched_unfinished(console->run->sched, id),
                                 .estimate_us = def->estimate_us,
                                 .submit_at_us = def->submit_at_us,
                                 .slots_each = (double)shape->width * shape->cpus,
                                 .most_at_once = def->terms->max_parallel,
                                 .successes = place < console->successes.count
                                                  ? console->successes.at[place]
                                                  : (struct mt_successes){0}};
}

/* A large array is sampled. Steps of a large prime visit no element twice, and favour no value of a
 * product. */
static void add_own_estimates(const struct mt_sched *sched, const struct mt_def *def,
                              struct mt_work_left *work) {
    for (uint64_t i = 0; i < MT_MIN(def->task_count, MOST_SAMPLED); i++) {
        uint32_t task = def->first_task + (uint32_t)(i * UINT64_C(2654435761) % def->task_count);
        if (mt_sched_task(sched, task).state != MT_WAITING)
            continue;
        struct mt_task_request own = mt_sched_request(sched, task);
        mt_work_add_own_estimate(work, own.estimate_us, (double)own.shape.width * own.shape.cpus);
    }
}

static int64_t forecast_us(const struct mt_console *console, int64_t now_us) {
    const struct mt_run_context *run = console->run;
    const struct mt_workload *workload = run->workload;
    struct mt_forecast forecast = {.slots = (double)run->pool->tally.slots, .now_us = now_us};
    for (uint32_t id = 0; id < workload->defs.count; id++) {
        MT_PUSH(forecast.work, work_of(console, id));
        if (mt_estimates_vary(mt_def_series(&workload->defs.at[id])))
            add_own_estimates(run->sched, &workload->defs.at[id], &MT_LAST(forecast.work));
        if (!mt_work_is_known(&MT_LAST(forecast.work)))
            return mt_forecast_finish(&forecast);
    }
    MT_EACH (edge, workload->edges)
        MT_PUSH(forecast.edges,
                (struct mt_past_edge){.to = edge->to, .from = edge->from, .kind = edge->kind});
    MT_EACH (id, *mt_sched_live_bookings(run->sched)) {
        const struct mt_booking *booking = mt_sched_booking(run->sched, *id);
        size_t def = (size_t)(mt_sched_def_of(run->sched, booking->task) - workload->defs.at);
        MT_ASSERT(def < forecast.work.count);
        mt_forecast_add_running(&forecast, &forecast.work.at[def], booking->grant.slots,
                                now_us - booking->started_us,
                                mt_element_value(mt_def_series(&workload->defs.at[def]),
                                                 booking->task - workload->defs.at[def].first_task,
                                                 MT_KEY_ESTIMATE, 0, MT_UNKNOWN_US));
    }
    return mt_forecast_finish(&forecast);
}

/* Not positive if it is unknown. A forecast visits the whole graph, so a large run makes few. */
static int64_t time_left_us(struct mt_console *console, int64_t now_us) {
    const struct mt_workload *workload = console->run->workload;
    if (now_us >= console->next_forecast_us) {
        int64_t left_us = forecast_us(console, now_us);
        console->expected_end_us = left_us > 0 ? now_us + left_us : 0;
        console->next_forecast_us =
            now_us +
            (int64_t)(workload->defs.count + workload->edges.count) * FORECAST_REST_US_PER_PART;
    }
    return console->expected_end_us - now_us;
}

int64_t mt_console_step(struct mt_console *console, int64_t now_us) {
    const struct mt_run_context *run = console->run;
    if (now_us < console->next_progress_us)
        return console->next_progress_us;
    /* Progress that cannot be shown now would only be out of date when it can. */
    if (mt_printer_pending_bytes() > 0)
        return console->next_progress_us = now_us + TERMINAL_INTERVAL_US;
    int64_t elapsed_us = mt_run_time_us(run) - run->session->began_us;
    uint32_t ended = ended_count(run), total = mt_sched_task_count(run->sched);
    mt_buf line = {0};
    mt_buf_printf(&line, "[%s] %u/%u done: ",
                  mt_show_duration(elapsed_us / MT_SECOND_US * MT_SECOND_US).text, ended, total);
    mt_summary_add_counts(&line, mt_sched_counts(run->sched));
    int64_t left_us = time_left_us(console, mt_run_time_us(run));
    if (run->options->sched.stays && ended == total)
        mt_buf_add_text(&line, "; waiting for mtsched submit or cancel");
    else if (left_us > 0)
        mt_buf_printf(&line, "; about %s left",
                      mt_show_duration((left_us / MT_SECOND_US + 1) * MT_SECOND_US).text);
    erase_progress(console);
    mt_print_line(stdout, "%.*s",
                  console->columns > 0 ? (int)console->columns - 1 : (int)line.count,
                  mt_buf_text(&line));
    MT_RELEASE(line);
    console->shows_progress = console->columns > 0;
    int64_t log_interval_us =
        MT_MIN(MT_MAX(elapsed_us / 2, SHORTEST_LOG_INTERVAL_US), LONGEST_LOG_INTERVAL_US);
    return console->next_progress_us =
               now_us + (console->columns > 0 ? TERMINAL_INTERVAL_US : log_interval_us);
}

void mt_console_keep_failure(struct mt_console *console, const struct mt_attempt_record *attempt) {
    if (console->failures.count < MOST_FAILURES_SHOWN)
        MT_PUSH(console->failures, mt_attempt_copy(attempt));
}

static void print_failure(const struct mt_run_context *run, const struct mt_attempt_record *attempt,
                          const struct mt_deliveries *deliveries) {
    const struct mt_def *def = mt_sched_def_of(run->sched, attempt->task);
    struct mt_instance instance = mt_instance_of(def, attempt->task, attempt->attempt);
    struct mt_paste_setting setting = {
        .cpus = attempt->shape.cpus,
        .processes = attempt->shape.layout == MT_LAYOUT_SINGLE
                         ? 0
                         : attempt->shape.width * MT_MAX(def->terms->procs_per_node, 1),
        .shares_stdout = mt_deliveries_is_shared(deliveries, attempt->task, MT_STDOUT),
        .shares_stderr = mt_deliveries_is_shared(deliveries, attempt->task, MT_STDERR)};
    struct mt_task_text text = {0};
    mt_task_text_fill(&text, &instance);
    mt_summary_print_failure(run->run_dir, mt_task_text_label(&text),
                             mt_task_text_command_in(&text, setting), attempt);
    mt_task_text_release(&text);
}

static uint32_t print_failures(const struct mt_console *console,
                               const struct mt_deliveries *deliveries) {
    uint32_t shown = 0;
    MT_EACH (failure, console->failures) {
        const struct mt_sched *sched = console->run->sched;
        if (mt_sched_task(sched, (*failure)->task).state == MT_FAILED &&
            !mt_sched_def_of(sched, (*failure)->task)->is_withdrawn) {
            print_failure(console->run, *failure, deliveries);
            shown++;
        }
    }
    return shown;
}

void mt_console_loose_ends(struct mt_console *console, const mt_strings *left_waiting) {
    const struct mt_run_context *run = console->run;
    MT_EACH (line, *left_waiting)
        mt_print_line(stdout, "%s", *line);
    mt_strings stale = {0};
    mt_drifts_tell(&run->session->stale, run->workload, true, &stale);
    MT_EACH (line, stale)
        mt_console_say(console, "%s", *line);
    mt_strings_release(&stale);
}

void mt_console_summary(struct mt_console *console, enum mt_stop_reason reason,
                        const mt_strings *left_waiting, const struct mt_deliveries *deliveries) {
    const struct mt_run_context *run = console->run;
    const uint32_t *counts = mt_sched_counts(run->sched);
    erase_progress(console);
    uint32_t unshown = counts[MT_FAILED] - print_failures(console, deliveries);
    if (unshown > 0)
        mt_print_line(stdout, "%u more failed task%s: see mtsched report %s", unshown,
                      mt_plural(unshown), run->run_dir);
    mt_console_loose_ends(console, left_waiting);
    mt_buf line = {0};
    mt_summary_add_counts(&line, counts);
    mt_print_line(stdout, "mtsched: %s, in %s; recorded in %s", mt_buf_text(&line),
                  mt_show_duration(mt_run_time_us(run) - run->session->began_us).text,
                  run->run_dir);
    if (mt_exit_for(counts, 0) == MT_EXIT_UNFINISHED)
        mt_print_line(stdout, "mtsched: stopped early (%s); the same command continues the run",
                      mt_stop_reason_name(reason));
    MT_RELEASE(line);
}
