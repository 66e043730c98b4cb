#include "report/time_left.h"

#include "base/units.h"

#include <math.h>

/* Tasks shorter than this take about as long to hand out as to run, so their pace says more. */
#define TINY_TASK_US (10 * MT_MILLISECOND_US)

void mt_successes_add(struct mt_successes *successes, const struct mt_attempt_record *attempt,
                      int64_t working_us, bool is_recent) {
    successes->count++;
    successes->time_us += (double)working_us;
    successes->slot_us += (double)working_us * attempt->slots;
    if (is_recent &&
        (successes->recent++ == 0 || attempt->start_us < successes->first_recent_start_us))
        successes->first_recent_start_us = attempt->start_us;
}

bool mt_work_is_known(const struct mt_work_left *work) {
    return work->unfinished == 0 || work->successes.count > 0 || work->estimate_us >= 0;
}

void mt_work_add_own_estimate(struct mt_work_left *work, int64_t estimate_us, double slots) {
    work->own_count++;
    work->own_us += (double)estimate_us;
    work->own_slot_us += (double)estimate_us * slots;
}

static double typical_us(const struct mt_work_left *work) {
    if (work->own_count > 0)
        return work->own_us / work->own_count;
    return work->successes.count > 0 ? work->successes.time_us / work->successes.count
                                     : (double)work->estimate_us;
}

void mt_forecast_add_running(struct mt_forecast *forecast, struct mt_work_left *work,
                             uint32_t slots, int64_t worked_us, int64_t own_us) {
    double left_us = fmax((own_us >= 0 ? (double)own_us : typical_us(work)) - (double)worked_us, 0);
    work->running++;
    work->running_slot_us += left_us * slots;
    work->longest_running_us = fmax(work->longest_running_us, left_us);
    forecast->busy_slots += slots;
}

static double waiting(const struct mt_work_left *work) {
    return work->unfinished - MT_MIN(work->running, work->unfinished);
}

/* How long the definition's tasks would keep the whole run busy. While they run and more of them
 * wait, the slots that are idle now are taken to stay so: something else, such as GPUs, is short.
 */
static double share_us(const struct mt_forecast *forecast, const struct mt_work_left *work) {
    const struct mt_successes *done = &work->successes;
    double each_us = done->count > 0 ? done->slot_us / done->count
                                     : typical_us(work) * fmin(work->slots_each, forecast->slots);
    if (work->own_count > 0)
        each_us = work->own_slot_us / work->own_count;
    bool is_held_back = work->running > 0 && waiting(work) > 0 && work->most_at_once == 0;
    return (waiting(work) * each_us + work->running_slot_us) /
           fmax(is_held_back ? forecast->busy_slots : forecast->slots, 1);
}

/* How long the definition takes at least, from when its dependencies are met. */
static double length_us(const struct mt_forecast *forecast, const struct mt_work_left *work) {
    const struct mt_successes *done = &work->successes;
    if (waiting(work) == 0)
        return work->longest_running_us;
    if (done->recent > 0 && typical_us(work) < TINY_TASK_US)
        return waiting(work) * (double)(forecast->now_us - done->first_recent_start_us) /
               done->recent;
    double turns = work->most_at_once > 0 ? ceil(waiting(work) / work->most_at_once) : 1;
    return fmax(turns * typical_us(work), share_us(forecast, work));
}

struct link {
    size_t first_edge;
    uint32_t dependents; /* that have yet to be visited */
    double after_us;     /* the longest chain of those that have been */
};

/* Goes from the definitions that nothing waits for, back to those that wait for nothing. */
static double longest_chain_us(const struct mt_forecast *forecast) {
    size_t count = forecast->work.count;
    struct link *links = mt_alloc(count, sizeof *links);
    for (size_t i = forecast->edges.count; i-- > 0;) {
        links[forecast->edges.at[i].to].first_edge = i;
        links[forecast->edges.at[i].from].dependents++;
    }
    mt_ids ready = {0};
    for (uint32_t def = 0; def < count; def++)
        if (links[def].dependents == 0)
            MT_PUSH(ready, def);
    double longest_us = 0;
    while (ready.count > 0) {
        uint32_t def = ready.at[--ready.count];
        const struct mt_work_left *work = &forecast->work.at[def];
        double whole_us = length_us(forecast, work) + links[def].after_us;
        /* Under after_each, only the last element has to follow the array before it. */
        double last_us = (waiting(work) > 0 ? typical_us(work) : 0) + links[def].after_us;
        if (work->unfinished > 0)
            longest_us = fmax(longest_us,
                              whole_us + (double)MT_MAX(work->submit_at_us - forecast->now_us, 0));
        for (size_t i = links[def].first_edge;
             i < forecast->edges.count && forecast->edges.at[i].to == def; i++) {
            const struct mt_past_edge *edge = &forecast->edges.at[i];
            struct link *before = &links[edge->from];
            before->after_us =
                fmax(before->after_us, edge->kind == MT_AFTER_EACH ? last_us : whole_us);
            if (--before->dependents == 0)
                MT_PUSH(ready, edge->from);
        }
    }
    MT_RELEASE(ready);
    free(links);
    return longest_us;
}

