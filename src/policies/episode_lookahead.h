/* The lookahead estimates, for each pair, how the schedule would stand if the next few tasks by
 * rank followed it, each where it ends first. The estimate is only an input for the network, and
 * never places a task. It is rough: it knows one gap per lane, and wide tasks take no lanes in
 * it. */
#ifndef MT_POLICIES_EPISODE_LOOKAHEAD_H
#define MT_POLICIES_EPISODE_LOOKAHEAD_H

#include "policies/episode.h"

enum { MT_LOOKAHEAD_TASKS = 16, MT_PADDED_PAIRS = 24 };

/* By pair, in microseconds from the given origin. */
struct mt_lookahead {
    float last_end[MT_PADDED_PAIRS], mean_end[MT_PADDED_PAIRS];
    float outlook[MT_PADDED_PAIRS]; /* the latest end plus optimistic tail */
    float idle[MT_PADDED_PAIRS];    /* the idle time added to the lanes, times their speeds */
};

void mt_look_ahead(struct mt_episode *episode, int64_t origin_us, struct mt_lookahead *result);

#endif
