/* Random workloads on random clusters, with failures, lost and joining agents, slow and repeated
 * results, and kills that cut the journal. A seed replays its run exactly.
 *
 *   test_faults [--seeds N] [--first-seed S] */
#include "rig.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_DEFS = 10, MOST_TASKS = 40 * MOST_DEFS, MOST_STEPS = 200000 };

struct message {
    uint32_t booking, task, attempt;
    enum mt_outcome outcome;
    bool is_return;
};

typedef MT_VEC(struct message) messages;

/* The agents' side of a booking. It runs ahead of what the core has heard. */
struct lane {
    messages work; /* the first is running */
    messages outbox;
    bool is_leaving, is_stopped;
    uint64_t stopped_at; /* in the count of rounds and starts */
};

struct simulation {
    uint64_t random, rounds_and_starts;
    mt_buf jobs, cluster;
    struct rig *rig;
    MT_VEC(struct lane) lanes;
    messages delivered;
    size_t success_ends_at[MOST_TASKS]; /* in the journal; 0 if none is recorded */
    size_t cancel_ends_at[MOST_TASKS];
    size_t committed_bytes;
    size_t unsubmitted_at; /* in `jobs`: the first session starts without the rest; 0: none */
    bool may_cancel;
    uint32_t faults_left, tick_us;
    bool watches_hosts;
    uint32_t bad_hosts; /* a bit for each host that fails everything */
    bool is_calm;       /* the last session: nothing fails and everything fits */
};

static int64_t seeds = 400, first_seed = 1;
static volatile int64_t *current_seed; /* shared with the parent process */

static uint32_t below(struct simulation *sim, uint64_t limit) {
    return random_below(&sim->random, limit);
}

#define PICK(sim, table) ((table)[below(sim, MT_COUNT_OF(table))])

static void invent_edges(struct simulation *sim, const uint32_t *sizes, uint32_t def) {
    static const char *const keys[] = {"after", "after_any", "after_each"};
    for (enum mt_edge_kind kind = MT_AFTER; def > 0 && kind <= MT_AFTER_EACH; kind++) {
        mt_buf_printf(&sim->jobs, ",'%s':[", keys[kind]);
        for (uint32_t count = below(sim, kind == MT_AFTER_ANY ? 2 : 3); count > 0; count--) {
            uint32_t from = below(sim, def);
            bool is_array = sizes[from] != MT_NONE;
            if (kind != MT_AFTER_EACH && is_array && sizes[from] > 0 && below(sim, 2))
                mt_buf_printf(&sim->jobs, "'t%u.%u',", from, 1 + below(sim, sizes[from]));
            else if (kind == MT_AFTER_EACH ? is_array && sizes[def] <= sizes[from] : below(sim, 2))
                mt_buf_printf(&sim->jobs, "'t%u',", from);
        }
        mt_buf_add_text(&sim->jobs, "]");
    }
}

