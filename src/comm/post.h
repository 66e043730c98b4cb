/* Whole messages between the ranks of a job that needs no fault tolerance: a training. Waiting
 * sleeps, so ranks may outnumber cores. */
#ifndef MT_COMM_POST_H
#define MT_COMM_POST_H

#include "base/buf.h"

struct mt_post {
    uint32_t rank, size;
};

struct mt_post mt_post_open(void);
void mt_post_close(void);
void mt_post_send(uint32_t rank, const void *data, size_t size);
/* Replaces `message` with the next from any rank, and returns that rank. */
uint32_t mt_post_receive(mt_buf *message);

#endif
