#include "journal/migration.h"

#include "base/text.h"
#include "model/placeholders.h"

#include <string.h>

enum form { RESPELLED, UNCHANGED, BASH_LINE };

/* A line of a list that seemed to need bash was stored as the arguments of bash. */
static bool encode_bash_line(mt_buf *out, struct mt_command command) {
    if (command.kind != MT_COMMAND_SHELL)
        return false;
    mt_buf words = {0};
    mt_words_add(&words, "bash");
    mt_words_add(&words, "-c");
    mt_placeholders_escape(&words, command.args.at);
    MT_PUSH(words, 0);
    command.kind = MT_COMMAND_ARGV;
    command.args = mt_words_of(&words);
    mt_command_encode(out, &command);
    MT_RELEASE(words);
    return true;
}

/* Placeholders were not yet written differently in $'...', nor for a padded range in arithmetic. */
static struct mt_words earlier_script(mt_buf *out, const char *script) {
    static const char *const changes[][2] = {
        {"(${" MT_UNPADDED_ITEM "})", "(${MTSCHED_ITEM%%*[!0-9-]*})"},
        {"${" MT_UNPADDED_ITEM "}", "${MTSCHED_ITEM}"},
        {"}\"$'", "}\"'"}};
    while (*script) {
        size_t i = 0;
        while (i < MT_COUNT_OF(changes) && !mt_text_starts_with(script, changes[i][0]))
            i++;
        if (i == MT_COUNT_OF(changes)) {
            MT_PUSH(*out, (uint8_t)*script++);
        } else {
            mt_buf_add_text(out, changes[i][1]);
            script += strlen(changes[i][0]);
        }
    }
    MT_PUSH(*out, 0);
    return mt_words_of(out);
}

static struct mt_words earlier_words(mt_buf *out, const struct mt_workload *workload, uint32_t def,
                                     struct mt_words words, bool are_variables) {
    for (const char *word; (word = mt_words_next(&words));) {
        const char *value = are_variables ? strchr(word, '=') + 1 : word;
        mt_buf_add(out, word, (size_t)(value - word));
        mt_words_add(out, mt_workload_earlier_spelling(workload, def, value));
    }
    return mt_words_of(out);
}

static void encode_respelled(mt_buf *out, struct mt_command command,
                             const struct mt_workload *workload, uint32_t def) {
    mt_buf args = {0}, env = {0}, forwards[MT_FORWARD_KINDS] = {0};
    command.args = command.kind == MT_COMMAND_SHELL
                       ? earlier_script(&args, command.args.at)
                       : earlier_words(&args, workload, def, command.args, false);
    command.env = earlier_words(&env, workload, def, command.env, true);
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        command.forwards[kind] =
            earlier_words(&forwards[kind], workload, def, command.forwards[kind], false);
    for (int path = 0; path < MT_PATH_COUNT; path++)
        if (command.paths[path])
            command.paths[path] = mt_workload_earlier_spelling(workload, def, command.paths[path]);
    command.item_width = 0;
    mt_command_encode(out, &command);
    MT_RELEASE(args);
    MT_RELEASE(env);
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        MT_RELEASE(forwards[kind]);
}

bool mt_earlier_command(mt_buf *out, const struct mt_workload *workload, uint32_t id, int form) {
    const struct mt_def *def = &workload->defs.at[id];
    out->count = 0;
    if (form == UNCHANGED || !def->command) {
        mt_buf_add(out, def->command, def->command_size);
        return form == UNCHANGED;
    }
    struct mt_command command = mt_command_decode(mt_reader_of(def->command, def->command_size));
    if (form == BASH_LINE)
        return def->is_anonymous && encode_bash_line(out, command);
    encode_respelled(out, command, workload, id);
    return true;
}

uint64_t *mt_earlier_item_keys(const struct mt_workload *workload, uint32_t def) {
    struct mt_array earlier = {0};
    MT_EACH (item, workload->defs.at[def].array->items)
        mt_array_add_item(&earlier, mt_workload_earlier_spelling(workload, def, *item));
    uint64_t *keys = mt_array_item_keys(&earlier);
    MT_RELEASE(earlier.items);
    return keys;
}
