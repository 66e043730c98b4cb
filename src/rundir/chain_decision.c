#include "rundir/chain_decision.h"

#include "model/state.h"

struct tally {
    uint32_t running, free; /* the second: queued, and waiting for no job */
    /* One job of each kind, or 0. */
    uint32_t oldest_running, newest_free, follower, asked, outdated;
};

/* The jobs of one kind that ended last, one after the other. */
struct streak {
    uint32_t count, last;
};

struct streaks {
    struct streak fruitless, failed, refused;
};

static struct tally tally_of(const struct mt_chain *chain) {
    struct tally tally = {0};
    MT_EACH (job, chain->jobs) {
        uint32_t number = mt_chain_number(chain, job);
        if (job->stage == MT_BATCH_ASKED) {
            tally.asked = number;
        } else if (job->stage == MT_BATCH_RUNNING) {
            if (tally.running++ == 0 ||
                job->began_us < mt_chain_job(chain, tally.oldest_running)->began_us)
                tally.oldest_running = number;
        } else if (job->stage == MT_BATCH_QUEUED) {
            bool follows = job->after && mt_chain_job(chain, job->after)->stage != MT_BATCH_ENDED;
            *(follows ? &tally.follower : &tally.newest_free) = number;
            tally.free += !follows;
            tally.outdated = job->is_outdated ? number : tally.outdated;
        }
    }
    return tally;
}

static bool was_never_a_job(const struct mt_chain_job *job) {
    return job->end == MT_BATCH_REFUSED || job->end == MT_BATCH_ABANDONED;
}

uint32_t mt_chain_total(const struct mt_chain *chain) {
    uint32_t total = 0;
    for (size_t i = chain->earlier_jobs; i < chain->jobs.count; i++)
        total += !was_never_a_job(&chain->jobs.at[i]);
    return total;
}

static struct streaks streaks_of(const struct mt_chain *chain) {
    struct streaks streaks = {0};
    MT_EACH (number, chain->ends) {
        const struct mt_chain_job *job = mt_chain_job(chain, *number);
        if (job->has_progress) {
            streaks.fruitless = streaks.failed = (struct streak){0};
        } else if (!was_never_a_job(job) && job->end != MT_BATCH_WITHDRAWN) {
            streaks.fruitless = (struct streak){streaks.fruitless.count + 1, *number};
            if (job->end != MT_BATCH_EXITED || job->exit_code == MT_EXIT_USAGE)
                streaks.failed = (struct streak){streaks.failed.count + 1, *number};
        }
    }
    for (size_t i = chain->earlier_jobs; i < chain->jobs.count; i++)
        streaks.refused = was_never_a_job(&chain->jobs.at[i])
                              ? (struct streak){streaks.refused.count + 1, (uint32_t)i + 1}
                              : (struct streak){0};
    return streaks;
}

/* How much is left of the pause that follows a streak. */
static int64_t pause_left_us(const struct mt_chain *chain, struct streak streak,
                             int64_t first_pause_us, int64_t now_us) {
    enum { GROWTH = 4, LONGEST_PAUSE_S = 900 };
    if (streak.count == 0)
        return 0;
    int64_t pause_us = first_pause_us;
    for (uint32_t i = 1; i < streak.count; i++)
        pause_us = MT_MIN(pause_us * GROWTH, LONGEST_PAUSE_S * MT_SECOND_US);
    /* Another host's clock may be ahead of ours. */
    int64_t passed_us = MT_MAX(now_us - mt_chain_job(chain, streak.last)->ended_us, 0);
    return MT_MAX(pause_us - passed_us, 0);
}

static struct mt_chain_decision wait_for(enum mt_chain_why why, uint32_t job, int64_t delay_us) {
    return (struct mt_chain_decision){MT_CHAIN_WAIT, why, MT_CHAIN_GOES_ON, job, delay_us};
}

static struct mt_chain_decision stop_for(enum mt_chain_stop stop, uint32_t job) {
    return (struct mt_chain_decision){MT_CHAIN_STOP, MT_WHY_STOPPED, stop, job, 0};
}

static struct mt_chain_decision withdraw(enum mt_chain_why why, uint32_t job) {
    return (struct mt_chain_decision){MT_CHAIN_WITHDRAW, why, MT_CHAIN_GOES_ON, job, 0};
}

struct situation {
    const struct mt_chain *chain;
    const struct mt_chain_facts *facts;
    struct tally jobs;
    struct streaks streaks;
    uint32_t wanted;
    bool has_jobs_to_spare;
};