static void invent_jobs(struct simulation *sim) {
    static const char *const shapes[] = {"",
                                         "",
                                         "",
                                         "",
                                         ",'cpus':3",
                                         ",'memory':'3G'",
                                         ",'gpus':0.4",
                                         ",'gpus':2,'cpus':2",
                                         ",'nodes':2",
                                         ",'hosts':2,'gpus':1",
                                         ",'procs':3,'cpus':2,'memory':'1G'",
                                         ",'procs':4,'gpus':0.5,'resources':{'licence':2}",
                                         ",'resources':{'licence':1,'disk':1}",
                                         ",'call':['x.so','f'],'cpus':2",
                                         ",'call':['x.so','f'],'nodes':2"};
    static const char *const terms[] = {"",
                                        ",'retries':2",
                                        ",'crash_limit':1",
                                        ",'crash_limit':3",
                                        ",'priority':1,'retries':1",
                                        ",'priority':2,'submit_at':0.002",
                                        ",'submit_at':0.3"};
    static const char *const estimates[] = {"", "", ",'estimate':'1ms'", ",'estimate':2",
                                            ",'estimate':{'h0':0.01,'h1':9}"};
    static const char *const preemptions[] = {"", "", ",'preempt':'suspend'",
                                              ",'preempt':'checkpoint'",
                                              ",'preempt':'checkpoint','restart_overhead':0.5"};
    static const uint32_t possible_sizes[] = {MT_NONE, MT_NONE, MT_NONE, 0, 3, 3, 8, 40};
    uint32_t sizes[MOST_DEFS];
    mt_buf_add_text(&sim->jobs, "[");
    for (uint32_t def = 0, count = 1 + below(sim, MOST_DEFS); def < count; def++) {
        const char *shape = PICK(sim, shapes);
        mt_buf_printf(&sim->jobs, "{'id':'t%u'%s%s", def, shape,
                      strstr(shape, "call") ? "" : PICK(sim, preemptions));
        mt_buf_add_text(&sim->jobs, PICK(sim, terms));
        mt_buf_add_text(&sim->jobs, PICK(sim, estimates));
        sizes[def] = PICK(sim, possible_sizes);
        if (sizes[def] == 0)
            mt_buf_add_text(&sim->jobs, ",'items':[]");
        else if (sizes[def] != MT_NONE)
            mt_buf_printf(&sim->jobs, ",'array':'1-%u'%s", sizes[def],
                          below(sim, 4) ? "" : ",'max_parallel':2");
        invent_edges(sim, sizes, def);
        mt_buf_add_text(&sim->jobs, "},\n");
        if (below(sim, 8) == 0)
            sim->unsubmitted_at = sim->jobs.count;
    }
    mt_buf_add_text(&sim->jobs, "]");
}

static const char *invent_cluster(struct simulation *sim) {
    static const char *const hosts[] = {"1",
                                        "4*1",
                                        "gpus=2 2 2",
                                        "gpus=1 disk=1 memory=4G 3 1",
                                        "group=b speed=2 gpus=4 disk=2 memory=8G 4",
                                        "memory=2G 2 group=b 1 2"};
    if (sim->is_calm)
        return "+licence=2 gpus=2 disk=1 4 2;gpus=2 4";
    sim->cluster.count = 0;
    mt_buf_printf(&sim->cluster, "+licence=%u ", 1 + below(sim, 3));
    for (uint32_t count = 1 + below(sim, 4); count > 0; count--)
        mt_buf_printf(&sim->cluster, "%s;", PICK(sim, hosts));
    return mt_buf_text(&sim->cluster);
}

static void forget_agents(struct simulation *sim) {
    MT_EACH (lane, sim->lanes) {
        MT_RELEASE(lane->work);
        MT_RELEASE(lane->outbox);
    }
    MT_RELEASE(sim->lanes);
    MT_RELEASE(sim->delivered);
}

static void start_session(struct simulation *sim) {
    static const char *const policies[] = {"fifo", "blevel", "heft", "cpop",
                                           "peft", "srtf",   "srsf", "learned"};
    struct setup setup = {.jobs = mt_buf_text(&sim->jobs), .cluster = invent_cluster(sim)};
    bool is_quick_to_search = sim->rig && sim->rig->workload->task_count <= 5;
    setup.policy = is_quick_to_search && below(sim, 8) == 0 ? "search" : PICK(sim, policies);
    setup.weighs_restarts = below(sim, 2);
    setup.slot_policy = below(sim, 2);
    setup.dispatch = below(sim, 3);
    setup.no_backfill = below(sim, 4) == 0;
    setup.watches_hosts = sim->watches_hosts = below(sim, 2);
    setup.isolates_early = below(sim, 2);
    sim->bad_hosts = sim->is_calm || below(sim, 2) ? 0 : below(sim, 16);
    if (!sim->is_calm) {
        setup.is_restart = below(sim, 3) > 0;
        setup.max_failures = below(sim, 8) ? 0 : 2;
        setup.deadline_s = below(sim, 6) ? 0 : 3;
    }
    forget_agents(sim);
    if (sim->rig)
        sim->unsubmitted_at = 0;
    char *first_jobs = mt_format("%.*s]", (int)sim->unsubmitted_at, setup.jobs);
    setup.jobs = sim->unsubmitted_at > 0 ? first_jobs : setup.jobs;
    sim->rig = sim->rig ? rig_resume(sim->rig, &setup) : rig_open(&setup, NULL);
    free(first_jobs);
    sim->committed_bytes = sim->rig->journal.pending.count;
    sim->faults_left = sim->is_calm ? 0 : below(sim, 8);
    sim->tick_us = below(sim, 2) ? 300 : 100000;
    for (uint32_t task = 0; task < sim->rig->workload->task_count; task++) {
        assert_int_equal(mt_sched_task(sim->rig->sched, task).state == MT_SUCCEEDED,
                         sim->success_ends_at[task] > 0);
        assert_int_equal(mt_sched_task(sim->rig->sched, task).state == MT_CANCELLED,
                         sim->cancel_ends_at[task] > 0);
        sim->success_ends_at[task] = MT_MIN(sim->success_ends_at[task], 1);
        sim->cancel_ends_at[task] = MT_MIN(sim->cancel_ends_at[task], 1);
    }
}

