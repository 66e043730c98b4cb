#include "formats/job_checks.h"

#include "formats/other_launchers.h"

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

static bool check_id(const struct mt_job_draft *task, struct mt_error *error) {
    char *id =
        mt_format("%s%s", task->draft.id ? task->draft.id : "1", task->draft.array ? ".1" : "");
    const char *cause = mt_value_breaks_rule(id, rules_of(task, MT_PLACEHOLDER_ID));
    if (cause)
        mt_error_set(error, "\"%.60s\", a value of {id}, %s", id, cause);
    free(id);
    return !cause;
}

bool mt_job_check_script(const struct mt_job_draft *task, struct mt_error *error) {
    if (task->command.kind != MT_COMMAND_SHELL)
        return true;
    bool has_rules = false;
    MT_EACH (rules, task->use.rules)
        has_rules |= *rules != 0;
    if (has_rules && task->draft.array) {
        MT_EACH (item, task->draft.array->items)
            if (!check_item(task, *item, error))
                return false;
    }
    return (!has_rules || check_id(task, error)) &&
           mt_check_no_foreign_variable(task->command.args.at, task->command.env, error);
}