int64_t mt_forecast_finish(struct mt_forecast *forecast) {
    bool is_known = true;
    double shares_us = 0;
    MT_EACH (work, forecast->work) {
        is_known &= mt_work_is_known(work);
        shares_us += share_us(forecast, work);
    }
    double left_us = is_known ? fmax(shares_us, longest_chain_us(forecast)) : 0;
    MT_RELEASE(forecast->work);
    MT_RELEASE(forecast->edges);
    return (int64_t)fmin(left_us, 1e15);
}

static void add_own_estimates(const struct mt_history *history, const struct mt_past_def *def,
                              struct mt_work_left *work) {
    for (uint32_t i = 0; i < def->record.task_count; i++) {
        if (mt_history_state(history, def->record.first_task + i) != MT_WAITING)
            continue;
        struct mt_def_record own = mt_past_def_for(def, def->record.first_task + i);
        mt_work_add_own_estimate(work, own.estimate_us,
                                 (double)own.cpus * MT_MAX(own.processes, 1));
    }
}

/* `*next_mark` is the first mark that may reach into the definition. */
static uint32_t count_marked_as_ended(const struct mt_history *history,
                                      const struct mt_def_record *def, size_t *next_mark) {
    uint32_t count = 0, end = def->first_task + def->task_count;
    for (; *next_mark < history->marks.count; ++*next_mark) {
        const struct mt_mark_record *mark = &history->marks.at[*next_mark];
        uint32_t first = MT_MAX(mark->first_task, def->first_task);
        uint32_t last = MT_MIN(mark->first_task + mark->count, end);
        count += first < last && mt_state_is_final(mark->state) ? last - first : 0;
        if (mark->first_task + mark->count > end)
            break;
    }
    return count;
}

/* Unless estimates vary, it visits only tasks with records. `*next_task` is the next of those. */
static struct mt_work_left work_of(const struct mt_history *history, const struct mt_past_def *past,
                                   struct mt_forecast *forecast, uint32_t *next_task,
                                   size_t *next_mark) {
    const struct mt_def_record *def = &past->record;
    struct mt_work_left work = {.estimate_us = def->estimate_us,
                                .submit_at_us = def->submit_at_us,
                                .slots_each = (double)def->cpus * MT_MAX(def->processes, 1),
                                .most_at_once = def->max_parallel};
    bool varies = mt_estimates_vary(mt_reader_of(past->series.at, past->series.count));
    if (varies)
        add_own_estimates(history, past, &work);
    uint32_t ended = count_marked_as_ended(history, def, next_mark);
    mt_ids running = {0};
    for (; *next_task < def->first_task + def->task_count;
         *next_task = mt_history_next_recorded(history, *next_task + 1)) {
        struct mt_attempt_record attempt = mt_history_task(history, *next_task);
        ended += mt_state_is_final(attempt.state) && !mt_history_mark(history, *next_task);
        if (attempt.state == MT_RUNNING)
            MT_PUSH(running, *next_task);
        else if (attempt.state == MT_SUCCEEDED)
            mt_successes_add(&work.successes, &attempt, mt_history_working_us(history, &attempt, 0),
                             attempt.session == history->last_session);
    }
    work.unfinished = def->task_count - MT_MIN(ended, def->task_count);
    MT_EACH (task, running) {
        struct mt_attempt_record attempt = mt_history_task(history, *task);
        mt_forecast_add_running(forecast, &work, attempt.slots,
                                mt_history_working_us(history, &attempt, forecast->now_us),
                                varies ? mt_past_def_for(past, *task).estimate_us : MT_UNKNOWN_US);
    }
    MT_RELEASE(running);
    return work;
}

int64_t mt_history_time_left_us(const struct mt_history *history) {
    struct mt_forecast forecast = {.now_us = history->last_time_us};
    MT_EACH (agent, history->agents)
        forecast.slots += agent->session == history->last_session ? agent->slots : 0;
    uint32_t next_task = mt_history_next_recorded(history, 0);
    size_t next_mark = 0;
    MT_EACH (def, history->defs) {
        struct mt_work_left work = work_of(history, def, &forecast, &next_task, &next_mark);
        MT_PUSH(forecast.work, work);
    }
    MT_EACH (edge, history->edges)
        if (edge->from < forecast.work.count && edge->to < forecast.work.count)
            MT_PUSH(forecast.edges, *edge);
    int64_t left_us = mt_forecast_finish(&forecast);
    return mt_history_lacks_definitions(history) ? 0 : left_us;
}
