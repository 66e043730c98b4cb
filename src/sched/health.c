/* Finds hosts on which every task fails quickly, before such a host has failed the whole queue.
 *
 * A quick failure is not final at once, but in doubt. It becomes final if the host next succeeds at
 * something, or fails nothing more for a while. If the host goes on failing, it gets no new tasks,
 * and one of its failed tasks, the probe, is tried on another host. If the probe succeeds, the
 * first host is set aside for good and its failed tasks run again. If the probe fails, the host is
 * used again and the failures are final. */
#include "base/units.h"
#include "sched/core.h"

#define QUICK_US (10 * MT_SECOND_US)
#define DOUBT_US (2 * MT_SECOND_US)

enum { STREAK_OF_NEW_HOST = 3, STREAK_OF_PROVEN_HOST = 8, MOST_FALSE_ALARMS = 10 };

static struct mt_host_health *health_of(struct mt_sched *sched, uint32_t host) {
    while (sched->health.count <= host)
        MT_PUSH(sched->health, (struct mt_host_health){.probe = MT_NONE});
    return &sched->health.at[host];
}

static void end_doubt(struct mt_sched *sched, uint32_t host) {
    struct mt_host_health *health = health_of(sched, host);
    health->doubted.count = 0;
    health->probe = MT_NONE;
    health->slowest_us = 0;
    mt_ids_remove(&sched->doubted_hosts, host);
}

static void let_failures_stand(struct mt_sched *sched, uint32_t host) {
    struct mt_host_health *health = health_of(sched, host);
    if (sched->pool->hosts.at[host].is_set_aside)
        mt_pool_set_host_aside(sched->pool, host, false);
    MT_EACH (task, health->doubted) {
        mt_emit(sched, MT_ACTION_FAILED, *task, MT_NONE);
        mt_deps_finish(sched, *task, MT_FAILED);
    }
    end_doubt(sched, host);
}

/* Each false alarm makes the next check of the host rarer, since a check costs a task an attempt.
 */
static void clear_host(struct mt_sched *sched, uint32_t host) {
    health_of(sched, host)->false_alarms +=
        health_of(sched, host)->false_alarms < MOST_FALSE_ALARMS;
    let_failures_stand(sched, host);
}

static void revive(struct mt_sched *sched, uint32_t task) {
    sched->tasks.at[task].failures = 0;
    mt_ready_add(sched, task);
}

static void mark_host_bad(struct mt_sched *sched, uint32_t host) {
    struct mt_host_health *health = health_of(sched, host);
    health->is_known_bad = true;
    MT_PUSH(sched->actions, (struct mt_action){.kind = MT_ACTION_HOST_SET_ASIDE,
                                               .task = health->probe,
                                               .count = (uint32_t)health->doubted.count + 1,
                                               .cause = host});
    MT_EACH (task, health->doubted)
        revive(sched, *task);
    end_doubt(sched, host);
}

static void start_probe(struct mt_sched *sched, uint32_t host) {
    struct mt_host_health *health = health_of(sched, host);
    mt_pool_set_host_aside(sched->pool, host, true);
    if (health->doubted.count == 0 ||
        !mt_pool_fits(sched->pool,
                      mt_queue_shape(sched, mt_queue_of(sched, MT_LAST(health->doubted))),
                      MT_WHEN_EMPTY)) {
        clear_host(sched, host);
        return;
    }
    health->probe = health->doubted.at[--health->doubted.count];
    mt_ready_add(sched, health->probe);
}

static bool some_host_is_above_suspicion(struct mt_sched *sched) {
    for (uint32_t host = 0; host < sched->pool->hosts.count; host++)
        if (sched->pool->hosts.at[host].tally.agents > 0 &&
            health_of(sched, host)->doubted.count == 0)
            return true;
    return false;
}

static uint32_t host_probed_by(const struct mt_sched *sched, uint32_t task) {
    MT_EACH (host, sched->doubted_hosts)
        if (sched->health.at[*host].probe == task)
            return *host;
    return MT_NONE;
}

void mt_health_note_success(struct mt_sched *sched, uint32_t task, uint32_t host) {
    struct mt_host_health *health = health_of(sched, host);
    health->has_succeeded = true;
    if (health->doubted.count > 0 && health->probe == MT_NONE)
        let_failures_stand(sched, host);
    if (host_probed_by(sched, task) != MT_NONE)
        mark_host_bad(sched, host_probed_by(sched, task));
}

bool mt_health_doubts_failure(struct mt_sched *sched, uint32_t task, uint32_t host,
                              int64_t run_us) {
    uint32_t accused = host_probed_by(sched, task);
    bool here_is_doubted =
        health_of(sched, host)->doubted.count > 0 || sched->pool->hosts.at[host].is_set_aside;
    /* A probe that fails on another doubted host proves nothing, so a new probe is started. */
    if (accused != MT_NONE && here_is_doubted && some_host_is_above_suspicion(sched)) {
        start_probe(sched, accused);
    } else if (accused != MT_NONE) {
        clear_host(sched, accused);
        return false;
    }
    struct mt_host_health *health = health_of(sched, host);
    if (health->is_known_bad) {
        revive(sched, task);
        return true;
    }
    if (run_us > QUICK_US)
        return false;
    if (health->doubted.count == 0 && health->probe == MT_NONE)
        MT_PUSH(sched->doubted_hosts, host);
    mt_set_phase(sched, task, MT_PHASE_IN_DOUBT);
    MT_PUSH(health->doubted, task);
    health->last_failure_us = sched->now_us;
    health->slowest_us = MT_MAX(health->slowest_us, run_us);
    return true;
}

/* Returns when the probe counts as a success although it has not ended: once it has run far longer
 * than any of the failures did. */
static int64_t probe_proven_at_us(const struct mt_sched *sched,
                                  const struct mt_host_health *health) {
    bool is_running = sched->tasks.at[health->probe].phase == MT_PHASE_RUNNING;
    for (size_t i = 0; is_running && i < sched->live.count; i++) {
        const struct mt_booking *booking = &sched->bookings.at[sched->live.at[i]];
        if (booking->task == health->probe)
            return booking->started_us + QUICK_US + 10 * health->slowest_us;
    }
    return sched->now_us + DOUBT_US;
}

int64_t mt_health_review(struct mt_sched *sched) {
    int64_t wake_us = MT_NEVER;
    for (size_t i = sched->doubted_hosts.count; i-- > 0;) {
        uint32_t host = sched->doubted_hosts.at[i];
        const struct mt_host_health *health = &sched->health.at[host];
        size_t streak = (size_t)(health->has_succeeded ? STREAK_OF_PROVEN_HOST : STREAK_OF_NEW_HOST)
                        << (2 * health->false_alarms);
        int64_t due_us = health->probe != MT_NONE
                             ? probe_proven_at_us(sched, health)
                             : health->last_failure_us + DOUBT_US + 2 * health->slowest_us;
        if (health->probe != MT_NONE && sched->tasks.at[health->probe].is_cancelled)
            clear_host(sched, host);
        else if (health->probe == MT_NONE && health->doubted.count >= streak)
            start_probe(sched, host);
        else if (sched->now_us >= due_us)
            (health->probe != MT_NONE ? mark_host_bad : let_failures_stand)(sched, host);
        wake_us = MT_MIN(wake_us, due_us > sched->now_us ? due_us : MT_NEVER);
    }
    return wake_us;
}

bool mt_health_end_all_doubts(struct mt_sched *sched) {
    bool any = sched->doubted_hosts.count > 0;
    while (sched->doubted_hosts.count > 0)
        clear_host(sched, MT_LAST(sched->doubted_hosts));
    return any;
}
