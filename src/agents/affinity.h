/* The processors that a thread may run on. */
#ifndef MT_AGENTS_AFFINITY_H
#define MT_AGENTS_AFFINITY_H

#include "base/buf.h"

enum { MT_MAX_PROCESSORS = 8192 };

struct mt_affinity {
    unsigned long bits[MT_MAX_PROCESSORS / (8 * sizeof(unsigned long))];
};

/* What tasks that are not pinned get. Under a launcher, a rank's own mask says nothing about the
 * host, so it is everything; the kernel cuts that down to the cgroup. */
struct mt_affinity mt_affinity_unpinned(bool under_launcher);
struct mt_affinity mt_affinity_of(struct mt_reader processors);
/* Best effort: a task runs, wherever, even if its processors have gone offline. */
void mt_affinity_apply(const struct mt_affinity *affinity);

#endif
