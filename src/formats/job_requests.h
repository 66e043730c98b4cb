/* Reads the requests that vary: a list of limits, or a value that is taken from a column. */
#ifndef MT_FORMATS_JOB_REQUESTS_H
#define MT_FORMATS_JOB_REQUESTS_H

#include "formats/job_keys.h"

bool mt_request_varies(enum mt_job_key key, const cJSON *value);
bool mt_request_needs_item(enum mt_job_key key, const cJSON *value);
/* Checks what can be checked without the elements, and keeps the value for later. */
bool mt_job_request_read(struct mt_job_draft *task, enum mt_job_key key, const cJSON *value,
                         struct mt_error *error);
/* Once the elements are read: works out every element's value of a key that was kept. */
bool mt_job_request_finish(struct mt_job_draft *task, enum mt_job_key key, struct mt_error *error);

#endif
