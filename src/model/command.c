#include "model/command.h"

#include <string.h>

void mt_words_add(mt_buf *words, const char *word) {
    mt_buf_add(words, word, strlen(word) + 1);
}

const char *mt_words_next(struct mt_words *words) {
    if (words->size == 0)
        return NULL;
    const char *word = words->at;
    size_t size = strlen(word) + 1;
    words->at += size;
    words->size -= size;
    return word;
}

void mt_put_words(mt_buf *out, struct mt_words words) {
    mt_put_bytes(out, words.at, words.size);
}

struct mt_words mt_get_words(struct mt_reader *in) {
    struct mt_reader bytes = mt_get_bytes(in);
    return (struct mt_words){(const char *)bytes.at, bytes.left};
}

void mt_command_encode(mt_buf *out, const struct mt_command *command) {
    mt_put_uint(out, command->kind);
    mt_put_uint(out, command->launch);
    mt_put_words(out, command->args);
    mt_put_words(out, command->env);
    for (int path = 0; path < MT_PATH_COUNT; path++)
        mt_put_text(out, command->paths[path]);
    bool has_extras = command->shell.size > 0 || command->item_width > 0;
    if (command->columns.size == 0 && command->forwards[MT_FORWARD_PIPE].size == 0 &&
        command->forwards[MT_FORWARD_FILE].size == 0 && !command->is_pmc && !has_extras)
        return;
    mt_put_words(out, command->columns);
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        mt_put_words(out, command->forwards[kind]);
    mt_put_uint(out, command->is_pmc);
    if (!has_extras)
        return;
    mt_put_words(out, command->shell);
    mt_put_uint(out, command->item_width);
}

struct mt_command mt_command_decode(struct mt_reader encoded) {
    struct mt_command command = {0};
    command.kind = (enum mt_command_kind)mt_get_uint(&encoded);
    command.launch = (enum mt_launch)mt_get_uint(&encoded);
    command.args = mt_get_words(&encoded);
    command.env = mt_get_words(&encoded);
    for (int path = 0; path < MT_PATH_COUNT; path++)
        command.paths[path] = mt_get_optional_text(&encoded);
    if (encoded.left > 0) {
        command.columns = mt_get_words(&encoded);
        for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
            command.forwards[kind] = mt_get_words(&encoded);
        command.is_pmc = mt_get_uint(&encoded);
    }
    if (encoded.left > 0) {
        command.shell = mt_get_words(&encoded);
        command.item_width = (uint32_t)mt_get_at_most(&encoded, MT_WIDEST_ITEM_NUMBER);
    }
    MT_ASSERT(!encoded.bad);
    return command;
}
