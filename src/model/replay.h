/* A replay runs a workload's graph and requests for real, with sleeps in place of its programs. */
#ifndef MT_MODEL_REPLAY_H
#define MT_MODEL_REPLAY_H

#include "model/workload.h"

/* Multiplies all times by `scale`, and makes every command a sleep. How long a task sleeps depends
 * on its agent's speed, so the driver encodes the command anew for each attempt. */
void mt_workload_make_replay(struct mt_workload *workload, double scale);
void mt_encode_sleep(mt_buf *out, int64_t duration_us);

#endif
