/* Knows what each task asks for, and moves a task that has exceeded a limit on to the next in its
 * list. A task never moves to a step that no host can hold, so it fails rather than wait. */
#include "sched/core.h"

struct mt_task_request mt_sched_request(const struct mt_sched *sched, uint32_t task) {
    return mt_request_of(sched->workload, mt_sched_def_of(sched, task), task,
                         sched->tasks.at[task].steps);
}

/* A host that is set aside only while it is checked may yet come back. */
static bool may_fit(const struct mt_sched *sched, const struct mt_shape *shape) {
    MT_EACH (host, sched->doubted_hosts)
        if (sched->pool->hosts.at[*host].is_set_aside)
            return true;
    return sched->pool->agents.count == 0 || mt_pool_fits(sched->pool, shape, MT_WHEN_EMPTY);
}

static int64_t limit_at(const struct mt_def *def, uint32_t task, enum mt_job_key key,
                        uint32_t step) {
    return mt_element_value(mt_def_series(def), task - def->first_task, key, step, 0);
}

/* Takes the task to the next step that is above `*limit`, and sets that to the step's. Values from
 * columns need not rise, so steps may be left out. */
static enum mt_raise take_step(struct mt_sched *sched, uint32_t task, enum mt_job_key key,
                               int64_t *limit) {
    const struct mt_def *def = mt_sched_def_of(sched, task);
    struct mt_steps steps = sched->tasks.at[task].steps;
    uint32_t step = key == MT_KEY_MEMORY ? steps.memory : steps.time;
    do
        if (!def->terms->series || ++step == MT_MOST_STEPS)
            return MT_RAISE_NONE;
    while (limit_at(def, task, key, step) <= *limit);
    *limit = limit_at(def, task, key, step);
    if (key == MT_KEY_MEMORY)
        steps.memory = step & (MT_MOST_STEPS - 1);
    else
        steps.time = step & (MT_MOST_STEPS - 1);
    struct mt_task_request request = mt_request_of(sched->workload, def, task, steps);
    if (key == MT_KEY_MEMORY && !may_fit(sched, &request.shape))
        return MT_RAISE_FITS_NOWHERE;
    sched->tasks.at[task].steps = steps;
    mt_ready_open_queue(sched, sched->tasks.at[task].def, &request.shape);
    return MT_RAISE_GRANTED;
}

enum mt_raise mt_sched_raise_limit(struct mt_sched *sched, struct mt_unsettled *attempt,
                                   enum mt_cause cause, int64_t *next_limit) {
    if ((cause != MT_CAUSE_MEMORY_LIMIT && cause != MT_CAUSE_TIME_LIMIT) ||
        sched->tasks.at[attempt->task].is_cancelled)
        return MT_RAISE_NONE;
    struct mt_task_request request = mt_sched_request(sched, attempt->task);
    bool is_memory = cause == MT_CAUSE_MEMORY_LIMIT;
    *next_limit = is_memory ? request.shape.memory_bytes : request.time_limit_us;
    enum mt_raise raise =
        take_step(sched, attempt->task, is_memory ? MT_KEY_MEMORY : MT_KEY_TIME_LIMIT, next_limit);
    attempt->asks_for_more = raise == MT_RAISE_GRANTED;
    return raise;
}

struct mt_exceeded mt_sched_exceeded(const struct mt_sched *sched, uint32_t task) {
    const struct mt_def *def = mt_sched_def_of(sched, task);
    struct mt_steps steps = sched->tasks.at[task].steps;
    struct mt_exceeded exceeded = {0};
    for (uint32_t step = 0; step < steps.memory; step++)
        exceeded.memory_bytes =
            MT_MAX(exceeded.memory_bytes, limit_at(def, task, MT_KEY_MEMORY, step));
    for (uint32_t step = 0; step < steps.time; step++)
        exceeded.time_us = MT_MAX(exceeded.time_us, limit_at(def, task, MT_KEY_TIME_LIMIT, step));
    return exceeded;
}

void mt_sched_restore_exceeded(struct mt_sched *sched, uint32_t task, struct mt_exceeded exceeded) {
    if (mt_sched_def_of(sched, task)->terms->series &&
        sched->tasks.at[task].phase == MT_PHASE_BLOCKED &&
        (exceeded.memory_bytes > 0 || exceeded.time_us > 0))
        MT_PUSH(sched->overruns, (struct mt_overrun){task, exceeded});
}

static void climb_above(struct mt_sched *sched, uint32_t task, enum mt_job_key key,
                        int64_t exceeded) {
    int64_t limit = limit_at(mt_sched_def_of(sched, task), task, key, 0);
    for (bool goes_on = exceeded > 0; goes_on && limit <= exceeded;)
        goes_on = take_step(sched, task, key, &limit) == MT_RAISE_GRANTED;
}

void mt_steps_restore(struct mt_sched *sched) {
    MT_EACH (overrun, sched->overruns) {
        climb_above(sched, overrun->task, MT_KEY_MEMORY, overrun->exceeded.memory_bytes);
        climb_above(sched, overrun->task, MT_KEY_TIME_LIMIT, overrun->exceeded.time_us);
    }
    MT_RELEASE(sched->overruns);
}
