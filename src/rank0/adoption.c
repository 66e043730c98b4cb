#include "rank0/adoption.h"

#include "rank0/warrants.h"

struct pending {
    const struct mt_job *job;
    size_t offset; /* in `offers` */
    int64_t received_us;
};

enum verdict { ADOPTED, REFUSED, UNDECIDED };

struct mt_adoption {
    const struct mt_run_context *run;
    const struct mt_roster *roster;
    struct mt_dispatcher *dispatch;
    mt_buf offers;
    MT_VEC(struct pending) pending;
    MT_VEC(struct mt_ticket) replaying; /* adopted attempts that are over */
    /* Is made only if a task's number has changed, and covers the tasks below `indexed`. */
    struct mt_map task_by_fingerprint;
    uint32_t indexed;
};

struct mt_adoption *mt_adoption_create(const struct mt_run_context *run,
                                       const struct mt_roster *roster,
                                       struct mt_dispatcher *dispatch) {
    struct mt_adoption *adoption = mt_alloc(1, sizeof *adoption);
    *adoption = (struct mt_adoption){.run = run, .roster = roster, .dispatch = dispatch};
    return adoption;
}

void mt_adoption_destroy(struct mt_adoption *adoption) {
    MT_RELEASE(adoption->offers);
    MT_RELEASE(adoption->pending);
    MT_RELEASE(adoption->replaying);
    mt_map_release(&adoption->task_by_fingerprint);
    free(adoption);
}

void mt_adoption_offer(struct mt_adoption *adoption, const struct mt_job *job,
                       struct mt_reader offer) {
    MT_PUSH(adoption->pending,
            (struct pending){job, adoption->offers.count, mt_run_time_us(adoption->run)});
    mt_buf_add(&adoption->offers, offer.at, offer.left);
}

static uint32_t def_of(const struct mt_run_context *run, uint32_t task) {
    return (uint32_t)(mt_sched_def_of(run->sched, task) - run->workload->defs.at);
}

static uint64_t fingerprint_of(const struct mt_run_context *run, uint32_t task) {
    return mt_task_fingerprint(run->session->identities, def_of(run, task), task);
}

static uint32_t find_task(struct mt_adoption *adoption, const struct mt_warrant *warrant) {
    const struct mt_run_context *run = adoption->run;
    if (warrant->task < run->workload->task_count &&
        !mt_sched_is_hidden(run->sched, warrant->task) &&
        fingerprint_of(run, warrant->task) == warrant->fingerprint)
        return warrant->task;
    for (; adoption->indexed < run->workload->task_count; adoption->indexed++)
        if (!mt_state_is_final(mt_sched_task(run->sched, adoption->indexed).state))
            mt_map_put(&adoption->task_by_fingerprint, fingerprint_of(run, adoption->indexed),
                       adoption->indexed);
    return mt_map_get(&adoption->task_by_fingerprint, warrant->fingerprint);
}

/* An edit of the job file can change what a task asks for, and leave its fingerprint as it was. */
static bool suits_shape(const struct mt_run_context *run, uint32_t task,
                        const struct mt_grant *grant) {
    struct mt_shape shape = mt_sched_request(run->sched, task).shape;
    uint64_t units = 0, gpus = 0;
    MT_EACH (member, grant->members)
        units += member->units;
    MT_EACH (claim, grant->claims)
        gpus += run->pool->counters.at[claim->counter].kind == MT_COUNTER_GPU;
    return units == shape.width &&
           gpus == units * ((shape.gpu_milli + MT_GPU_MILLI - 1) / MT_GPU_MILLI);
}

static enum verdict judge(struct mt_adoption *adoption, const struct mt_offer *offer,
                          const struct mt_warrant *warrant, uint32_t task) {
    const struct mt_run_context *run = adoption->run;
    if (task == MT_NONE)
        return UNDECIDED;
    struct mt_past past = mt_sched_task(run->sched, task);
    bool is_unended = mt_map_get(&run->session->unended, task) == offer->attempt;
    if (mt_state_is_final(past.state) || offer->attempt + is_unended <= past.attempts ||
        mt_task_dependency_stamp(run->session->identities, def_of(run, task), task) !=
            warrant->dependency_stamp ||
        !suits_shape(run, task, &warrant->grant))
        return REFUSED;
    return mt_sched_can_adopt(run->sched, task) ? ADOPTED : UNDECIDED;
}

/* Returns whether it is decided. */
static bool decide(struct mt_adoption *adoption, const struct pending *pending, bool is_last_call) {
    const struct mt_run_context *run = adoption->run;
    if (pending->job->stage != MT_JOB_WORKING)
        return pending->job->stage == MT_JOB_GONE;
    struct mt_reader in = mt_reader_of(adoption->offers.at + pending->offset,
                                       adoption->offers.count - pending->offset);
    struct mt_offer offer = mt_get_offer(&in);
    struct mt_warrant warrant;
    struct mt_ticket ticket = {MT_NONE, MT_NONE, offer.attempt};
    enum verdict verdict = REFUSED;
    if (mt_warrant_read(run, adoption->roster, offer.warrant, &warrant)) {
        ticket.task = find_task(adoption, &warrant);
        verdict = judge(adoption, &offer, &warrant, ticket.task);
    }
    if (verdict == ADOPTED) {
        mt_map_remove(&run->session->unended, ticket.task);
        mt_map_put(&run->hub->adopted_keys, (uint64_t)ticket.task << 32 | offer.attempt, offer.key);
        ticket.booking =
            mt_sched_adopt(run->sched, mt_run_time_us(run),
                           &(struct mt_adopted){ticket.task, offer.attempt, &warrant.grant,
                                                MT_MAX(pending->received_us - offer.age_us, 0)});
        mt_dispatch_adopt(adoption->dispatch, ticket.booking, &warrant.cores);
        if (offer.is_over)
            MT_PUSH(adoption->replaying, ticket);
    }
    mt_warrant_release(&warrant);
    if (verdict == UNDECIDED && !is_last_call)
        return false;
    mt_buf *out = mt_to_job(run->hub, pending->job, MT_JOB_VERDICT);
    mt_put_uint(out, offer.number);
    mt_put_ticket(out, ticket);
    return true;
}

/* Returns whether any offer was decided. */
static bool decide_all(struct mt_adoption *adoption, bool is_last_call) {
    size_t left = 0, count = adoption->pending.count;
    MT_EACH (pending, adoption->pending)
        if (!decide(adoption, pending, is_last_call))
            adoption->pending.at[left++] = *pending;
    adoption->pending.count = left;
    return left < count;
}

static bool has_ends_under_way(const struct mt_adoption *adoption) {
    const struct mt_sched *sched = adoption->run->sched;
    MT_EACH (ticket, adoption->replaying)
        if (mt_sched_is_running(sched, ticket->booking, ticket->task, ticket->attempt))
            return true;
    return mt_sched_counts(sched)[MT_RUNNING] > mt_sched_live_bookings(sched)->count;
}

void mt_adoption_step(struct mt_adoption *adoption, bool may_get_more, bool is_overdue) {
    while (adoption->pending.count > 0 && decide_all(adoption, false))
        continue;
    if (adoption->pending.count > 0 &&
        (is_overdue || (!may_get_more && !has_ends_under_way(adoption))))
        decide_all(adoption, true);
}
