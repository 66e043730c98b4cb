/* What this host offers: the least of the machine, the cgroup and the batch system's grant. */
#ifndef MT_AGENTS_SURVEY_H
#define MT_AGENTS_SURVEY_H

#include "base/buf.h"
#include "base/error.h"

/* Appends an mt_survey. Without a launcher, this process's own CPU mask counts too. */
bool mt_survey_host(mt_buf *out, const char *host, bool under_launcher, struct mt_error *error);

#endif
