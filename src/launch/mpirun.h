/* Finds mpirun and makes its command line. Only the mpirun of the MPI that mtsched was built with
 * will do, since under another each rank would be a job of its own. */
#ifndef MT_LAUNCH_MPIRUN_H
#define MT_LAUNCH_MPIRUN_H

#include "base/error.h"

enum mt_mpirun_kind { MT_MPIRUN_OPEN_MPI_4, MT_MPIRUN_OPEN_MPI_5, MT_MPIRUN_HYDRA };

struct mt_mpirun {
    const char *program;
    enum mt_mpirun_kind kind;
};

struct mt_host_ranks {
    char *name;
    uint32_t ranks;
};

typedef MT_VEC(struct mt_host_ranks) mt_host_list;

bool mt_mpirun_find(struct mt_mpirun *mpirun, struct mt_error *error);
/* The words up to the program's name. Without hosts, mpirun spreads `ranks` over those it knows. */
mt_strings mt_mpirun_words(const struct mt_mpirun *mpirun, const mt_host_list *hosts,
                           uint32_t ranks);
/* Removes the hosts on which mpirun cannot start a process in time, and names each. */
void mt_mpirun_drop_silent_hosts(const struct mt_mpirun *mpirun, mt_host_list *hosts,
                                 int64_t timeout_us);

/* "a,b:4": hosts without a count share `ranks` (0: one each, and one more for rank 0). */
bool mt_host_list_parse(mt_host_list *hosts, const char *text, uint32_t ranks,
                        struct mt_error *error);
void mt_host_list_release(mt_host_list *hosts);

#endif