static void cut_journal(struct simulation *sim) {
    mt_buf *journal = &sim->rig->journal.pending;
    journal->count -= below(sim, MT_MIN(journal->count - sim->committed_bytes, 200) + 1);
    for (size_t task = 0; task < MOST_TASKS; task++) {
        if (sim->success_ends_at[task] > journal->count)
            sim->success_ends_at[task] = 0;
        if (sim->cancel_ends_at[task] > journal->count)
            sim->cancel_ends_at[task] = 0;
    }
}

/* `position` is the waiting element's; every array here is numbered from 1. */
static void expect_dependencies_met(const struct simulation *sim, const struct mt_def *def,
                                    uint32_t position) {
    const struct mt_workload *workload = sim->rig->workload;
    assert_true(def->submit_at_us <= sim->rig->now_us);
    for (uint32_t i = 0; i < def->edge_count; i++) {
        const struct mt_edge *edge = &workload->edges.at[def->first_edge + i];
        const struct mt_def *from = &workload->defs.at[edge->from];
        if (edge->kind == MT_AFTER_EACH && def->task_count == 0)
            continue;
        if (edge->kind == MT_AFTER && from->task_count == 0)
            expect_dependencies_met(sim, from, 0);
        uint32_t only = edge->kind == MT_AFTER_EACH ? from->first_task + position : edge->from_task;
        for (uint32_t task = from->first_task; task < from->first_task + from->task_count; task++)
            expect((only != MT_NONE && task != only) || sim->success_ends_at[task] > 0 ||
                       (edge->kind == MT_AFTER_ANY &&
                        mt_sched_task(sim->rig->sched, task).state > MT_SUCCEEDED),
                   "%s left before %s had ended", def->id, edge->name);
    }
}

static void send_task(struct simulation *sim, const struct mt_action *action) {
    const struct mt_def *def = mt_sched_def_of(sim->rig->sched, action->task);
    expect(!sim->success_ends_at[action->task], "task %u had succeeded", action->task);
    expect(!sim->cancel_ends_at[action->task], "task %u was cancelled", action->task);
    expect_dependencies_met(sim, def, action->task - def->first_task);
    MT_EACH (lane, sim->lanes)
        MT_EACH (other, lane->work)
            expect(other->task != action->task, "task %u is out twice", action->task);
    const struct mt_grant *grant = &mt_sched_booking(sim->rig->sched, action->booking)->grant;
    MT_EACH (member, grant->members)
        assert_true(sim->rig->pool->agents.at[member->agent].is_usable);
    uint32_t attempt =
        mt_sched_task(sim->rig->sched, action->task).attempts + (action->kind == MT_ACTION_QUEUE);
    MT_PUSH(sim->lanes.at[action->booking].work,
            (struct message){.booking = action->booking, .task = action->task, .attempt = attempt});
}

