#include "formats/job_requests.h"

#include "formats/job_numbers.h"
#include "model/product.h"
#include "model/requests.h"

#include <string.h>

/* Moves `*text` to the next {item} or {item.COLUMN}, or to its end. */
static struct mt_placeholder_match next_placeholder(const char **text) {
    for (; *(*text = strchrnul(*text, '{')); ++*text) {
        struct mt_placeholder_match match = mt_placeholder_at(*text, true);
        if (match.length > 0 && !match.is_escaped && match.which == MT_PLACEHOLDER_ITEM)
            return match;
    }
    return (struct mt_placeholder_match){0};
}

static bool takes_from_item(const cJSON *value) {
    const char *text = value->valuestring;
    return cJSON_IsString(value) && next_placeholder(&text).length > 0;
}

bool mt_request_varies(enum mt_job_key key, const cJSON *value) {
    return cJSON_IsArray(value) ? mt_key_may_have_steps(key)
                                : mt_key_may_vary(key) && takes_from_item(value);
}

/* A value by itself is a list of one step. */
static const cJSON *first_step(const cJSON *value) {
    return cJSON_IsArray(value) ? value->child : value;
}

static const cJSON *next_step(const cJSON *value, const cJSON *step) {
    return cJSON_IsArray(value) ? step->next : NULL;
}

bool mt_request_needs_item(enum mt_job_key key, const cJSON *value) {
    bool needs_item = false;
    for (const cJSON *step = first_step(value); step; step = next_step(value, step))
        needs_item |= takes_from_item(step);
    return needs_item && mt_key_may_vary(key);
}

