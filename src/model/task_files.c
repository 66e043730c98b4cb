#include "model/task_files.h"

#include "base/hash.h"
#include "base/text.h"
#include "model/columns.h"
#include "model/paths.h"

#include <string.h>

/* Every result has its stamps in the journal, so they are short. */
enum { KEY_BYTES = 6, HASH_BYTES = 5, HOST_BYTES = 4, MOST_STAMP_BYTES = 1 << 22 };
enum { COMMAND_USES = MT_AS_PROGRAM | MT_AS_WORD };

static void add_paths(struct mt_file_lister *lister, struct mt_words paths, unsigned uses) {
    for (const char *path; (path = mt_words_next(&paths));)
        mt_command_words_add(&lister->words, path, MT_NONE, uses);
}

static const char *text_at(const struct mt_file_lister *lister, uint32_t offset) {
    return offset == MT_NONE ? "" : (const char *)lister->words.texts.at + offset;
}

static void find_words(struct mt_file_lister *lister, struct mt_reader encoded) {
    struct mt_command command = mt_command_decode(encoded);
    struct mt_command_words *words = &lister->words;
    words->texts.count = words->list.count = 0;
    mt_command_words_find(words, &command, lister->env);
    add_paths(lister, mt_command_words(&command, MT_KEY_INPUTS), MT_AS_INPUT);
    add_paths(lister, mt_command_words(&command, MT_KEY_OUTPUTS), MT_AS_OUTPUT);
    for (enum mt_path which = MT_PATH_STDIN; which < MT_PATH_COUNT; which++)
        if (command.paths[which])
            mt_command_words_add(words, command.paths[which], MT_NONE,
                                 which == MT_PATH_STDIN ? MT_AS_STDIN : MT_AS_DESTINATION);
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        while (mt_words_next(&command.forwards[kind]))
            mt_command_words_add(words, mt_words_next(&command.forwards[kind]), MT_NONE,
                                 MT_AS_DESTINATION);
    size_t kept = 0;
    lister->varies = false;
    MT_EACH (word, words->list) {
        const char *text = text_at(lister, word->text);
        /* Looking for a file named after its number would cost more than a short call does. */
        if (command.kind == MT_COMMAND_CALL && lister->is_range && word->uses == MT_AS_WORD &&
            strcmp(text, "{item}") == 0)
            continue;
        lister->varies |= strchr(text, '{') || strchr(text_at(lister, word->folder), '{') ||
                          (command.paths[MT_PATH_CWD] && strchr(command.paths[MT_PATH_CWD], '{'));
        words->list.at[kept++] = *word;
    }
    words->list.count = kept;
}

/* What is found there says nothing about a result. */
static bool is_of_the_kernel(const char *path) {
    return *path == '/' &&
           (mt_text_starts_with(path, "/proc/") || mt_text_starts_with(path, "/sys/") ||
            (mt_text_starts_with(path, "/dev/") && !mt_text_starts_with(path, "/dev/shm/")));
}

uint64_t mt_file_key(const char *path) {
    return mt_hash_text(path) >> (64 - 8 * KEY_BYTES);
}

static void add_file(struct mt_file_lister *lister, const struct mt_command_word *word) {
    struct mt_expansion *expansion = &lister->expansion;
    const char *written_cwd =
        word->uses & COMMAND_USES ? expansion->command.paths[MT_PATH_CWD] : NULL;
    const char *folder = written_cwd ? mt_expansion_path(expansion, MT_PATH_CWD) : NULL;
    if (word->folder != MT_NONE)
        folder = mt_path_tidy(
            &lister->folder, lister->start_dir, folder,
            mt_expansion_text(expansion, text_at(lister, word->folder), &lister->filled));
    const char *path = mt_expansion_text(expansion, text_at(lister, word->text), &lister->filled);
    if (*path == '\0' && (word->uses & COMMAND_USES))
        return;
    path = *path ? mt_path_tidy(&lister->tidy, lister->start_dir, folder, path) : path;
    if (is_of_the_kernel(path))
        return;
    struct mt_task_files *files = &lister->files;
    MT_PUSH(files->list,
            (struct mt_named_file){.key = mt_file_key(path),
                                   .path = (uint32_t)files->paths.count,
                                   .uses = (uint8_t)word->uses,
                                   .varies = strchr(text_at(lister, word->text), '{') ||
                                             strchr(text_at(lister, word->folder), '{') ||
                                             (written_cwd && strchr(written_cwd, '{'))});
    mt_words_add(&files->paths, path);
}

static int compare_files(const void *a, const void *b) {
    return MT_COMPARE(((const struct mt_named_file *)a)->key,
                      ((const struct mt_named_file *)b)->key);
}

