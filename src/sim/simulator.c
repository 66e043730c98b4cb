#include "sim/simulator.h"

#include "base/random.h"
#include "journal/definitions.h"
#include "journal/events.h"
#include "journal/unstarted.h"
#include "model/join.h"
#include "policies/policies.h"

#include <math.h>

enum { EVENTS_PER_PROGRESS = 1 << 14 };

/* What really happens on a booking; the core knows only estimates. */
struct attempt {
    int64_t start_us;        /* when its inputs have arrived */
    int64_t working_from_us; /* when the stall, its restart overhead, is over too */
    int64_t stall_us;
    int64_t limit_from_us; /* when its time limit began, moved later by each suspension */
    double time_per_work;
    bool is_cut_off; /* by its time limit */
};

struct outcome {
    int64_t work_left_us, end_us;
    uint32_t host;
    bool has_ended;
};

struct simulation {
    const struct mt_identities *identities;
    const struct mt_workload *workload;
    const struct mt_sched_options *scheduling;
    const struct mt_sim_options *options;
    struct mt_pool *pool;
    struct mt_sched *sched;
    struct mt_new_journal journal;
    int64_t now_us, typical_us;
    MT_VEC(struct attempt) attempts; /* by booking */
    struct outcome *tasks;
    struct outcome *defs;          /* the last end, and the host if all elements ran on one */
    MT_VEC(struct outcome) groups; /* the same for the sources in a group of a join */
    struct mt_map group_places;    /* by edge and group */
    struct mt_heap ends;
    mt_ids end_places;
    mt_buf sites;
    struct mt_preemption_record preemption;
    uint32_t finished;
};

static int64_t later_by(int64_t time_us, double span_us) {
    return MT_MIN(time_us + llround(fmin(span_us, MT_FARTHEST_US)), MT_FARTHEST_US);
}

static int64_t true_work_us(const struct simulation *sim, uint32_t task) {
    double swing = mt_random_between(&(struct mt_random){sim->scheduling->seed, task}, -1, 1);
    return later_by(
        0, (double)mt_true_work_us(mt_sched_def_of(sim->sched, task), task, sim->typical_us) *
               (1 + sim->options->noise * swing));
}

static uint32_t host_of(const struct simulation *sim, const struct mt_booking *booking) {
    return sim->pool->agents.at[booking->grant.members.at[0].agent].host;
}

/* A group is looked through once, when its sources have all ended. */
static const struct outcome *outcome_of_group(struct simulation *sim, uint32_t index,
                                              uint32_t task) {
    const struct mt_edge *edge = &sim->workload->edges.at[index];
    uint64_t key = (uint64_t)index << 32 |
                   edge->join->to.group_of[task - sim->workload->defs.at[edge->to].first_task];
    if (mt_map_get(&sim->group_places, key) == MT_NONE) {
        struct mt_partners partners = mt_edge_awaited(sim->workload, edge, task);
        struct outcome all = {0};
        for (uint32_t i = 0; i < partners.count; i++) {
            const struct outcome *one = &sim->tasks[mt_partner_at(partners, i)];
            all.host = i == 0 || all.host == one->host ? one->host : MT_NONE;
            all.end_us = MT_MAX(all.end_us, one->end_us);
        }
        mt_map_put(&sim->group_places, key, (uint32_t)sim->groups.count);
        MT_PUSH(sim->groups, all);
    }
    return &sim->groups.at[mt_map_get(&sim->group_places, key)];
}

/* Transfers begin when the parent ends, overlap computation and do not contend. */
static int64_t inputs_arrive_us(struct simulation *sim, const struct mt_def *def, uint32_t task,
                                uint32_t host) {
    int64_t arrival_us = sim->now_us;
    for (uint32_t index = def->first_edge; index < def->first_edge + def->edge_count; index++) {
        const struct mt_edge *edge = &sim->workload->edges.at[index];
        if (edge->bytes == 0)
            continue;
        uint32_t parent = edge->kind == MT_AFTER_EACH && !edge->join
                              ? mt_def_partner(def, task, &sim->workload->defs.at[edge->from])
                              : edge->from_task;
        const struct outcome *source = edge->join          ? outcome_of_group(sim, index, task)
                                       : parent == MT_NONE ? &sim->defs[edge->from]
                                                           : &sim->tasks[parent];
        if (source->host != host)
            arrival_us = MT_MAX(
                arrival_us,
                later_by(source->end_us,
                         (double)mt_transfer_us(edge->bytes, sim->scheduling->bytes_per_us)));
    }
    return arrival_us;
}

