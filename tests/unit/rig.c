#include "rig.h"

#include "base/text.h"
#include "model/encoding.h"
#include "policies/policies.h"
#include "resume/revisions.h"

void rig_admit(struct rig *rig, uint32_t first_task) {
    uint32_t count = rig->workload->task_count;
    rig->started_us = mt_realloc(rig->started_us, count + 1, sizeof *rig->started_us);
    for (uint32_t task = first_task; task < count; task++)
        rig->started_us[task] = MT_NEVER;
    mt_sched_admit(rig->sched, rig->now_us);
    rig_check(rig);
}

struct rig *rig_open(const struct setup *setup, const mt_buf *journal) {
    struct rig *rig = mt_alloc(1, sizeof *rig);
    struct mt_error error;
    if (journal)
        mt_buf_add(&rig->old_journal, journal->at, journal->count);
    rig->history =
        mt_history_parse(mt_reader_of(rig->old_journal.at, rig->old_journal.count), &error);
    rig->workload = parse_jobs(setup->jobs, &error);
    expect(rig->history && rig->workload, "%s", error.text);
    char *rerun = (char *)setup->rerun;
    struct mt_session_request request = {
        .source = "/jobs.json",
        .wishes = {.rerun = &(mt_strings){&rerun, rerun != NULL, 1},
                   .is_restart = setup->is_restart},
        .run_dir = "run",
        .has_shared_files = setup->has_shared_files};
    rig->session = mt_session_open(rig->workload, rig->history, &request, &error);
    expect(rig->session, "%s", error.text);
    rig->pool = build_pool(setup->cluster ? setup->cluster : "1", setup->slot_policy,
                           &rig->workload->resources);
    struct mt_sched_options options = {
        .policy = mt_policy_find(setup->policy ? setup->policy : "blevel", &error),
        .dispatch = setup->dispatch,
        .backfill = !setup->no_backfill,
        .watches_hosts = setup->watches_hosts,
        .isolates_early = setup->isolates_early,
        .weighs_restarts = setup->weighs_restarts,
        .max_failures = setup->max_failures,
        .bulk_from = setup->bulk_from,
        .deadline_us = setup->deadline_s
                           ? rig->history->last_time_us + setup->deadline_s * MT_SECOND_US
                           : MT_NEVER};
    rig->sched = mt_sched_create(rig->workload, rig->pool, &options);
    rig->journal.fd = -1;
    mt_journal_put_header(&rig->journal.pending);
    mt_session_begin(rig->session, rig->sched, &rig->journal);
    mt_session_drop_history(rig->session);
    assert_int_equal(rig->journal.failure, 0);
    for (uint32_t id = 0; id < rig->pool->agents.count; id++)
        mt_put_agent(&rig->journal.pending,
                     &(struct mt_agent_record){rig->session->number, id + 1,
                                               (uint32_t)mt_agent_slots(rig->pool, id)->capacity,
                                               mt_agent_host_name(rig->pool, id), "default", 0});
    rig->now_us = rig->session->began_us;
    rig_admit(rig, 0);
    return rig;
}

struct rig *rig_resume(struct rig *rig, const struct setup *setup) {
    struct rig *next = rig_open(setup, &rig->journal.pending);
    rig_close(rig);
    return next;
}

void rig_close(struct rig *rig) {
    mt_sched_destroy(rig->sched);
    mt_pool_destroy(rig->pool);
    mt_session_destroy(rig->session);
    mt_workload_destroy(rig->workload);
    mt_history_destroy(rig->history);
    mt_buf *buffers[] = {&rig->old_journal, &rig->journal.pending, &rig->starts, &rig->ran,
                         &rig->text};
    for (size_t i = 0; i < MT_COUNT_OF(buffers); i++)
        MT_RELEASE(*buffers[i]);
    free(rig->started_us);
    free(rig);
}

void rig_check(const struct rig *rig) {
    struct mt_error error;
    expect(mt_sched_check(rig->sched, &error), "%s", error.text);
}