static void preempt(struct simulation *sim, struct lane *lane, const struct mt_action *action) {
    bool checkpoints = action->kind == MT_ACTION_CHECKPOINT;
    assert_int_equal(mt_sched_def_of(sim->rig->sched, action->task)->terms->preempt,
                     checkpoints ? MT_PREEMPT_CHECKPOINT : MT_PREEMPT_SUSPEND);
    expect(lane->work.count + lane->outbox.count == 1, "tasks wait behind preempted task %u",
           action->task);
    assert_false(lane->is_leaving);
    assert_int_equal(lane->is_stopped, action->kind == MT_ACTION_RESUME);
    expect(!lane->is_stopped || lane->stopped_at < sim->rounds_and_starts,
           "task %u was suspended for nothing", action->task);
    lane->stopped_at = sim->rounds_and_starts;
    lane->is_leaving = checkpoints;
    lane->is_stopped = action->kind == MT_ACTION_SUSPEND;
}

static void carry_out(struct simulation *sim, const struct mt_action *action) {
    if (action->kind == MT_ACTION_FAILED)
        rig_note_failure(sim->rig, action->task);
    if (action->kind == MT_ACTION_CANCELLED) {
        mt_put_cancelled(&sim->rig->journal.pending, action);
        for (uint32_t task = action->task; task < action->task + action->count; task++)
            sim->cancel_ends_at[task] = sim->rig->journal.pending.count;
    }
    if (action->kind == MT_ACTION_SKIPPED || action->kind == MT_ACTION_FAILED ||
        action->kind == MT_ACTION_CANCELLED || action->kind == MT_ACTION_STOP ||
        action->kind == MT_ACTION_HOST_SET_ASIDE)
        return;
    while (sim->lanes.count <= action->booking)
        MT_PUSH(sim->lanes, (struct lane){0});
    struct lane *lane = &sim->lanes.at[action->booking];
    if (action->kind == MT_ACTION_START || action->kind == MT_ACTION_QUEUE)
        send_task(sim, action);
    if (action->kind == MT_ACTION_START) {
        lane->is_leaving = lane->is_stopped = false;
        sim->rounds_and_starts++;
        rig_note_start(sim->rig, action->booking);
    }
    if (action->kind == MT_ACTION_CHECKPOINT || action->kind == MT_ACTION_SUSPEND ||
        action->kind == MT_ACTION_RESUME)
        preempt(sim, lane, action);
    while (action->kind == MT_ACTION_RECALL && lane->work.count > 1) {
        struct message returned = lane->work.at[--lane->work.count];
        returned.is_return = true;
        MT_PUSH(lane->outbox, returned);
    }
    if (action->kind == MT_ACTION_ORPHANED) {
        uint32_t attempt = mt_sched_task(sim->rig->sched, action->task).attempts;
        lane->work.count = lane->outbox.count = 0;
        MT_PUSH(lane->outbox,
                (struct message){action->booking, action->task, attempt, MT_OUTCOME_LOST, false});
    }
}

static void take_actions(struct simulation *sim) {
    for (struct mt_action action; mt_sched_next_action(sim->rig->sched, &action);)
        carry_out(sim, &action);
    rig_check(sim->rig);
    uint32_t suspects = 0;
    MT_EACH (booking, *mt_sched_live_bookings(sim->rig->sched))
        suspects +=
            mt_sched_task(sim->rig->sched, mt_sched_booking(sim->rig->sched, *booking)->task)
                .is_suspect;
    expect(suspects <= 1, "%u suspects run together", suspects);
}

static struct message take_first(messages *list) {
    struct message first = list->at[0];
    memmove(list->at, list->at + 1, --list->count * sizeof first);
    return first;
}

static void deliver(struct simulation *sim, struct message message) {
    struct rig *rig = sim->rig;
    if (message.is_return) {
        assert_true(mt_sched_task_returned(rig->sched, message.booking, message.task));
        rig_check(rig);
        return;
    }
    assert_true(mt_sched_is_running(rig->sched, message.booking, message.task, message.attempt));
    size_t offset = rig->journal.pending.count;
    rig_end(rig, message.booking, message.outcome);
    enum mt_record_type type;
    struct mt_reader body;
    offset += mt_record_parse(
        mt_reader_of(rig->journal.pending.at + offset, rig->journal.pending.count - offset), &type,
        &body);
    if (message.outcome == MT_OUTCOME_SUCCEEDED && !sim->cancel_ends_at[message.task])
        sim->success_ends_at[message.task] = offset;
    MT_PUSH(sim->delivered, message);
}