static void sort_and_merge(struct mt_task_files *files) {
    mt_sort(files->list.at, files->list.count, sizeof *files->list.at, compare_files);
    size_t distinct = 0;
    MT_EACH (file, files->list) {
        if (distinct > 0 && files->list.at[distinct - 1].key == file->key)
            files->list.at[distinct - 1].uses |= file->uses;
        else
            files->list.at[distinct++] = *file;
    }
    files->list.count = distinct;
}

static void list_anew(struct mt_file_lister *lister, const struct mt_instance *instance) {
    struct mt_task_files *files = &lister->files;
    files->paths.count = files->list.count = 0;
    if (lister->words.list.count == 0)
        return;
    mt_expansion_fill(&lister->expansion, instance);
    MT_EACH (word, lister->words.list)
        add_file(lister, word);
    sort_and_merge(files);
}

struct mt_task_files *mt_list_files(struct mt_file_lister *lister,
                                    const struct mt_instance *instance) {
    struct mt_reader command = instance->command;
    bool is_range = instance->number >= 0 && !instance->item && !instance->product;
    bool is_same = command.left == lister->command.count && is_range == lister->is_range &&
                   (command.left == 0 || memcmp(command.at, lister->command.at, command.left) == 0);
    if (!is_same) {
        lister->is_range = is_range;
        lister->command.count = 0;
        mt_buf_add(&lister->command, command.at, command.left);
        find_words(lister, command);
    }
    if (!is_same || lister->varies)
        list_anew(lister, instance);
    MT_EACH (file, lister->files.list)
        file->stamp = (struct mt_file_stamp){0};
    return &lister->files;
}

void mt_file_lister_release(struct mt_file_lister *lister) {
    mt_task_files_release(&lister->files);
    MT_RELEASE(lister->command);
    MT_RELEASE(lister->filled);
    MT_RELEASE(lister->folder);
    MT_RELEASE(lister->tidy);
    MT_RELEASE(lister->words.texts);
    MT_RELEASE(lister->words.list);
    mt_expansion_release(&lister->expansion);
}

bool mt_command_has_outputs(struct mt_reader command) {
    for (struct mt_field field; mt_next_field(&command, &field);)
        if (field.tag == MT_KEY_OUTPUTS)
            return true;
    return false;
}

void mt_task_files_copy(struct mt_task_files *copy, const struct mt_task_files *files) {
    copy->paths.count = copy->list.count = 0;
    if (files->list.count == 0)
        return;
    mt_buf_add(&copy->paths, files->paths.at, files->paths.count);
    MT_EACH (file, files->list)
        MT_PUSH(copy->list, *file);
}

void mt_task_files_add_submitted(struct mt_task_files *files, const char *start_dir,
                                 struct mt_words paths) {
    if (paths.size == 0)
        return;
    mt_buf tidy = {0};
    for (const char *path; (path = mt_words_next(&paths));) {
        path = mt_path_tidy(&tidy, start_dir, NULL, path);
        if (is_of_the_kernel(path))
            continue;
        MT_PUSH(files->list, (struct mt_named_file){.key = mt_file_key(path),
                                                    .path = (uint32_t)files->paths.count,
                                                    .uses = MT_AS_SUBMITTED});
        mt_words_add(&files->paths, path);
    }
    MT_RELEASE(tidy);
    sort_and_merge(files);
}

void mt_task_files_release(struct mt_task_files *files) {
    MT_RELEASE(files->paths);
    MT_RELEASE(files->list);
}

static bool has_hashes(const struct mt_file_stamp *stamp) {
    return mt_stamp_kind(stamp) != MT_STAMP_ABSENT && mt_stamp_kind(stamp) != MT_STAMP_CHANGED;
}

void mt_put_stamp(mt_buf *out, uint64_t key, const struct mt_file_stamp *stamp) {
    mt_put_fixed(out, key << 8 | stamp->flags | (stamp->path ? MT_STAMP_HAS_PATH : 0U),
                 1 + KEY_BYTES);
    if (has_hashes(stamp))
        mt_put_fixed(out, stamp->quick & MT_STAMP_MASK, HASH_BYTES);
    if (stamp->flags & MT_STAMP_HAS_CONTENT)
        mt_put_fixed(out, stamp->content & MT_STAMP_MASK, HASH_BYTES);
    if (stamp->flags & MT_STAMP_IS_LOCAL) {
        mt_put_fixed(out, stamp->host, HOST_BYTES);
        mt_put_int(out, stamp->size);
    }
    if (stamp->path)
        mt_put_text(out, stamp->path);
}

bool mt_next_stamp(struct mt_reader *in, uint64_t *key, struct mt_file_stamp *stamp) {
    if (in->left == 0)
        return false;
    uint64_t head = mt_get_fixed(in, 1 + KEY_BYTES);
    *key = head >> 8;
    *stamp = (struct mt_file_stamp){.flags = (uint8_t)(head & ~(uint64_t)MT_STAMP_HAS_PATH)};
    if (has_hashes(stamp))
        stamp->quick = mt_get_fixed(in, HASH_BYTES);
    if (stamp->flags & MT_STAMP_HAS_CONTENT)
        stamp->content = mt_get_fixed(in, HASH_BYTES);
    if (stamp->flags & MT_STAMP_IS_LOCAL) {
        stamp->host = (uint32_t)mt_get_fixed(in, HOST_BYTES);
        stamp->size = mt_get_int(in);
    }
    if (head & MT_STAMP_HAS_PATH)
        stamp->path = mt_get_text(in);
    return !in->bad;
}

