/* Spreads work that mostly waits for a file server over several threads. */
#ifndef MT_OS_PARALLEL_H
#define MT_OS_PARALLEL_H

#include <stddef.h>

/* Calls `work` once for each index below `count`, and returns when all are done. It starts a thread
 * for every `per_thread` of them, up to a limit, and makes do with those that it can get. */
void mt_in_parallel(size_t count, size_t per_thread, void (*work)(void *context, size_t index),
                    void *context);

#endif