static void advance_a_lane(struct simulation *sim) {
    static const enum mt_outcome mishaps[] = {MT_OUTCOME_FAILED, MT_OUTCOME_FAILED,
                                              MT_OUTCOME_INTERRUPTED, MT_OUTCOME_PREEMPTED};
    const mt_ids *live = mt_sched_live_bookings(sim->rig->sched);
    struct lane *lane = &sim->lanes.at[live->at[below(sim, live->count)]];
    expect(lane->work.count + lane->outbox.count > 0, "the core waits for an idle agent");
    if (lane->is_stopped && lane->outbox.count == 0)
        return;
    if (lane->work.count > 0 && (lane->outbox.count == 0 || below(sim, 2))) {
        struct message result = take_first(&lane->work);
        result.outcome = sim->is_calm || below(sim, 16) ? MT_OUTCOME_SUCCEEDED : PICK(sim, mishaps);
        if (lane->is_leaving && below(sim, 8))
            result.outcome = MT_OUTCOME_PREEMPTED;
        uint32_t agent =
            mt_sched_booking(sim->rig->sched, result.booking)->grant.members.at[0].agent;
        if (sim->bad_hosts >> sim->rig->pool->agents.at[agent].host & 1)
            result.outcome = MT_OUTCOME_FAILED;
        MT_PUSH(lane->outbox, result);
    }
    if (below(sim, 3))
        deliver(sim, take_first(&lane->outbox));
}

static void steer(struct simulation *sim) {
    const struct mt_workload *workload = sim->rig->workload;
    struct mt_error error;
    if (sim->unsubmitted_at > 0) {
        char *rest = mt_format("[%s", mt_buf_text(&sim->jobs) + sim->unsubmitted_at);
        expect(rig_submit(sim->rig, rest, &error), "%s", error.text);
        sim->unsubmitted_at = 0;
        free(rest);
    } else if (sim->may_cancel) {
        uint32_t id = below(sim, workload->defs.count), count = workload->defs.at[id].task_count,
                 first = below(sim, count + 1);
        mt_sched_cancel(sim->rig->sched,
                        &(struct mt_span){id, workload->defs.at[id].first_task + first,
                                          below(sim, count - first + 1)},
                        1);
    }
    take_actions(sim);
}

/* Returns false for a kill of the whole job. */
static bool strike(struct simulation *sim) {
    struct mt_pool *pool = sim->rig->pool;
    uint32_t kind = below(sim, 12), host = below(sim, pool->hosts.count);
    if (kind < 5)
        mt_sched_agent_lost(sim->rig->sched, below(sim, pool->agents.count));
    else if (kind < 8)
        mt_pool_add_agent(pool, &(struct mt_agent_spec){host, "default", 1 + below(sim, 4), 1});
    else if (kind == 8 && !sim->watches_hosts)
        mt_pool_set_host_aside(pool, host, !pool->hosts.at[host].is_set_aside);
    else if (kind == 9)
        mt_sched_stop(sim->rig->sched, MT_STOP_SIGNAL);
    take_actions(sim);
    return kind < 10;
}

