/* Works out how long a run still needs, from how long its tasks take. That is known from their
 * estimates, or from the elements of their array that have succeeded. If it is unknown for any
 * unfinished task, there is no answer: the pace of other tasks says nothing about that one. */
#ifndef MT_REPORT_TIME_LEFT_H
#define MT_REPORT_TIME_LEFT_H

#include "journal/history.h"

/* What the successes of one definition have taken. It starts zeroed. */
struct mt_successes {
    uint32_t count;
    double time_us, slot_us;
    uint32_t recent;               /* those of the latest start */
    int64_t first_recent_start_us; /* if there are any */
};

void mt_successes_add(struct mt_successes *successes, const struct mt_attempt_record *attempt,
                      int64_t working_us, bool is_recent);

/* What is left of one definition. */
struct mt_work_left {
    uint32_t unfinished;
    int64_t estimate_us, submit_at_us;
    double slots_each;     /* as it asks for them */
    uint32_t most_at_once; /* 0: no limit */
    struct mt_successes successes;
    /* Where elements have estimates of their own, the others' times say little about them. These
     * are sums over all that wait, or a sample of those: see mt_work_add_own_estimate. */
    uint32_t own_count;
    double own_us, own_slot_us;

    uint32_t running; /* mt_forecast_add_running keeps these three */
    double running_slot_us, longest_running_us;
};

struct mt_forecast {
    MT_VEC(struct mt_work_left) work;  /* by definition */
    MT_VEC(struct mt_past_edge) edges; /* between places in `work`, ascending by `to` */
    double slots, busy_slots;
    int64_t now_us;
};

/* Whether it is known how long the definition's unfinished tasks take. */
bool mt_work_is_known(const struct mt_work_left *work);
void mt_work_add_own_estimate(struct mt_work_left *work, int64_t estimate_us, double slots);
/* `own_us` is the task's estimate if those of its array vary, and otherwise MT_UNKNOWN_US. */
void mt_forecast_add_running(struct mt_forecast *forecast, struct mt_work_left *work,
                             uint32_t slots, int64_t worked_us, int64_t own_us);
/* Releases the forecast. Returns 0 if the time is unknown. */
int64_t mt_forecast_finish(struct mt_forecast *forecast);

int64_t mt_history_time_left_us(const struct mt_history *history); /* 0 if it is unknown */

#endif