static void schedule_end(struct simulation *sim, uint32_t id) {
    const struct mt_booking *booking = mt_sched_booking(sim->sched, id);
    struct attempt *attempt = &sim->attempts.at[id];
    int64_t limit_us = mt_sched_request(sim->sched, booking->task).time_limit_us;
    int64_t end_us =
        later_by(attempt->working_from_us,
                 (double)sim->tasks[booking->task].work_left_us * attempt->time_per_work);
    attempt->is_cut_off = limit_us > 0 && end_us > attempt->limit_from_us + limit_us;
    mt_heap_set(
        &sim->ends, &sim->end_places,
        (struct mt_heap_entry){.key = {attempt->is_cut_off
                                           ? MT_MAX(attempt->limit_from_us + limit_us, sim->now_us)
                                           : end_us,
                                       booking->task, 0},
                               .id = id});
}

static void begin_working(struct simulation *sim, uint32_t id, int64_t from_us) {
    const struct mt_booking *booking = mt_sched_booking(sim->sched, id);
    struct attempt *attempt = &sim->attempts.at[id];
    attempt->stall_us = sim->options->overhead == MT_OVERHEAD_ON_RESTART
                            ? mt_sched_def_of(sim->sched, booking->task)->terms->restart_overhead_us
                            : 0;
    attempt->working_from_us = later_by(from_us, (double)attempt->stall_us);
    mt_sched_set_work(sim->sched, id, booking->work_us, attempt->working_from_us);
    schedule_end(sim, id);
}

static void start(struct simulation *sim, uint32_t id) {
    const struct mt_booking *booking = mt_sched_booking(sim->sched, id);
    const struct mt_def *def = mt_sched_def_of(sim->sched, booking->task);
    int64_t start_us = inputs_arrive_us(sim, def, booking->task, host_of(sim, booking));
    while (sim->attempts.count <= id)
        MT_PUSH(sim->attempts, (struct attempt){0});
    sim->attempts.at[id] =
        (struct attempt){.start_us = start_us,
                         .limit_from_us = start_us,
                         .time_per_work = mt_time_per_work(sim->pool, def, &booking->grant)};
    if (sim->tasks[booking->task].work_left_us == MT_UNKNOWN_US)
        sim->tasks[booking->task].work_left_us = true_work_us(sim, booking->task);
    begin_working(sim, id, start_us);
}

static void credit(struct simulation *sim, uint32_t id, int64_t worked_us) {
    int64_t *left_us = &sim->tasks[mt_sched_booking(sim->sched, id)->task].work_left_us;
    double time_per_work = sim->attempts.at[id].time_per_work;
    *left_us -= time_per_work > 0 ? MT_MIN(later_by(0, (double)worked_us / time_per_work), *left_us)
                                  : *left_us;
}

/* Credits the work done so far. Only the part of a stall that has passed is overhead. */
static void stop_working(struct simulation *sim, uint32_t id) {
    const struct attempt *attempt = &sim->attempts.at[id];
    int64_t worked_us = sim->now_us - attempt->working_from_us;
    sim->preemption.overhead_us = later_by(
        sim->preemption.overhead_us, (double)MT_MAX(attempt->stall_us + MT_MIN(worked_us, 0), 0));
    credit(sim, id, MT_MAX(worked_us, 0));
    mt_heap_remove(&sim->ends, &sim->end_places, id);
}

static void note_result(struct simulation *sim, uint32_t task, uint32_t host) {
    struct outcome *def = &sim->defs[mt_sched_def_of(sim->sched, task) - sim->workload->defs.at];
    sim->tasks[task].end_us = sim->now_us;
    sim->tasks[task].host = host;
    def->host = !def->has_ended || def->host == host ? host : MT_NONE;
    def->has_ended = true;
    def->end_us = sim->now_us;
}

