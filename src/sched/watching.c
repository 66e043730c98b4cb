/* Marks the tasks that a client waits for, and hands out their ends. */
#include "sched/core.h"

void mt_sched_watch(struct mt_sched *sched, uint32_t task, bool wants_output) {
    sched->tasks.at[task].is_watched = true;
    sched->tasks.at[task].is_followed |= wants_output;
}

void mt_sched_watch_all(struct mt_sched *sched, bool watches) {
    sched->watches_all = watches;
}

bool mt_sched_is_watched(const struct mt_sched *sched, uint32_t task) {
    return sched->watches_all || sched->tasks.at[task].is_watched;
}

bool mt_sched_is_followed(const struct mt_sched *sched, uint32_t task) {
    return sched->tasks.at[task].is_followed;
}

uint32_t mt_sched_next_watched_end(struct mt_sched *sched) {
    if (sched->next_watched_end < sched->watched_ends.count)
        return sched->watched_ends.at[sched->next_watched_end++];
    sched->next_watched_end = sched->watched_ends.count = 0;
    return MT_NONE;
}
