#include "model/expansion.h"

#include "model/columns.h"

#include <string.h>

/* This avoids printf, which would be most of the cost of an empty call. */
static char *decimal(char *end, uint64_t value) {
    *--end = '\0';
    do
        *--end = (char)('0' + value % 10);
    while ((value /= 10) > 0);
    return end;
}

void mt_vector_add_words(mt_vector *vector, struct mt_words words) {
    for (const char *word; (word = mt_words_next(&words));)
        MT_PUSH(*vector, (char *)word);
}

static void split_row(struct mt_expansion *expansion, const char *item) {
    if (item != (const char *)expansion->row.at) {
        expansion->row.count = 0;
        mt_buf_add_text(&expansion->row, item);
    }
    char *at = mt_buf_text(&expansion->row);
    expansion->values.of[MT_PLACEHOLDER_ITEM] = at;
    while ((at = strchr(at, MT_COLUMN_SEPARATOR))) {
        *at++ = '\0';
        MT_PUSH(expansion->columns, at);
    }
    expansion->values.columns = (const char *const *)expansion->columns.at;
}

struct mt_instance mt_instance_of(const struct mt_def *def, uint32_t task, uint32_t attempt) {
    const struct mt_array *array = def->array;
    uint32_t position = task - def->first_task;
    return (struct mt_instance){def->id,
                                array ? mt_array_number(array, position) : -1,
                                array && array->items.count > 0 ? array->items.at[position] : NULL,
                                attempt,
                                mt_reader_of(def->command, def->command_size),
                                array && array->product ? array : NULL,
                                position,
                                array && array->table ? array : NULL};
}

const char *mt_instance_item(const struct mt_instance *instance, mt_buf *scratch) {
    if (!instance->product)
        return instance->item;
    scratch->count = 0;
    mt_array_add_item_text(scratch, instance->product, instance->position);
    return mt_buf_text(scratch);
}

void mt_expansion_fill(struct mt_expansion *expansion, const struct mt_instance *instance) {
    char *end = expansion->number + sizeof expansion->number;
    char *number = instance->number < 0 ? "" : decimal(end, (uint64_t)instance->number);
    expansion->command = mt_command_decode(instance->command);
    expansion->id.count = expansion->args.count = expansion->argv.count = 0;
    mt_buf_add_text(&expansion->id, instance->def_id);
    mt_buf_add_text(&expansion->id, *number ? "." : "");
    mt_buf_add_text(&expansion->id, number);
    expansion->values.of[MT_PLACEHOLDER_ID] = mt_buf_text(&expansion->id);
    while (*number && end - 1 - number < expansion->command.item_width)
        *--number = '0';
    const char *item = mt_instance_item(instance, &expansion->row);
    expansion->values.of[MT_PLACEHOLDER_ITEM] = item ? item : number;
    expansion->values.of[MT_PLACEHOLDER_ATTEMPT] =
        decimal(expansion->attempt + sizeof expansion->attempt, instance->attempt);
    expansion->values.column_names = expansion->command.columns;
    expansion->columns.count = 0;
    if (item && expansion->command.columns.size > 0)
        split_row(expansion, item);
    struct mt_words args = expansion->command.args;
    for (const char *word; (word = mt_words_next(&args)); MT_PUSH(expansion->args, 0)) {
        if (expansion->command.kind == MT_COMMAND_SHELL)
            mt_buf_add_text(&expansion->args, word);
        else
            mt_placeholders_fill(&expansion->args, word, &expansion->values);
    }
    mt_vector_add_words(&expansion->argv, mt_words_of(&expansion->args));
    MT_PUSH(expansion->argv, NULL);
}

char *mt_expansion_text(const struct mt_expansion *expansion, const char *text, mt_buf *out) {
    out->count = 0;
    mt_placeholders_fill(out, text, &expansion->values);
    return mt_buf_text(out);
}

static bool is_path(const char *written, const char *path) {
    return written && strcmp(written, path) == 0;
}

const char *mt_expansion_path(struct mt_expansion *expansion, enum mt_path which) {
    const char *const *paths = expansion->command.paths;
    const char *written = paths[which];
    /* As in a shell, these name the task's own streams, and not those of whoever opens them. */
    if (which == MT_PATH_STDERR && is_path(written, "/dev/stdout"))
        written = paths[MT_PATH_STDOUT];
    else if (which == MT_PATH_STDOUT && is_path(written, "/dev/stderr"))
        written = paths[MT_PATH_STDERR];
    if (which >= MT_PATH_STDOUT &&
        (is_path(written, "/dev/stdout") || is_path(written, "/dev/stderr")))
        written = NULL;
    return written ? mt_expansion_text(expansion, written, &expansion->paths[which]) : NULL;
}

void mt_expansion_release(struct mt_expansion *expansion) {
    MT_RELEASE(expansion->id);
    MT_RELEASE(expansion->row);
    MT_RELEASE(expansion->columns);
    MT_RELEASE(expansion->args);
    MT_RELEASE(expansion->argv);
    for (int path = 0; path < MT_PATH_COUNT; path++)
        MT_RELEASE(expansion->paths[path]);
}
