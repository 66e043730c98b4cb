#include "model/file_index.h"

#include "base/hash.h"
#include "base/text.h"
#include "model/extras.h"
#include "model/paths.h"

#include <string.h>

static struct mt_words paths_of(const struct mt_def *def, enum mt_job_key key) {
    if (key == MT_KEY_ITEMS_FROM)
        return def->extras ? def->extras->lists : (struct mt_words){0};
    struct mt_reader fields =
        def->is_stand_in ? def->extras->fields : mt_reader_of(def->command, def->command_size);
    for (struct mt_field field; mt_next_field(&fields, &field);)
        if (field.tag == key && mt_field_text(field))
            return (struct mt_words){(const char *)field.value.at, field.value.left};
    return (struct mt_words){0};
}

static const char *blank_placeholders(mt_buf *out, const char *text) {
    out->count = 0;
    while (*text) {
        struct mt_placeholder_match match = mt_placeholder_at(text, true);
        MT_PUSH(*out, match.length > 0 ? MT_UNKNOWN_PART : (uint8_t)*text);
        text += MT_MAX(match.length, 1);
    }
    return mt_buf_text(out);
}

static const char *tidy(struct mt_file_index *index, const char *path) {
    index->paths_seen++;
    return mt_path_tidy(&index->tidy, index->start_dir, NULL, path);
}

void mt_visit_paths(struct mt_file_index *index, const struct mt_def *def, enum mt_job_key key,
                    mt_named_path_fn *visit, void *context) {
    struct mt_words entries = paths_of(def, key);
    const char *written;
    for (uint32_t entry = 0; (written = mt_words_next(&entries)); entry++) {
        bool varies = key != MT_KEY_ITEMS_FROM && strchr(written, '{');
        if (!varies || def->is_stand_in) {
            written = varies ? blank_placeholders(&index->filled, written) : written;
            visit(context, (struct mt_named_path){tidy(index, written), entry, MT_NONE});
            continue;
        }
        for (uint32_t position = 0; position < def->task_count; position++) {
            struct mt_instance instance = mt_instance_of(def, def->first_task + position, 1);
            mt_expansion_fill(&index->expansion, &instance);
            const char *path = mt_expansion_text(&index->expansion, written, &index->filled);
            visit(context, (struct mt_named_path){tidy(index, path), entry,
                                                  def->array ? position : MT_NONE});
        }
    }
}

size_t mt_folder_length(const char *path, size_t length) {
    const char *slash = memrchr(path, '/', length);
    return slash ? (size_t)(slash - path) : 0;
}

/* Whether `rest`, which follows the pattern's start, may be one of the folders on its way. */
static bool may_be_folder_of(const struct mt_output_pattern *pattern, const char *rest) {
    size_t length = strlen(rest);
    for (const char *slash = pattern->end; (slash = strchr(slash, '/')); slash++) {
        size_t known = (size_t)(slash - pattern->end);
        bool says_anything = known > 0 || *pattern->start;
        if (says_anything && length > known &&
            memcmp(rest + length - known, pattern->end, known) == 0)
            return true;
    }
    return false;
}

bool mt_pattern_fits(const struct mt_output_pattern *pattern, const char *path) {
    if (!mt_text_starts_with(path, pattern->start))
        return mt_path_is_below(pattern->start, path);
    path += strlen(pattern->start);
    size_t end_length = strlen(pattern->end);
    for (size_t length = strlen(path); length > end_length; length = mt_folder_length(path, length))
        if (memcmp(path + length - end_length, pattern->end, end_length) == 0)
            return true;
    return may_be_folder_of(pattern, path);
}

struct indexing {
    struct mt_workload *workload;
    uint32_t def;
    mt_early_readers *found;
    struct mt_map is_found;
};

uint64_t mt_key_below(const char *folder, size_t length) {
    return mt_hash_pair(mt_hash_bytes(folder, length), '/');
}

static void add_member(const struct indexing *indexing, uint64_t key, struct mt_named_path named) {
    struct mt_file_index *index = indexing->workload->files;
    uint32_t id = mt_map_get(&index->first_maker, key);
    if (id == MT_NONE || index->makers.at[id].def != indexing->def ||
        index->makers.at[id].entry != named.entry) {
        MT_PUSH(index->makers, (struct mt_maker){indexing->def, named.entry, 0, MT_NONE, id});
        mt_map_put(&index->first_maker, key, id = (uint32_t)index->makers.count - 1);
    }
    struct mt_maker *maker = &index->makers.at[id];
    maker->count = named.position == MT_NONE ? indexing->workload->defs.at[indexing->def].task_count
                                             : maker->count + 1;
    if (named.position == MT_NONE)
        return;
    MT_PUSH(index->members, (struct mt_chained){named.position, maker->first_member});
    maker->first_member = (uint32_t)index->members.count - 1;
}

