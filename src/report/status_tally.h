/* Counts the figures of `status` in one pass over the journal. They cover the last session. */
#ifndef MT_REPORT_STATUS_TALLY_H
#define MT_REPORT_STATUS_TALLY_H

#include "journal/history.h"

struct mt_use {
    const char *name;
    uint32_t slots, succeeded, failed;
    double busy_slots;          /* now */
    double busy_us, offered_us; /* slot time so far */
};

typedef MT_VEC(struct mt_use) mt_uses;

struct mt_status_tally {
    mt_uses groups, hosts;
    double tasks_per_second;
    int64_t window_us; /* the time, up to now, that the rate covers */
    mt_ids failures;   /* the last few tasks that failed for good, latest last */
};

struct mt_status_tally mt_status_tally_of(const struct mt_history *history, int64_t now_us);
void mt_status_tally_release(struct mt_status_tally *tally);

#endif