static void record(struct rig *rig, enum mt_record_type type, uint32_t task,
                   enum mt_outcome outcome) {
    struct mt_past past = mt_sched_task(rig->sched, task);
    const struct mt_identities *identities = rig->session->identities;
    uint32_t def = mt_workload_def_of(rig->workload, task);
    struct mt_attempt_record attempt = {.task = task,
                                        .generation = mt_task_generation(identities, def, task),
                                        .fingerprint = mt_task_fingerprint(identities, def, task),
                                        .dependency_stamp =
                                            mt_task_dependency_stamp(identities, def, task),
                                        .attempt = past.attempts,
                                        .session = rig->session->number,
                                        .output_key = task,
                                        .slots = 1,
                                        .failures = past.failures,
                                        .crashes = past.crashes,
                                        .is_suspect = past.is_suspect,
                                        .start_us = rig->started_us[task],
                                        .first_start_us = rig->started_us[task],
                                        .state = past.state,
                                        .outcome = outcome,
                                        .end_us = rig->now_us,
                                        .cpu_us = RIG_CPU_US};
    mt_put_attempt(&rig->journal.pending, type, &attempt);
}

void rig_note_start(struct rig *rig, uint32_t booking) {
    uint32_t task = mt_sched_booking(rig->sched, booking)->task;
    mt_buf *lists[] = {&rig->starts, &rig->ran};
    for (size_t i = 0; i < MT_COUNT_OF(lists); i++) {
        mt_buf_add_text(lists[i], lists[i]->count > 0 ? " " : "");
        mt_def_add_task_id(lists[i], mt_sched_def_of(rig->sched, task), task);
    }
    mt_buf_printf(&rig->starts, "@%g", (double)rig->now_us / 1e6);
    rig->started_us[task] = rig->now_us;
    record(rig, MT_RECORD_START, task, MT_OUTCOME_INTERRUPTED);
}

void rig_note_failure(struct rig *rig, uint32_t task) {
    assert_int_equal(mt_sched_task(rig->sched, task).state,
                     mt_sched_is_cancelled(rig->sched, task) ? MT_CANCELLED : MT_FAILED);
    record(rig, MT_RECORD_END, task, MT_OUTCOME_FAILED);
}

void rig_end(struct rig *rig, uint32_t booking, enum mt_outcome outcome) {
    uint32_t task = mt_sched_booking(rig->sched, booking)->task;
    mt_sched_task_ended(rig->sched, rig->now_us, booking, outcome);
    record(rig, MT_RECORD_END, task, outcome);
    if (mt_sched_booking(rig->sched, booking)->task != MT_NONE)
        rig_note_start(rig, booking);
    rig_check(rig);
}

bool rig_submit(struct rig *rig, const char *jobs, struct mt_error *error) {
    struct mt_workload *batch = parse_jobs(jobs, error);
    expect(batch, "%s", error->text);
    mt_buf tasks = {0};
    mt_workload_encode(&tasks, batch);
    uint32_t first_task = rig->workload->task_count;
    mt_revisions_attach(rig->session->revisions, &rig->journal.pending,
                        (struct mt_revision_listener){0});
    bool is_taken = mt_revisions_submit(
        rig->session->revisions, mt_reader_of(tasks.at, tasks.count), first_task,
        (struct mt_submitting){.task = MT_NONE}, rig->now_us, &(struct mt_submitted){0}, error);
    rig_admit(rig, first_task);
    mt_workload_destroy(batch);
    MT_RELEASE(tasks);
    return is_taken;
}

uint32_t rig_booking_of(const struct rig *rig, const char *id) {
    MT_EACH (booking, *mt_sched_live_bookings(rig->sched))
        if (mt_sched_booking(rig->sched, *booking)->task == task_named(rig->workload, id))
            return *booking;
    give_up(__FILE__, __LINE__, "%s is not running", id);
}