/* A queued job keeps its place in the queue through a short lull in the work. */
static bool has_surplus(const struct situation *now) {
    const struct mt_chain_facts *facts = now->facts;
    bool is_settled =
        facts->wanted > 0 && facts->now_us - facts->wanted_since_us >= MT_SURPLUS_PATIENCE_US;
    bool has_successor = now->has_jobs_to_spare || now->jobs.follower || now->jobs.free > 1;
    return now->jobs.free > 0 && has_successor &&
           (now->jobs.running + now->jobs.free > now->chain->order.max_jobs ||
            (is_settled && now->jobs.running >= now->wanted));
}

/* Holds a submission back if it is over the limit, or comes too soon after a refusal. */
static struct mt_chain_decision submit(const struct situation *now, enum mt_chain_why why,
                                       uint32_t after, int64_t delay_us) {
    struct streak refused = now->streaks.refused;
    bool is_last_chance = why == MT_WHY_NO_JOB;
    if (!now->has_jobs_to_spare)
        return is_last_chance ? stop_for(MT_CHAIN_MAX_TOTAL, 0) : wait_for(MT_WHY_MAX_TOTAL, 0, 0);
    if (is_last_chance && now->facts->was_just_refused)
        return stop_for(MT_CHAIN_REFUSED, refused.last);
    int64_t pause_us = pause_left_us(now->chain, refused, 5 * MT_SECOND_US, now->facts->now_us);
    if (!is_last_chance && pause_us > 0)
        return wait_for(MT_WHY_REFUSED, refused.last, pause_us);
    return (struct mt_chain_decision){MT_CHAIN_SUBMIT, why, MT_CHAIN_GOES_ON, after, delay_us};
}

static struct mt_chain_decision submit_if_needed(const struct situation *now) {
    const struct tally *jobs = &now->jobs;
    int64_t pause_us =
        pause_left_us(now->chain, now->streaks.failed, 15 * MT_SECOND_US, now->facts->now_us);
    bool is_fruitless = now->streaks.fruitless.count >= MT_MOST_FRUITLESS_JOBS;
    if (jobs->free > 0)
        return wait_for(MT_WHY_NEXT_IS_QUEUED, jobs->newest_free, 0);
    if (jobs->running == 0)
        return submit(now, MT_WHY_NO_JOB, 0, pause_us);
    if (jobs->running < now->wanted && !is_fruitless && pause_us == 0)
        return submit(now, MT_WHY_MORE_WORK, 0, 0);
    /* Jobs that bring nothing are let run out, or they could overlap for ever. The last has a
     * follower, in case it does better. */
    if (!jobs->follower && (!is_fruitless || jobs->running == 1))
        return submit(now, MT_WHY_NO_FOLLOWER, jobs->oldest_running, pause_us);
    if (jobs->running < now->wanted || !jobs->follower)
        return wait_for(MT_WHY_FRUITLESS, now->streaks.fruitless.last, is_fruitless ? 0 : pause_us);
    return wait_for(jobs->running >= now->chain->order.max_jobs ? MT_WHY_MAX_JOBS
                                                                : MT_WHY_NO_MORE_WORK,
                    jobs->follower, 0);
}

struct mt_chain_decision mt_chain_decide(const struct mt_chain *chain,
                                         const struct mt_chain_facts *facts) {
    struct situation now = {.chain = chain,
                            .facts = facts,
                            .jobs = tally_of(chain),
                            .streaks = streaks_of(chain),
                            .wanted = MT_MAX(MT_MIN(facts->wanted, chain->order.max_jobs), 1),
                            .has_jobs_to_spare = mt_chain_total(chain) < chain->order.max_total};
    const struct tally *jobs = &now.jobs;
    if (chain->stop != MT_CHAIN_GOES_ON) {
        uint32_t left = MT_MAX(MT_MAX(jobs->newest_free, jobs->follower), jobs->asked);
        struct mt_chain_decision decision =
            left ? withdraw(MT_WHY_STOPPED, left) : wait_for(MT_WHY_STOPPED, 0, 0);
        decision.stop = chain->stop;
        return decision;
    }
    if (facts->verdict != MT_CHAIN_GOES_ON)
        return stop_for(facts->verdict, 0);
    if (jobs->running == 0 && now.streaks.fruitless.count >= MT_MOST_FRUITLESS_JOBS)
        return stop_for(MT_CHAIN_NO_PROGRESS, now.streaks.fruitless.last);
    if (jobs->asked)
        return wait_for(MT_WHY_SUBMITTING, jobs->asked, 0);
    if (jobs->outdated && now.has_jobs_to_spare)
        return withdraw(MT_WHY_OUTDATED, jobs->outdated);
    if (has_surplus(&now))
        return withdraw(MT_WHY_SURPLUS, jobs->newest_free);
    return submit_if_needed(&now);
}
