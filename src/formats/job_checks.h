/* Checks that a task's command string will get the values that it expects, and that none of them
 * can run as code. */
#ifndef MT_FORMATS_JOB_CHECKS_H
#define MT_FORMATS_JOB_CHECKS_H

#include "formats/job_keys.h"

/* Call these once all keys and items are read. They refuse a value that bash would not keep as data
 * where its placeholder stands; the second also a variable that only another launcher sets. */
bool mt_job_check_items(const struct mt_job_draft *task, struct mt_error *error);
bool mt_job_check_script(const struct mt_job_draft *task, struct mt_error *error);

#endif