static void end_attempt(struct simulation *sim, uint32_t id, enum mt_outcome outcome,
                        const char *reason) {
    const struct mt_booking *booking = mt_sched_booking(sim->sched, id);
    struct mt_attempt_record record = mt_attempt_on(sim->identities, sim->sched, id, 1);
    if (!booking->is_suspended)
        stop_working(sim, id);
    if (outcome == MT_OUTCOME_FAILED)
        sim->tasks[record.task].work_left_us = MT_UNKNOWN_US;
    if (outcome == MT_OUTCOME_SUCCEEDED || outcome == MT_OUTCOME_FAILED)
        note_result(sim, record.task, host_of(sim, booking));
    sim->sites.count = 0;
    MT_EACH (claim, booking->grant.claims)
        if (sim->pool->counters.at[claim->counter].kind == MT_COUNTER_SLOTS)
            mt_put_site(&sim->sites,
                        (struct mt_site){.rank = sim->pool->counters.at[claim->counter].owner + 1});
    record.sites = mt_reader_of(sim->sites.at, sim->sites.count);
    record.start_us = MT_MIN(sim->attempts.at[id].start_us, sim->now_us);
    record.end_us = sim->now_us;
    record.outcome = outcome;
    /* A simulated task fails only by running out of time. */
    record.cause = mt_cause_of(outcome, MT_CAUSE_TIME_LIMIT, -1, 0);
    record.exit_code = outcome == MT_OUTCOME_SUCCEEDED ? 0 : -1;
    record.cpu_us = record.max_rss_bytes = -1;
    record.reason = reason;
    struct mt_unsettled attempt = mt_sched_vacate(sim->sched, sim->now_us, id, outcome);
    char *longer_reason = mt_attempt_raise_limit(sim->sched, &attempt, &record);
    mt_sched_settle(sim->sched, attempt, outcome);
    mt_attempt_add_standing(sim->sched, &record);
    mt_put_attempt(&sim->journal.pending, MT_RECORD_END, &record);
    sim->finished += mt_state_is_final(record.state);
    free(longer_reason);
}

/* Returns whether a task gave up its booking, which calls for another round. */
static bool carry_out_actions(struct simulation *sim) {
    bool any_left = false;
    for (struct mt_action action; mt_sched_next_action(sim->sched, &action);) {
        if (action.kind == MT_ACTION_SUSPEND || action.kind == MT_ACTION_RESUME)
            mt_put_pause(
                &sim->journal.pending,
                (struct mt_pause_record){mt_sched_booking(sim->sched, action.booking)->task,
                                         sim->now_us, action.kind == MT_ACTION_SUSPEND});
        if (action.kind == MT_ACTION_START) {
            start(sim, action.booking);
        } else if (action.kind == MT_ACTION_CHECKPOINT) {
            end_attempt(sim, action.booking, MT_OUTCOME_PREEMPTED, "preempted");
            any_left = true;
        } else if (action.kind == MT_ACTION_SUSPEND) {
            stop_working(sim, action.booking);
            sim->attempts.at[action.booking].limit_from_us -= sim->now_us;
            sim->preemption.suspensions++;
        } else if (action.kind == MT_ACTION_RESUME) {
            sim->attempts.at[action.booking].limit_from_us += sim->now_us;
            begin_working(sim, action.booking,
                          MT_MAX(sim->now_us, sim->attempts.at[action.booking].start_us));
        } else if (action.kind == MT_ACTION_SKIPPED) {
            mt_put_skipped(&sim->journal.pending, sim->sched, &action);
        }
    }
    return any_left;
}

/* As in Muri's simulator, every running task pays its restart overhead at every decision, whether
 * it is preempted or not. */
static void charge_everyone(struct simulation *sim) {
    MT_EACH (id, *mt_sched_live_bookings(sim->sched)) {
        const struct mt_booking *booking = mt_sched_booking(sim->sched, *id);
        struct attempt *attempt = &sim->attempts.at[*id];
        int64_t elapsed_us = sim->now_us - attempt->working_from_us;
        if (booking->is_suspended || elapsed_us <= 0)
            continue;
        int64_t lost_us = MT_MIN(
            elapsed_us, mt_sched_def_of(sim->sched, booking->task)->terms->restart_overhead_us);
        sim->preemption.overhead_us = later_by(sim->preemption.overhead_us, (double)lost_us);
        credit(sim, *id, elapsed_us - lost_us);
        attempt->working_from_us = sim->now_us;
        mt_sched_set_work(sim->sched, *id, booking->work_us, booking->working_from_us + lost_us);
        schedule_end(sim, *id);
    }
}

/* Returns when to decide next, unless a task ends before. */
static int64_t decide(struct simulation *sim) {
    if (sim->options->overhead == MT_OVERHEAD_EVERY_EVENT)
        charge_everyone(sim);
    int64_t wake_us, interval_us = sim->options->interval_us;
    do
        wake_us = mt_sched_round(sim->sched, sim->now_us);
    while (carry_out_actions(sim));
    if (interval_us > 0 && sim->ends.count > 0)
        return sim->now_us + interval_us;
    return interval_us > 0 && wake_us != MT_NEVER
               ? (wake_us + interval_us - 1) / interval_us * interval_us
               : wake_us;
}

