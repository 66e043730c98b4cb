#include "report/task_text.h"

#include "base/hash.h"
#include "base/text.h"
#include "model/product.h"

#include <string.h>

enum { LONGEST_LABEL_ITEM_BYTES = 100 };

static size_t word_count(struct mt_words words) {
    size_t count = 0;
    while (mt_words_next(&words))
        count++;
    return count;
}

static void join_values(struct mt_task_text *text) {
    text->joined.count = 0;
    MT_EACH (pair, text->values)
        mt_buf_printf(&text->joined, "%s%s=%s", pair == text->values.at ? "" : " ", pair->name,
                      pair->value);
    text->item = text->values.count == 1 ? text->values.at[0].value : mt_buf_text(&text->joined);
}

/* Whether the instance has a value for each of its placeholders. Damage may have taken some. */
static bool is_complete(const struct mt_instance *instance) {
    size_t values = instance->product ? instance->product->product->named.count : 0;
    for (const char *at = instance->item; at && (at = strchr(at, MT_COLUMN_SEPARATOR)); at++)
        values++;
    return values >= word_count(mt_command_decode(instance->command).columns);
}

void mt_task_text_fill(struct mt_task_text *text, const struct mt_instance *instance) {
    struct mt_expansion *expansion = &text->expansion;
    mt_expansion_fill(expansion, instance);
    enum mt_command_kind kind = expansion->command.kind;
    text->has_command = kind == MT_COMMAND_ARGV || kind == MT_COMMAND_SHELL;
    text->is_number = instance->number >= 0 && !instance->item && !instance->product;
    text->item = instance->number >= 0 ? expansion->values.of[MT_PLACEHOLDER_ITEM] : NULL;
    text->values.count = 0;
    struct mt_words names = expansion->command.columns;
    for (size_t i = 0; i < expansion->columns.count && names.size > 0; i++)
        MT_PUSH(text->values,
                (struct mt_item_value){mt_words_next(&names), expansion->columns.at[i]});
    if (text->values.count > 0)
        join_values(text);
}

/* This is the only function here that knows how the journal holds items. */
static bool find_item(const struct mt_past_def *def, uint32_t task, struct mt_instance *instance) {
    uint32_t position = instance->position = task - def->record.first_task;
    if (def->record.elements == MT_ELEMENTS_PRODUCT)
        return (instance->product = def->array) != NULL;
    if (def->record.elements != MT_ELEMENTS_ITEMS)
        return def->record.elements == MT_ELEMENTS_NONE ||
               (def->ranges && position < def->ranges->count);
    /* Damage leaves gaps, so an item may stand before its position. */
    size_t end = MT_MIN((size_t)position + 1, def->items.count);
    for (size_t low = end > 0 && def->items.at[end - 1].position == position ? end : 0;
         low < end;) {
        size_t middle = (low + end) / 2;
        if (def->items.at[middle].position <= position)
            low = middle + 1;
        else
            end = middle;
    }
    instance->item =
        end > 0 && def->items.at[end - 1].position == position ? def->items.at[end - 1].text : NULL;
    return instance->item != NULL;
}

static uint32_t attempt_number(const struct mt_history *history, uint32_t task) {
    struct mt_attempt_record attempt;
    return mt_history_last_attempt(history, task, &attempt) ? MT_MAX(attempt.attempt, 1) : 1;
}

void mt_task_text_read(struct mt_task_text *text, const struct mt_history *history, uint32_t task) {
    const struct mt_past_def *def = mt_history_def_of(history, task);
    struct mt_instance instance = {.number = -1, .attempt = attempt_number(history, task)};
    text->history = history;
    text->task = task;
    bool is_known = history->migrated.count == 0 && def &&
                    mt_command_is_valid(def->record.command) && find_item(def, task, &instance);
    if (is_known) {
        instance.def_id = def->record.id;
        instance.command = def->record.command;
        if (def->record.elements != MT_ELEMENTS_NONE)
            instance.number = mt_past_def_number(def, task);
    }
    if (!is_known || !is_complete(&instance))
        instance = (struct mt_instance){.def_id = mt_history_task_id(history, task, &text->label),
                                        .number = -1};
    mt_task_text_fill(text, &instance);
}

static uint64_t path_hash(const char *path) {
    while (mt_text_starts_with(path, "./"))
        path += 2;
    return mt_hash_text(path);
}

static void count_writers(struct mt_task_text *text) {
    struct mt_task_text other = {0};
    MT_EACH (def, text->history->defs) {
        if (!mt_command_names_files(def->record.command))
            continue;
        for (uint32_t i = 0; i < def->record.task_count; i++) {
            mt_task_text_read(&other, text->history, def->record.first_task + i);
            const char *output = mt_expansion_path(&other.expansion, MT_PATH_STDOUT);
            const char *errors = mt_expansion_path(&other.expansion, MT_PATH_STDERR);
            if (output)
                mt_map_tally(&text->writers, path_hash(output));
            if (errors && (!output || strcmp(errors, output) != 0))
                mt_map_tally(&text->writers, path_hash(errors));
        }
    }
    mt_task_text_release(&other);
    text->has_writers = true;
}

static bool is_shared(struct mt_task_text *text, enum mt_path which) {
    const char *path = mt_expansion_path(&text->expansion, which);
    if (!path || strcmp(path, "/dev/null") == 0)
        return false;
    if (!text->has_writers)
        count_writers(text);
    return mt_map_get(&text->writers, path_hash(path)) != 0; /* the tally counts from 0 */
}

const char *mt_task_text_command(struct mt_task_text *text) {
    if (!text->has_command)
        return NULL;
    const struct mt_def_record *def = &mt_history_def_of(text->history, text->task)->record;
    struct mt_paste_setting setting = {def->cpus, def->processes, is_shared(text, MT_PATH_STDOUT),
                                       is_shared(text, MT_PATH_STDERR)};
    struct mt_attempt_record attempt;
    if (mt_history_last_attempt(text->history, text->task, &attempt) && attempt.shape.width > 0) {
        setting.cpus = attempt.shape.cpus;
        if (attempt.shape.layout == MT_LAYOUT_PROCS)
            setting.processes = attempt.shape.width;
    }
    return mt_task_text_command_in(text, setting);
}

const char *mt_task_text_command_in(struct mt_task_text *text, struct mt_paste_setting setting) {
    if (!text->has_command)
        return NULL;
    text->command.count = 0;
    mt_paste_add_command(&text->command, &text->expansion, setting);
    return mt_buf_text(&text->command);
}

const char *mt_task_text_label(struct mt_task_text *text) {
    const char *id = text->expansion.values.of[MT_PLACEHOLDER_ID], *item = text->item;
    if (!item || text->is_number)
        return id;
    size_t length = strnlen(item, LONGEST_LABEL_ITEM_BYTES);
    while (length > 0 && (item[length] & 0xc0) == 0x80)
        length--;
    text->label.count = 0;
    mt_buf_printf(&text->label, "%s (%.*s%s)", id, (int)length, item, item[length] ? "..." : "");
    return mt_buf_text(&text->label);
}

void mt_task_text_release(struct mt_task_text *text) {
    MT_RELEASE(text->values);
    mt_expansion_release(&text->expansion);
    mt_map_release(&text->writers);
    MT_RELEASE(text->joined);
    MT_RELEASE(text->command);
    MT_RELEASE(text->label);
}