static void expect_true_verdict(const struct simulation *sim, enum mt_stop_reason verdict) {
    const struct rig *rig = sim->rig;
    bool any_misfit = false;
    expect(!mt_sched_has_doubts(rig->sched), "the run ends with failures in doubt");
    for (uint32_t task = 0; task < rig->workload->task_count; task++) {
        struct mt_past past = mt_sched_task(rig->sched, task);
        const struct mt_def *def = mt_sched_def_of(rig->sched, task);
        assert_int_equal(past.state == MT_SUCCEEDED, sim->success_ends_at[task] > 0);
        assert_true(verdict != MT_STOP_DONE || mt_state_is_final(past.state));
        assert_int_equal(past.state == MT_CANCELLED, sim->cancel_ends_at[task] > 0);
        assert_true(!sim->is_calm || past.state == MT_SUCCEEDED ||
                    (sim->may_cancel && past.state >= MT_SKIPPED));
        assert_true(past.state != MT_FAILED || past.failures > def->terms->retries ||
                    past.crashes >= def->terms->crash_limit);
        any_misfit |= past.state == MT_WAITING &&
                      !mt_pool_fits(rig->pool, mt_def_shape(rig->workload, def), MT_WHEN_EMPTY);
    }
    expect(verdict != MT_STOP_UNPLACEABLE || any_misfit, "called unplaceable, but all fits");
}

static void run_session(struct simulation *sim) {
    struct rig *rig = sim->rig;
    const mt_ids *live = mt_sched_live_bookings(rig->sched);
    for (int step = 0; step < MOST_STEPS; step++) {
        sim->rounds_and_starts++;
        int64_t wake_us = mt_sched_round(rig->sched, rig->now_us);
        take_actions(sim);
        if (mt_sched_verdict(rig->sched) != MT_STOP_NONE) {
            expect_true_verdict(sim, mt_sched_verdict(rig->sched));
            return;
        }
        expect(wake_us > rig->now_us && (live->count > 0 || wake_us != MT_NEVER),
               "the run spins or hangs");
        rig->now_us = live->count > 0 ? rig->now_us + below(sim, sim->tick_us) : wake_us;
        for (uint32_t events = 1 + below(sim, 3); events > 0 && live->count > 0; events--)
            advance_a_lane(sim);
        if (sim->delivered.count > 0) {
            struct message late = sim->delivered.at[below(sim, sim->delivered.count)];
            assert_false(mt_sched_is_running(rig->sched, late.booking, late.task, late.attempt));
        }
        if (below(sim, 6) == 0)
            steer(sim);
        if (sim->faults_left > 0 && below(sim, 5) == 0 && (sim->faults_left--, !strike(sim))) {
            cut_journal(sim);
            return;
        }
    }
    give_up(__FILE__, __LINE__, "the run does not end");
}

TEST(every_seed_ends_complete) {
    for (int64_t seed = first_seed; seed < first_seed + seeds; seed++) {
        *current_seed = seed;
        struct simulation sim = {.random = (uint64_t)seed, .may_cancel = seed % 3 == 0};
        invent_jobs(&sim);
        for (uint32_t sessions = 2 + below(&sim, 5); sessions > 0; sessions--) {
            sim.is_calm = sessions == 1;
            start_session(&sim);
            run_session(&sim);
        }
        forget_agents(&sim);
        rig_close(sim.rig);
        MT_RELEASE(sim.jobs);
        MT_RELEASE(sim.cluster);
    }
}

/* Runs the seeds in a child, so that the failing one is named however it dies. */
int main(int argc, char **argv) {
    struct mt_error error = {"usage: test_faults [--seeds N] [--first-seed S]"};
    for (int i = 1; i < argc; i += 2) {
        int64_t *value = strcmp(argv[i], "--seeds") == 0        ? &seeds
                         : strcmp(argv[i], "--first-seed") == 0 ? &first_seed
                                                                : NULL;
        if (!value || i + 1 == argc ||
            !mt_parse_integer(argv[i + 1], 1, INT64_C(1) << 52, value, &error)) {
            fprintf(stderr, "%s\n", error.text);
            return 2;
        }
    }
    current_seed =
        mmap(NULL, sizeof *current_seed, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = current_seed == MAP_FAILED ? -1 : fork();
    if (child == 0) {
        const struct CMUnitTest tests[] = {cmocka_unit_test(every_seed_ends_complete)};
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        return cmocka_run_group_tests(tests, NULL, NULL);
    }
    int status = 1;
    if (child > 0 && waitpid(child, &status, 0) == child && status != 0)
        fprintf(stderr, "To replay: %s --seeds 1 --first-seed %" PRId64 "\n", argv[0],
                *current_seed);
    return status != 0;
}
