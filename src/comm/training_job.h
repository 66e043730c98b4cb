/* Sends whole messages between the ranks of `mtsched train`, which needs no fault tolerance. A rank
 * sleeps while it waits, so ranks may outnumber cores. */
#ifndef MT_COMM_TRAINING_JOB_H
#define MT_COMM_TRAINING_JOB_H

#include "base/buf.h"

struct mt_training_job {
    uint32_t rank, size;
};

struct mt_training_job mt_training_job_open(void);
void mt_training_job_close(void);
void mt_training_job_send(uint32_t rank, const void *data, size_t size);
/* Replaces `message` with the next from any rank, and returns that rank. */
uint32_t mt_training_job_receive(mt_buf *message);

#endif
