/* Generates workflows and clusters of many shapes to train on, from a seed alone. */
#ifndef MT_LEARN_GENERATORS_H
#define MT_LEARN_GENERATORS_H

#include "base/random.h"
#include "formats/cluster.h"
#include "model/workload.h"

/* Returns a resolved workload of roughly that many tasks. */
struct mt_workload *mt_generate_workflow(struct mt_random *random, uint32_t tasks);
/* Its bandwidth is drawn so that the workload's transfers range from free to dominant. */
struct mt_cluster mt_generate_cluster(struct mt_random *random, const struct mt_workload *workload);

#endif