static void carry_out(struct rig *rig, const struct mt_action *action) {
    rig->actions[action->kind] += action->count;
    if (action->kind == MT_ACTION_START) {
        rig_note_start(rig, action->booking);
    } else if (action->kind == MT_ACTION_FAILED) {
        rig_note_failure(rig, action->task);
    } else if (action->kind == MT_ACTION_CANCELLED) {
        mt_put_cancelled(&rig->journal.pending, action);
    } else if (action->kind == MT_ACTION_STOP) {
        rig_end(rig, action->booking, MT_OUTCOME_CANCELLED);
    } else if (action->kind == MT_ACTION_ORPHANED) {
        rig_end(rig, action->booking, MT_OUTCOME_LOST);
    } else if (action->kind == MT_ACTION_RECALL) {
        const struct mt_booking *booking = mt_sched_booking(rig->sched, action->booking);
        while (booking->queued.count > booking->next_queued)
            assert_true(
                mt_sched_task_returned(rig->sched, action->booking, MT_LAST(booking->queued)));
    }
}

void rig_round(struct rig *rig) {
    for (bool again = true; again;) {
        again = false;
        rig->wake_us = mt_sched_round(rig->sched, rig->now_us);
        for (struct mt_action action; mt_sched_next_action(rig->sched, &action);) {
            carry_out(rig, &action);
            again |= action.kind == MT_ACTION_RECALL || action.kind == MT_ACTION_STOP ||
                     action.kind == MT_ACTION_ORPHANED;
        }
        rig_check(rig);
    }
}

static int64_t end_of(const struct rig *rig, uint32_t id) {
    const struct mt_booking *booking = mt_sched_booking(rig->sched, id);
    const struct mt_def *def = mt_sched_def_of(rig->sched, booking->task);
    int64_t run_us = def->duration_us != MT_UNKNOWN_US ? def->duration_us : def->estimate_us;
    return booking->started_us + (run_us != MT_UNKNOWN_US ? run_us : MT_SECOND_US);
}

enum mt_stop_reason rig_run_until(struct rig *rig, int64_t until_us) {
    const mt_ids *live = mt_sched_live_bookings(rig->sched);
    for (rig_round(rig); mt_sched_verdict(rig->sched) == MT_STOP_NONE; rig_round(rig)) {
        int64_t next_us = rig->wake_us;
        MT_EACH (booking, *live)
            next_us = MT_MIN(next_us, end_of(rig, *booking));
        expect(next_us != MT_NEVER, "the run hangs");
        if (next_us > until_us)
            break;
        rig->now_us = next_us;
        for (size_t i = live->count; i-- > 0;) {
            uint32_t task = mt_sched_booking(rig->sched, live->at[i])->task;
            bool fails = mt_text_starts_with(mt_sched_def_of(rig->sched, task)->id, "bad");
            if (end_of(rig, live->at[i]) <= next_us)
                rig_end(rig, live->at[i], fails ? MT_OUTCOME_FAILED : MT_OUTCOME_SUCCEEDED);
        }
    }
    return mt_sched_verdict(rig->sched);
}

enum mt_stop_reason rig_run(struct rig *rig) {
    return rig_run_until(rig, MT_NEVER);
}

void rig_stop(struct rig *rig) {
    mt_put_stop(&rig->journal.pending, &(struct mt_stop_record){MT_STOP_SIGNAL, rig->now_us, 0});
}

const char *rig_states(struct rig *rig) {
    rig->text.count = 0;
    for (uint32_t task = 0; task < rig->workload->task_count; task++)
        mt_buf_add(&rig->text, &"wr+fsc"[mt_sched_task(rig->sched, task).state], 1);
    return mt_buf_text(&rig->text);
}

const char *rig_messages(struct rig *rig) {
    rig->text.count = 0;
    MT_EACH (message, rig->session->messages)
        mt_buf_printf(&rig->text, "%s\n", *message);
    return mt_buf_text(&rig->text);
}
