/* Ends a wait that lending cannot help: tasks wait for each other, or for one that fits no host. */
#include "rank0/wait_state.h"

static bool may_have_more_hosts_later(const struct mt_run_context *run) {
    MT_EACH (agent, run->pool->agents)
        if (agent->is_lost)
            return true;
    return run->options->joins;
}

/* One wait ends at a time, since that may free all others. */
bool mt_waits_break_deadlock(struct mt_waits *waits) {
    const struct mt_run_context *run = waits->run;
    if (waits->free_lenders > 0)
        return false;
    MT_EACH (wait, waits->all)
        if (mt_wait_lends(*wait) && (*wait)->unfinished == 0)
            return false;
    if (mt_sched_lacks_host(run->sched) && run->options->sched.stays)
        return false;
    /* No task is to fail for that. Those that wait are interrupted, and the run can be continued.
     */
    if (mt_sched_lacks_host(run->sched) && may_have_more_hosts_later(run)) {
        mt_sched_stop(run->sched, MT_STOP_UNPLACEABLE);
        return true;
    }
    struct mt_wait *victim = NULL;
    mt_buf why = {0};
    bool is_misfit = false;
    for (size_t i = waits->all.count; !is_misfit && i-- > 0;) {
        struct mt_wait *wait = waits->all.at[i];
        is_misfit = mt_wait_lends(wait) && mt_spans_explain_misfit(run, &wait->spans, &why);
        victim = is_misfit || (!victim && mt_wait_lends(wait)) ? wait : victim;
    }
    if (!victim)
        return false;
    if (!is_misfit)
        mt_buf_add_text(&why, "every task that runs waits for another, and no other can start");
    mt_client_refuse(victim->client, victim->request, MT_REFUSED_DEADLOCK, mt_buf_text(&why));
    if (victim->flags & MT_ATTACHED)
        mt_sched_cancel(run->sched, victim->spans.at, victim->spans.count);
    mt_wait_forget(waits, victim);
    MT_RELEASE(why);
    return true;
}
