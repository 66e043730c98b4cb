#include "formats/job_requests.h"

#include "model/requests.h"

#include <string.h>

bool mt_request_varies(enum mt_job_key key, const cJSON *value) {
    return mt_key_may_have_steps(key) && cJSON_IsArray(value);
}

static bool check_list(enum mt_job_key key, const cJSON *list, struct mt_error *error) {
    if (!list->child || cJSON_GetArraySize(list) > MT_MOST_STEPS)
        return mt_fail(error, "a list must have from 1 to %d limits", MT_MOST_STEPS);
    int64_t highest = 0, limit;
    int place = 1;
    for (const cJSON *entry = list->child; entry; entry = entry->next, place++) {
        if (!mt_job_key_number(key, entry, &limit, error))
            return mt_fail_in(error, "entry %d: ", place);
        if (limit <= highest)
            return mt_fail(error, "entry %d must be above %s, since a task moves on to it for more",
                           place, highest > 0 ? "those before it" : "zero");
        highest = limit;
    }
    return true;
}

bool mt_job_request_read(struct mt_job_draft *task, enum mt_job_key key, const cJSON *value,
                         struct mt_error *error) {
    task->varying[key] = value;
    task->varying_keys |= UINT64_C(1) << key;
    return check_list(key, value, error);
}

bool mt_job_request_finish(struct mt_job_draft *task, enum mt_job_key key, struct mt_error *error) {
    const cJSON *value = task->varying[key];
    for (const cJSON *entry = value->child; entry; entry = entry->next) {
        int64_t limit;
        if (!mt_job_key_number(key, entry, &limit, error))
            return false;
        mt_put_series(&task->series, key, 1, &limit, 1);
        if (entry == value->child)
            mt_draft_set_number(&task->draft, &mt_job_keys[key], limit);
    }
    task->draft.terms.series = task->series.at;
    task->draft.terms.series_size = task->series.count;
    return true;
}