static bool check_list(enum mt_job_key key, const cJSON *list, struct mt_error *error) {
    if (!list->child || cJSON_GetArraySize(list) > MT_MOST_STEPS)
        return mt_fail(error, "a list must have from 1 to %d limits", MT_MOST_STEPS);
    int64_t highest = 0, limit;
    int place = 1;
    for (const cJSON *entry = list->child; entry; entry = entry->next, place++) {
        if (takes_from_item(entry))
            continue;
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
    if (cJSON_IsArray(value) && !check_list(key, value, error))
        return false;
    task->varying[key] = value;
    task->varying_keys |= UINT64_C(1) << key;
    for (const cJSON *step = first_step(value); step; step = next_step(value, step)) {
        const char *text = cJSON_IsString(step) ? step->valuestring : "";
        for (struct mt_placeholder_match match; (match = next_placeholder(&text)).length > 0;
             text += match.length)
            mt_item_use_add(&task->request_use, match);
    }
    return true;
}

/* One step's text, with its placeholders resolved. */
struct pattern {
    const char *text;
    struct mt_array *array;
    MT_VEC(struct mt_column) columns; /* one for each placeholder */
    const struct mt_entry *entry;     /* of the product, which has them all; or NULL */
};

static bool find_column(const struct mt_array *array, struct mt_placeholder_match match,
                        struct mt_column *column, struct mt_error *error) {
    *column = MT_WHOLE_ITEM;
    if (!match.column)
        return !array->product ||
               mt_fail(error, "name one entry of the product, as in {item.%.60s}",
                       array->product->entries.at[0].name);
    if (!array->product && !array->table)
        return mt_fail(error,
                       "%.*s needs a \"product\", or a table with a header under "
                       "\"items_from\"",
                       (int)MT_MIN(match.length, 80), match.column - strlen("{item."));
    char *name = mt_strndup(match.column, match.column_length);
    bool is_found = mt_array_find_column(array, name, column, error);
    free(name);
    return is_found;
}

static bool resolve_pattern(struct pattern *pattern, struct mt_error *error) {
    const char *text = pattern->text;
    for (struct mt_placeholder_match match; (match = next_placeholder(&text)).length > 0;
         text += match.length) {
        struct mt_column column;
        if (!find_column(pattern->array, match, &column, error))
            return false;
        if (pattern->columns.count > 0 && pattern->columns.at[0].entry != column.entry)
            return mt_fail(error, "a value can come from only one entry of the product");
        if (column.entry != MT_NONE)
            pattern->entry = &pattern->array->product->entries.at[column.entry];
        mt_array_note_request(pattern->array, column);
        MT_PUSH(pattern->columns, column);
    }
    return true;
}

/* Replaces the contents of `out` with the text for one element. */
static bool fill_pattern(const struct pattern *pattern, uint32_t position, mt_buf *out,
                         struct mt_error *error) {
    const char *text = pattern->text;
    out->count = 0;
    MT_EACH (column, pattern->columns) {
        const char *start = text;
        size_t length = next_placeholder(&text).length;
        mt_buf_add(out, start, (size_t)(text - start));
        size_t before = out->count;
        mt_array_add_value(out, pattern->array, position, *column);
        if (out->count == before)
            return mt_fail(error, "%.*s is empty", (int)MT_MIN(length, 80), text);
        text += length;
    }
    mt_buf_add_text(out, text);
    return true;
}

/* Says where the faulty value stands. `list` is the array, or the product's entry. */
static bool fail_at(const struct pattern *pattern, const struct mt_array *list, uint32_t index,
                    struct mt_error *error) {
    if (index < list->lines.count)
        return mt_fail_in(error, "%s:%u: ", list->source, list->lines.at[index]);
    if (pattern->entry)
        return mt_fail_in(error, "value %u of \"%.60s\": ", index + 1, pattern->entry->name);
    return mt_fail_in(error, "element %lld: ", (long long)mt_array_number(list, index));
}

/* Adds the series of a step, and gives its largest value. */
static bool add_from_items(struct mt_job_draft *task, enum mt_job_key key,
                           const struct pattern *pattern, int64_t *largest,
                           struct mt_error *error) {
    const struct mt_array *list = pattern->entry ? pattern->entry->values : pattern->array;
    uint32_t stride = pattern->entry ? pattern->entry->stride : 1;
    MT_VEC(int64_t) values = {0};
    mt_buf text = {0};
    bool valid = true;
    *largest = 0;
    for (uint32_t index = 0; valid && index < list->count; index++) {
        int64_t value = 0;
        valid = (fill_pattern(pattern, index * stride, &text, error) &&
                 mt_job_key_number(
                     key, &(cJSON){.type = cJSON_String, .valuestring = mt_buf_text(&text)}, &value,
                     error)) ||
                fail_at(pattern, list, index, error);
        *largest = MT_MAX(*largest, value);
        MT_PUSH(values, value);
    }
    if (valid)
        mt_put_series(&task->series, key, stride, values.at, list->count);
    MT_RELEASE(values);
    MT_RELEASE(text);
    return valid;
}

static bool add_step(struct mt_job_draft *task, enum mt_job_key key, const cJSON *step,
                     int64_t *largest, struct mt_error *error) {
    if (!takes_from_item(step)) {
        if (!mt_job_key_number(key, step, largest, error))
            return false;
        mt_put_series(&task->series, key, 1, largest, 1);
        return true;
    }
    struct pattern pattern = {.text = step->valuestring, .array = task->draft.array};
    bool valid =
        resolve_pattern(&pattern, error) && add_from_items(task, key, &pattern, largest, error);
    MT_RELEASE(pattern.columns);
    return valid;
}

bool mt_job_request_finish(struct mt_job_draft *task, enum mt_job_key key, struct mt_error *error) {
    const cJSON *value = task->varying[key];
    if (!task->draft.array && mt_request_needs_item(key, value))
        return mt_fail(error, "{item} needs \"array\", \"items\", \"items_from\" or \"product\"");
    if (task->draft.array && task->draft.array->count == 0)
        return true;
    for (const cJSON *step = first_step(value); step; step = next_step(value, step)) {
        int64_t largest;
        if (!add_step(task, key, step, &largest, error))
            return false;
        if (step == first_step(value))
            mt_draft_set_number(&task->draft, &mt_job_keys[key], largest);
    }
    task->draft.terms.series = task->series.at;
    task->draft.terms.series_size = task->series.count;
    return true;
}
