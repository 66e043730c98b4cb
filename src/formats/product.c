#include "formats/product.h"

#include "base/text.h"
#include "formats/items.h"
#include "formats/recipe.h"
#include "model/product.h"

#include <string.h>

struct file_entry {
    const char *path;
    const cJSON *header; /* or NULL */
};

static bool read_file_entry(const cJSON *value, struct file_entry *file, struct mt_error *error) {
    static const char *const keys[] = {"from", "header", NULL};
    *file = (struct file_entry){0};
    if (!mt_json_object(value, error))
        return false;
    for (const cJSON *member = value->child; member; member = member->next) {
        int key;
        if (mt_json_is_ignored_key(member->string))
            continue;
        if (!mt_json_find_key(member->string, keys, &key, error))
            return false;
        if (key == 0 && (!cJSON_IsString(member) || *member->valuestring == '\0'))
            return mt_fail(error, "from: must be the name of a file");
        if (key == 1 && !cJSON_IsBool(member))
            return mt_fail(error, "header: must be true or false, not %s", mt_json_kind(member));
        if (key == 0)
            file->path = member->valuestring;
        else
            file->header = member;
    }
    return file->path || mt_fail(error, "lacks \"from\", the name of a file");
}

static bool read_values(struct mt_workload *workload, struct mt_entry *entry, const cJSON *value,
                        struct mt_error *error) {
    if (cJSON_IsString(value)) {
        size_t width = mt_ranges_padding(value->valuestring);
        if (width > MT_WIDEST_ITEM_NUMBER)
            return mt_fail(error, "zeros pad a number to at most %d digits", MT_WIDEST_ITEM_NUMBER);
        entry->width = (uint32_t)width;
        return (entry->values = mt_array_of_ranges(value->valuestring, error)) != NULL;
    }
    entry->values = mt_alloc(1, sizeof *entry->values);
    if (cJSON_IsObject(value))
        return read_file_entry(value, &(struct file_entry){0}, error);
    if (!cJSON_IsArray(value))
        return mt_fail(error,
                       "must be a list, a range such as \"1-5\", or {\"from\": FILE}, not %s",
                       mt_json_kind(value));
    for (const cJSON *listed = value->child; listed; listed = listed->next) {
        const char *item;
        if (!mt_json_as_typed(listed, &item, error) ||
            !mt_items_add(workload, entry->values, item, error))
            return mt_fail_in(error, "entry %u ", entry->values->count + 1);
    }
    return true;
}

bool mt_product_read(struct mt_job_draft *task, const cJSON *value, struct mt_error *error) {
    task->draft.array = mt_alloc(1, sizeof *task->draft.array);
    struct mt_product *product = task->draft.array->product = mt_alloc(1, sizeof *product);
    task->product = value;
    if (!mt_json_object(value, error))
        return false;
    for (const cJSON *member = value->child; member; member = member->next) {
        const char *name = member->string;
        if (mt_json_is_ignored_key(name))
            continue;
        if (*name == '\0' || strpbrk(name, "{}") || mt_text_has_control(name))
            return mt_fail(error, "\"%.60s\" cannot be the NAME of {item.NAME}", name);
        if (product->entries.count == MT_MOST_ENTRIES)
            return mt_fail(error, "has more entries than the limit of %d", MT_MOST_ENTRIES);
        MT_PUSH(product->entries, (struct mt_entry){.name = mt_arena_text(&task->workload->arena,
                                                                          name, strlen(name))});
        if (!read_values(task->workload, &MT_LAST(product->entries), member, error))
            return mt_fail_in(error, "%.60s: ", name);
    }
    return product->entries.count > 0 ||
           mt_fail(error, "needs an entry, as in {\"temp\": [300, 350], \"seed\": \"1-5\"}");
}

/* Returns whether the entry is a file. */
static bool file_of(const struct mt_job_draft *task, const struct mt_entry *entry,
                    struct file_entry *file) {
    struct mt_error unused;
    const cJSON *value = cJSON_GetObjectItemCaseSensitive(task->product, entry->name);
    return cJSON_IsObject(value) && read_file_entry(value, file, &unused);
}

static bool is_surely_table(struct file_entry file) {
    return file.header ? cJSON_IsTrue(file.header) : mt_is_named_as_table(file.path);
}

/* Collects the named columns that the entry's file may hold. Returns whether one of them can be in
 * no other file. */