static void add_maker(void *context, struct mt_named_path named) {
    const struct indexing *indexing = context;
    struct mt_file_index *index = indexing->workload->files;
    const struct mt_def *def = &indexing->workload->defs.at[indexing->def];
    const char *unknown = def->is_stand_in ? strchr(named.path, MT_UNKNOWN_PART) : NULL;
    if (unknown) {
        MT_PUSH(index->patterns,
                (struct mt_output_pattern){indexing->def,
                                           mt_strndup(named.path, (size_t)(unknown - named.path)),
                                           mt_strdup(strrchr(unknown, MT_UNKNOWN_PART) + 1)});
        return;
    }
    size_t length = strlen(named.path);
    add_member(indexing, mt_hash_bytes(named.path, length), named);
    while ((length = mt_folder_length(named.path, length)) > 0)
        add_member(indexing, mt_key_below(named.path, length), named);
}

static struct mt_file_index *index_of(struct mt_workload *workload) {
    if (!workload->files) {
        workload->files = mt_alloc(1, sizeof *workload->files);
        workload->files->start_dir = workload->start_dir ? workload->start_dir : "";
    }
    return workload->files;
}

struct mt_file_index *mt_index_outputs(struct mt_workload *workload) {
    if (!workload->has_outputs)
        return NULL;
    struct mt_file_index *index = index_of(workload);
    for (; index->makers_indexed < workload->defs.count; index->makers_indexed++)
        mt_visit_paths(index, &workload->defs.at[index->makers_indexed], MT_KEY_OUTPUTS, add_maker,
                       &(struct indexing){.workload = workload, .def = index->makers_indexed});
    return index;
}

void mt_file_index_destroy(struct mt_file_index *index) {
    if (!index)
        return;
    MT_EACH (pattern, index->patterns) {
        free(pattern->start);
        free(pattern->end);
    }
    mt_map_release(&index->first_maker);
    mt_map_release(&index->first_reader);
    mt_expansion_release(&index->expansion);
    MT_RELEASE(index->makers);
    MT_RELEASE(index->members);
    MT_RELEASE(index->readers);
    MT_RELEASE(index->patterns);
    MT_RELEASE(index->filled);
    MT_RELEASE(index->tidy);
    free(index);
}

bool mt_def_has_made_list(struct mt_workload *workload, uint32_t def) {
    struct mt_words lists = paths_of(&workload->defs.at[def], MT_KEY_ITEMS_FROM);
    struct mt_file_index *index = lists.size > 0 ? mt_index_outputs(workload) : NULL;
    while (index && lists.size > 0) {
        const char *path = tidy(index, mt_words_next(&lists));
        for (size_t length = strlen(path); length > 0; length = mt_folder_length(path, length))
            for (uint32_t id = mt_map_get(&index->first_maker, mt_hash_bytes(path, length));
                 id != MT_NONE; id = index->makers.at[id].next)
                if (index->makers.at[id].def != def &&
                    !workload->defs.at[index->makers.at[id].def].is_withdrawn)
                    return true;
    }
    return false;
}

/* A reader is found under each folder on its path too, since any of them may be an output. */
static void add_reader(void *context, struct mt_named_path named) {
    const struct indexing *indexing = context;
    struct mt_file_index *index = indexing->workload->files;
    for (size_t length = strlen(named.path); length > 0;
         length = mt_folder_length(named.path, length)) {
        uint64_t key = mt_hash_bytes(named.path, length);
        uint32_t first = mt_map_get(&index->first_reader, key);
        if (first != MT_NONE && index->readers.at[first].value == indexing->def)
            return;
        mt_map_put(&index->first_reader, key, (uint32_t)index->readers.count);
        MT_PUSH(index->readers, (struct mt_chained){indexing->def, first});
    }
}

static void find_readers_of(void *context, struct mt_named_path named) {
    struct indexing *indexing = context;
    struct mt_workload *workload = indexing->workload;
    const struct mt_file_index *index = workload->files;
    size_t length = strlen(named.path);
    uint64_t key = mt_hash_bytes(named.path, length);
    uint32_t id = mt_map_get(&index->first_reader, key);
    if (id == MT_NONE || mt_map_tally(&indexing->is_found, key) > 0)
        return;
    for (; id != MT_NONE; id = index->readers.at[id].next) {
        uint32_t def = index->readers.at[id].value;
        if (!workload->defs.at[def].is_withdrawn && mt_map_tally(&indexing->is_found, def) == 0)
            MT_PUSH(
                *indexing->found,
                (struct mt_early_reader){def, mt_arena_text(&workload->arena, named.path, length)});
    }
}

void mt_find_early_readers(struct mt_workload *workload, uint32_t maker, mt_early_readers *found) {
    if (!workload->has_outputs || paths_of(&workload->defs.at[maker], MT_KEY_OUTPUTS).size == 0)
        return;
    struct mt_file_index *index = index_of(workload);
    struct indexing indexing = {.workload = workload, .found = found};
    for (; index->readers_indexed < workload->order.count; index->readers_indexed++) {
        const struct mt_def *def = &workload->defs.at[indexing.def = index->readers_indexed];
        mt_visit_paths(index, def, MT_KEY_INPUTS, add_reader, &indexing);
        mt_visit_paths(index, def, MT_KEY_ITEMS_FROM, add_reader, &indexing);
    }
    mt_visit_paths(index, &workload->defs.at[maker], MT_KEY_OUTPUTS, find_readers_of, &indexing);
    mt_map_release(&indexing.is_found);
}
