/* Reads the file that describes the cluster of a simulation. */
#ifndef MT_FORMATS_CLUSTER_H
#define MT_FORMATS_CLUSTER_H

#include "base/error.h"

struct mt_host_kind {
    char *name, *group; /* NULL where not given */
    uint32_t count, agents, slots, gpus;
    double speed;
    int64_t memory_bytes; /* -1: unlimited */
};

struct mt_cluster {
    double bytes_per_us; /* between hosts; 0: transfers are free */
    MT_VEC(struct mt_host_kind) kinds;
};

/* Errors start with the path. A cluster that failed must be released too. */
bool mt_cluster_read(struct mt_cluster *cluster, const char *path, struct mt_error *error);
/* Does the same from text, which it alters. Errors start with "LINE:". */
bool mt_cluster_parse(struct mt_cluster *cluster, char *text, struct mt_error *error);
void mt_cluster_release(struct mt_cluster *cluster);

#endif