static bool collect_columns(const struct mt_job_draft *task, const struct mt_entry *entry,
                            const struct mt_item_use *use, mt_buf *columns) {
    const struct mt_product *product = task->draft.array->product;
    bool has_other_table = false, needs_table = false;
    struct file_entry file;
    MT_EACH (other, product->entries)
        has_other_table |= other != entry && file_of(task, other, &file) && is_surely_table(file);
    for (struct mt_words names = mt_words_of(&use->columns); names.size > 0;) {
        const char *name = mt_words_next(&names), *column = mt_entry_column_in(entry, name);
        const struct mt_entry *namesake = mt_product_entry_named(product, name);
        if (namesake && !file_of(task, namesake, &file))
            continue;
        mt_words_add(columns, column ? column : name);
        needs_table |= column || (!namesake && !has_other_table);
    }
    return needs_table;
}

static bool read_file(struct mt_job_draft *task, struct mt_entry *entry, struct file_entry file,
                      bool may_guess_table, struct mt_error *error) {
    struct mt_workload *workload = task->workload;
    const char *path = mt_list_path(task, file.path);
    mt_buf columns = {0}, requested = {0};
    bool needs_table = collect_columns(task, entry, &task->use, &columns);
    needs_table |= collect_columns(task, entry, &task->request_use, &requested);
    entry->values->source = task->request_use.uses_item ? path : NULL;
    bool is_table = is_surely_table(file) || (!file.header && needs_table && may_guess_table);
    bool valid = is_table
                     ? mt_items_read_table(workload, entry->values, path, mt_words_of(&columns),
                                           mt_words_of(&requested), MT_COLUMNS_MAY_LACK, error)
                     : mt_items_read(workload, entry->values, path, error);
    bool is_requested = requested.count > 0 && needs_table;
    MT_RELEASE(columns);
    MT_RELEASE(requested);
    if (!valid)
        return mt_fail_in(error, "%.60s: ", entry->name);
    if (entry->values->count == 0)
        MT_PUSH(workload->warnings, mt_format("%s holds no items", path));
    if (!is_table)
        return true;
    entry->values->table->names_row = task->use.uses_row;
    bool is_stated = file.header != NULL || is_requested;
    MT_EACH (column, entry->values->table->columns)
        is_stated |= column->role == MT_COLUMN_NAMED;
    if (!is_stated)
        mt_warn_of_assumed_header(workload, task->draft.line, path);
    return true;
}

static bool find_named(struct mt_array *array, struct mt_words names, struct mt_error *error) {
    for (const char *name; (name = mt_words_next(&names));) {
        struct mt_column column;
        if (!mt_array_find_column(array, name, &column, error))
            return false;
        MT_PUSH(array->product->named, column);
        struct mt_table *table = array->product->entries.at[column.entry].values->table;
        if (table && column.field == MT_NONE)
            table->names_row = true;
    }
    return true;
}

/* An element's item becomes one variable, so the longest values must fit in it together. */
static bool check_values(const struct mt_product *product, struct mt_error *error) {
    size_t item_bytes = 0;
    MT_EACH (entry, product->entries) {
        const struct mt_table *table = entry->values->table;
        size_t longest = MT_WIDEST_ITEM_NUMBER;
        MT_EACH (item, entry->values->items) {
            if (!table && strchr(*item, MT_COLUMN_SEPARATOR))
                return mt_fail(error, "%.60s: a value cannot hold the control character 0x1F",
                               entry->name);
            longest = MT_MAX(longest, strlen(*item));
        }
        item_bytes += strlen(entry->name) + longest + 2;
        for (size_t i = 0; table && i < table->columns.count; i++)
            item_bytes += strlen(entry->name) + strlen(table->columns.at[i].name) + 2;
    }
    return item_bytes <= MT_LONGEST_WORD_BYTES ||
           mt_fail(error, "an element's values are longer than the limit of %d KiB",
                   MT_LONGEST_WORD_BYTES >> 10);
}

bool mt_product_read_files(struct mt_job_draft *task, struct mt_error *error) {
    struct mt_array *array = task->draft.array;
    struct file_entry file;
    /* Among several files that could hold a column, none is taken for a table unasked. */
    uint32_t doubtful = 0;
    MT_EACH (entry, array->product->entries)
        doubtful += file_of(task, entry, &file) && !file.header && !is_surely_table(file);
    MT_EACH (entry, array->product->entries)
        if (file_of(task, entry, &file) && !read_file(task, entry, file, doubtful == 1, error))
            return false;
    return find_named(array, mt_words_of(&task->use.columns), error) &&
           check_values(array->product, error) && mt_product_complete(array, error);
}
