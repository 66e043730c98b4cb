/* What `doctor` says about the software and the hosts, before it tries anything. */
#ifndef MT_CLI_DOCTOR_SITE_H
#define MT_CLI_DOCTOR_SITE_H

#include "rank0/allocation.h"
#include "rank0/hosts.h"

void mt_doctor_print_versions(void);
void mt_doctor_print_hosts(const struct mt_roster *roster, const mt_hosts *hosts,
                           const struct mt_pool *pool, const struct mt_deadlines *deadlines);
/* Prints what keeps a run from using its whole allocation, with the fix. Returns how many. */
uint32_t mt_doctor_warn_of_hosts(const mt_hosts *hosts, const struct mt_deadlines *deadlines);

#endif
