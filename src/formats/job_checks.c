#include "formats/job_checks.h"

#include "formats/other_launchers.h"
#include "model/product.h"

#include <string.h>

static unsigned rules_of(const struct mt_job_draft *task, size_t value) {
    return value < task->use.rules.count ? task->use.rules.at[value] : 0;
}

/* An item is the row, followed by the values of its named columns. */
static bool check_item(const struct mt_job_draft *task, const char *item, struct mt_error *error) {
    static const char separator[] = {MT_COLUMN_SEPARATOR, '\0'};
    struct mt_words columns = task->command.columns;
    char *copy = mt_strdup(item), *rest = copy;
    const char *column = NULL, *cause = NULL;
    size_t index = MT_PLACEHOLDER_ITEM;
    for (const char *value; !cause && (value = strsep(&rest, columns.size > 0 ? separator : ""));) {
        if ((cause = mt_value_breaks_rule(value, rules_of(task, index))))
            mt_error_set(error, "\"%.60s\", a value of {item%s%.60s}, %s", value, column ? "." : "",
                         column ? column : "", cause);
        column = mt_words_next(&columns);
        index = MT_MAX(index + 1, MT_PLACEHOLDER_COUNT);
    }
    free(copy);
    return !cause;
}

/* It is enough that each value is in one element. The first of a range has the most zeros. */
static bool check_product(const struct mt_job_draft *task, const struct mt_array *array,
                          struct mt_error *error) {
    enum { NUMBERS_CHECKED = 16 }; /* past 007, which means the same in octal */
    mt_buf item = {0};
    bool valid = true;
    MT_EACH (entry, array->product->entries) {
        uint32_t count =
            entry->keys ? entry->values->count : MT_MIN(entry->values->count, NUMBERS_CHECKED);
        for (uint32_t value = 0; valid && array->count > 0 && value < count; value++) {
            item.count = 0;
            mt_array_add_item_text(&item, array, value * entry->stride);
            valid = check_item(task, mt_buf_text(&item), error);
        }
    }
    MT_RELEASE(item);
    return valid;
}

static bool check_id(const struct mt_job_draft *task, struct mt_error *error) {
    char *id =
        mt_format("%s%s", task->draft.id ? task->draft.id : "1", task->draft.array ? ".1" : "");
    const char *cause = mt_value_breaks_rule(id, rules_of(task, MT_PLACEHOLDER_ID));
    if (cause)
        mt_error_set(error, "\"%.60s\", a value of {id}, %s", id, cause);
    free(id);
    return !cause;
}

static bool has_rules(const struct mt_job_draft *task) {
    MT_EACH (rules, task->use.rules)
        if (*rules != 0)
            return true;
    return false;
}

bool mt_job_check_items(const struct mt_job_draft *task, struct mt_error *error) {
    const struct mt_array *array = task->draft.array;
    if (task->command.kind != MT_COMMAND_SHELL || !array || !has_rules(task))
        return true;
    if (array->product && !check_product(task, array, error))
        return false;
    MT_EACH (item, array->items)
        if (!check_item(task, *item, error))
            return false;
    return true;
}

bool mt_job_check_script(const struct mt_job_draft *task, struct mt_error *error) {
    return task->command.kind != MT_COMMAND_SHELL ||
           ((!has_rules(task) || check_id(task, error)) &&
            mt_check_no_foreign_variable(task->command.args.at, task->command.env, error));
}
