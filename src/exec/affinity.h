/* Reads and sets the processors that the calling thread may run on. */
#ifndef MT_EXEC_AFFINITY_H
#define MT_EXEC_AFFINITY_H

#include "site/origin.h"

struct mt_affinity mt_affinity_own(void);
struct mt_affinity mt_affinity_of(struct mt_reader processors);
/* Errors are ignored, so that a task still runs if its processors have gone offline. */
void mt_affinity_apply(const struct mt_affinity *affinity);
void mt_affinity_apply_to(int thread, const struct mt_affinity *affinity);

#endif