static enum mt_stop_reason run_to_end(struct simulation *sim) {
    for (uint64_t events = 1;; events++) {
        int64_t decision_us = decide(sim);
        if (mt_sched_verdict(sim->sched) != MT_STOP_NONE)
            return mt_sched_verdict(sim->sched);
        if (sim->options->interval_us == 0 && sim->ends.count > 0)
            decision_us = MT_MIN(decision_us, sim->ends.at[0].key.first);
        while (sim->ends.count > 0 &&
               sim->ends.at[0].key.first <= MT_MIN(decision_us, sim->scheduling->deadline_us)) {
            uint32_t id = sim->ends.at[0].id;
            bool is_cut_off = sim->attempts.at[id].is_cut_off;
            sim->now_us = sim->ends.at[0].key.first;
            end_attempt(sim, id, is_cut_off ? MT_OUTCOME_FAILED : MT_OUTCOME_SUCCEEDED,
                        is_cut_off ? "exceeded its time limit" : NULL);
        }
        if (decision_us > sim->scheduling->deadline_us)
            break;
        MT_ASSERT(decision_us != MT_NEVER);
        sim->now_us = decision_us;
        if (events % EVENTS_PER_PROGRESS == 0 && sim->options->on_progress)
            sim->options->on_progress(sim->finished, sim->workload->task_count);
    }
    sim->now_us = sim->scheduling->deadline_us;
    for (const mt_ids *live = mt_sched_live_bookings(sim->sched); live->count > 0;)
        end_attempt(sim, live->at[0], MT_OUTCOME_INTERRUPTED, "interrupted: the allocation ends");
    carry_out_actions(sim);
    return mt_sched_counts(sim->sched)[MT_WAITING] > 0 ? MT_STOP_WALLTIME : MT_STOP_DONE;
}

static void begin_journal(struct simulation *sim) {
    mt_journal_put_header(&sim->journal.pending);
    mt_put_run(&sim->journal.pending,
               &(struct mt_run_record){.session = 1,
                                       .task_count = sim->workload->task_count,
                                       .def_count = (uint32_t)sim->workload->defs.count,
                                       .source = sim->workload->source,
                                       .name = sim->workload->name,
                                       .is_simulated = true});
    mt_put_definitions(&sim->journal, sim->identities, 0);
    const struct mt_pool *pool = sim->pool;
    for (uint32_t agent = 0; agent < pool->agents.count; agent++)
        mt_put_agent(
            &sim->journal.pending,
            &(struct mt_agent_record){
                1, agent + 1, (uint32_t)mt_agent_slots(pool, agent)->capacity,
                mt_agent_host_name(pool, agent),
                pool->group_names.names.at[pool->cells.at[pool->agents.at[agent].cell].group], 0});
}

mt_buf mt_simulate(const struct mt_identities *identities, struct mt_pool *pool,
                   const struct mt_sched_options *scheduling,
                   const struct mt_sim_options *options) {
    const struct mt_workload *workload = identities->workload;
    struct simulation sim = {.identities = identities,
                             .workload = workload,
                             .scheduling = scheduling,
                             .options = options,
                             .pool = pool,
                             .sched = mt_sched_create(workload, pool, scheduling),
                             .journal.fd = -1,
                             .typical_us = mt_typical_estimate_us(workload),
                             .tasks = mt_alloc(workload->task_count, sizeof *sim.tasks),
                             .defs = mt_alloc(workload->defs.count, sizeof *sim.defs)};
    for (uint32_t task = 0; task < workload->task_count; task++)
        sim.tasks[task].work_left_us = MT_UNKNOWN_US;
    begin_journal(&sim);
    mt_sched_admit(sim.sched, 0);
    enum mt_stop_reason reason = run_to_end(&sim);
    mt_strings left_waiting =
        mt_put_waiting_reasons(&sim.journal.pending, workload, pool, sim.sched);
    mt_put_preemption(&sim.journal.pending, &sim.preemption);
    mt_put_stop(&sim.journal.pending, &(struct mt_stop_record){reason, sim.now_us, sim.finished});
    mt_strings_release(&left_waiting);
    mt_sched_destroy(sim.sched);
    MT_RELEASE(sim.attempts);
    MT_RELEASE(sim.ends);
    MT_RELEASE(sim.end_places);
    MT_RELEASE(sim.sites);
    free(sim.tasks);
    free(sim.defs);
    MT_RELEASE(sim.groups);
    mt_map_release(&sim.group_places);
    return sim.journal.pending;
}
