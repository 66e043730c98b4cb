#include "report/task_text.h"

#include "base/hash.h"
#include "base/text.h"
#include "journal/history_items.h"

#include <string.h>

enum { LONGEST_LABEL_ITEM_BYTES = 100 };

void mt_task_text_fill(struct mt_task_text *text, const struct mt_instance *instance) {
    mt_expansion_fill(&text->expansion, instance);
    enum mt_command_kind kind = text->expansion.command.kind;
    text->has_command = kind == MT_COMMAND_ARGV || kind == MT_COMMAND_SHELL;
    mt_item_read(&text->parts, instance);
    text->item = text->parts.text;
    text->is_number = instance->number >= 0 && !instance->item && !instance->product;
    text->values.count = 0;
    MT_EACH (pair, text->parts.values)
        MT_PUSH(text->values, *pair);
}

void mt_task_text_read(struct mt_task_text *text, const struct mt_history *history, uint32_t task) {
    struct mt_instance instance;
    text->history = history;
    text->task = task;
    if (!mt_history_instance(history, task, &instance))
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
    const struct mt_history *history = text->history;
    struct mt_task_text other = {0};
    for (uint32_t task = 0; (task = mt_history_next_recorded(history, task)) != MT_NONE; task++) {
        const struct mt_past_def *def = mt_history_def_of(history, task);
        if (!def || !mt_command_names_files(def->record.command))
            continue;
        mt_task_text_read(&other, history, task);
        const char *output = mt_expansion_path(&other.expansion, MT_PATH_STDOUT);
        const char *errors = mt_expansion_path(&other.expansion, MT_PATH_STDERR);
        if (output)
            mt_map_tally(&text->writers, path_hash(output));
        if (errors && (!output || strcmp(errors, output) != 0))
            mt_map_tally(&text->writers, path_hash(errors));
    }
    mt_task_text_release(&other);
    text->has_writers = true;
}

/* Only tasks that have started can have output in the file, and a huge array has few of those. */
static bool is_shared(struct mt_task_text *text, enum mt_path which, bool has_started) {
    const char *path = mt_expansion_path(&text->expansion, which);
    if (!path || strcmp(path, "/dev/null") == 0)
        return false;
    if (!text->has_writers)
        count_writers(text);
    uint32_t writers = mt_map_get(&text->writers, path_hash(path)) + 1; /* MT_NONE becomes 0 */
    return writers > has_started;
}

const char *mt_task_text_command(struct mt_task_text *text) {
    if (!text->has_command)
        return NULL;
    struct mt_def_record def =
        mt_past_def_for(mt_history_def_of(text->history, text->task), text->task);
    struct mt_attempt_record attempt;
    bool has_started = mt_history_last_attempt(text->history, text->task, &attempt);
    struct mt_paste_setting setting = {def.cpus, def.processes,
                                       is_shared(text, MT_PATH_STDOUT, has_started),
                                       is_shared(text, MT_PATH_STDERR, has_started)};
    if (has_started && attempt.shape.width > 0) {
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
    mt_paste_add_command(&text->command, &text->expansion, setting, &text->scanned);
    return mt_buf_text(&text->command);
}

const char *mt_task_text_label(struct mt_task_text *text) {
    const char *id = mt_task_text_id(text), *item = text->item;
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
    mt_shell_scan_release(&text->scanned.scan);
    mt_map_release(&text->writers);
    mt_item_release(&text->parts);
    MT_RELEASE(text->command);
    MT_RELEASE(text->label);
}