/* The limit keeps a record within the journal's. It takes some 200,000 files to reach it. */
void mt_put_stamps(mt_buf *out, const struct mt_task_files *files) {
    size_t limit = out->count + MOST_STAMP_BYTES;
    MT_EACH (file, files->list) {
        struct mt_file_stamp stamp = file->stamp;
        bool needs_path = file->uses == MT_AS_SUBMITTED && mt_stamp_kind(&stamp) == MT_STAMP_SEEN;
        stamp.path = needs_path ? mt_file_path(files, file) : NULL;
        if (stamp.flags != 0 && out->count < limit)
            mt_put_stamp(out, file->key, &stamp);
    }
}

void mt_get_stamped_paths(struct mt_reader in, mt_buf *paths) {
    uint64_t key;
    for (struct mt_file_stamp stamp; mt_next_stamp(&in, &key, &stamp);)
        if (stamp.path)
            mt_words_add(paths, stamp.path);
}

void mt_get_stamps(struct mt_reader in, struct mt_task_files *files) {
    for (struct mt_named_file stamped;
         files->list.count > 0 && mt_next_stamp(&in, &stamped.key, &stamped.stamp);) {
        struct mt_named_file *file =
            bsearch(&stamped, files->list.at, files->list.count, sizeof stamped, compare_files);
        if (file)
            file->stamp = stamped.stamp;
    }
}

static struct mt_words unnamed_columns(const struct mt_def *def, uint32_t task, mt_buf *scratch) {
    scratch->count = 0;
    if (mt_array_kind(def->array) == MT_ELEMENTS_RANGES)
        mt_command_add_directives(scratch, mt_reader_of(def->command, def->command_size));
    else if (def->array)
        mt_array_add_unnamed_columns(scratch, def->array, task - def->first_task);
    return mt_words_of(scratch);
}

static uint64_t column_key(const char *name) {
    return mt_hash_pair(mt_hash_text(name), MT_STAMP_COLUMN) >> (64 - 8 * KEY_BYTES);
}

void mt_put_column_stamps(mt_buf *out, const struct mt_def *def, uint32_t task, mt_buf *scratch) {
    struct mt_words pairs = unnamed_columns(def, task, scratch);
    for (const char *name; (name = mt_words_next(&pairs));)
        mt_put_stamp(out, column_key(name),
                     &(struct mt_file_stamp){.quick = mt_hash_text(mt_words_next(&pairs)),
                                             .flags = MT_STAMP_COLUMN});
}

static bool skip_to_stamp(struct mt_reader *in, uint64_t wanted, struct mt_file_stamp *stamp) {
    for (uint64_t key; mt_next_stamp(in, &key, stamp);)
        if (key == wanted)
            return true;
    return false;
}

/* Columns mostly keep their order, so each search goes on from the last find. */
const char *mt_changed_column(struct mt_reader stamps, const struct mt_def *def, uint32_t task,
                              mt_buf *scratch) {
    struct mt_words pairs = unnamed_columns(def, task, scratch);
    struct mt_reader rest = stamps;
    for (const char *name; (name = mt_words_next(&pairs));) {
        uint64_t value = mt_hash_text(mt_words_next(&pairs)) & MT_STAMP_MASK,
                 key = column_key(name);
        struct mt_file_stamp stamp;
        struct mt_reader in = rest;
        if (!skip_to_stamp(&in, key, &stamp)) {
            in = stamps;
            if (!skip_to_stamp(&in, key, &stamp))
                continue;
        }
        if (stamp.quick != value)
            return name;
        rest = in;
    }
    return NULL;
}

void mt_stamps_merge(mt_buf *sum, struct mt_reader more) {
    if (sum->count == 0) {
        mt_buf_add(sum, more.at, more.left);
        return;
    }
    uint64_t key;
    struct mt_file_stamp stamp;
    struct mt_map known = {0};
    for (struct mt_reader in = mt_reader_of(sum->at, sum->count); mt_next_stamp(&in, &key, &stamp);)
        mt_map_put(&known, key, mt_stamp_kind(&stamp));
    while (mt_next_stamp(&more, &key, &stamp)) {
        uint32_t kind = mt_map_get(&known, key);
        if (kind == MT_NONE || (kind == MT_STAMP_SEEN && mt_stamp_kind(&stamp) != kind))
            mt_put_stamp(sum, key, &stamp);
    }
    mt_map_release(&known);
}
