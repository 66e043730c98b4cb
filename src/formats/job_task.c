#include "formats/job_task.h"

#include "base/text.h"
#include "formats/items.h"
#include "formats/job_checks.h"
#include "formats/job_requests.h"
#include "formats/key_rules.h"
#include "formats/product.h"
#include "formats/recipe.h"
#include "formats/settings.h"
#include "model/columns.h"

#include <string.h>

/* Each of these keys means something only if the task also has one of the `needed` keys. */
static const struct {
    enum mt_job_key key;
    uint64_t needed;
    const char *needed_text;
} prerequisites[] = {
    {MT_KEY_MAX_PARALLEL, MT_ELEMENT_KEYS, "\"array\", \"items\", \"items_from\" or \"product\""},
    {MT_KEY_HEADER, MT_BIT_OF(ITEMS_FROM), "\"items_from\""},
    {MT_KEY_PROCS_PER_NODE, MT_WHOLE_NODE_KEYS, "\"nodes\" or \"hosts\""},
    {MT_KEY_LAUNCH, MT_WIDTH_KEYS, "\"procs\", \"nodes\" or \"hosts\""},
};

struct key_set {
    cJSON *tree;
    const cJSON *values[MT_KEY_COUNT];
    uint64_t given; /* with a value */
    uint64_t nulls; /* as null, which turns a default off */
};

struct mt_task_reader {
    struct mt_read_options options;
    struct key_set defaults, own;
    uint64_t set_keys;            /* the defaults that --set gave */
    uint64_t defaults_from_items; /* the requests among the defaults that hold {item} */
    uint64_t keys_in_use;         /* by any task so far */
    struct mt_job_draft task;
    mt_buf encoded;
    struct mt_task_fault fault;
    const char *defaults_text;
    bool has_warned_of_columns, allows_stand_ins;
};

struct mt_task_reader *mt_task_reader_create(struct mt_workload *workload,
                                             const struct mt_read_options *options) {
    struct mt_task_reader *reader = mt_alloc(1, sizeof *reader);
    reader->options = *options;
    reader->task.workload = workload;
    reader->task.list_folder = options->list_folder;
    reader->task.is_script_literal = options->format == MT_FORMAT_COMMANDS;
    return reader;
}

void mt_task_reader_destroy(struct mt_task_reader *reader) {
    cJSON_Delete(reader->defaults.tree);
    cJSON_Delete(reader->own.tree);
    MT_RELEASE(reader->task.args);
    MT_RELEASE(reader->task.shell);
    MT_RELEASE(reader->task.env);
    MT_RELEASE(reader->task.fields);
    MT_RELEASE(reader->task.script);
    MT_RELEASE(reader->task.series);
    MT_RELEASE(reader->task.request_use.columns);
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        MT_RELEASE(reader->task.forwards[kind]);
    MT_RELEASE(reader->task.use.columns);
    MT_RELEASE(reader->task.use.rules);
    MT_RELEASE(reader->encoded);
    free(reader);
}

void mt_task_reader_allow_stand_ins(struct mt_task_reader *reader) {
    reader->allows_stand_ins = true;
}

struct mt_task_fault mt_task_reader_fault(const struct mt_task_reader *reader) {
    struct mt_task_fault fault = reader->fault;
    struct mt_error unused;
    enum mt_job_key key;
    fault.in_settings = fault.in_defaults && fault.key &&
                        mt_task_key_find(fault.key, &key, &unused) &&
                        (reader->set_keys & UINT64_C(1) << key);
    return fault;
}

static bool collect_keys(struct mt_task_reader *reader, struct key_set *set,
                         struct mt_error *error) {
    for (const cJSON *member = set->tree->child; member; member = member->next) {
        enum mt_job_key key;
        if (mt_json_is_ignored_key(member->string))
            continue;
        reader->fault = (struct mt_task_fault){.key = member->string};
        if (!mt_task_key_find(member->string, &key, error))
            return false;
        if (set->values[key])
            return mt_fail(error, "duplicate key \"%s\"", member->string);
        set->values[key] = member;
        *(cJSON_IsNull(member) ? &set->nulls : &set->given) |= mt_key_bit(key);
    }
    return true;
}

static bool check_conflicts(struct mt_task_reader *reader, uint64_t keys, struct mt_error *error) {
    const char *culprit = mt_keys_find_conflict(keys, error);
    if (culprit)
        reader->fault = (struct mt_task_fault){.key = culprit};
    return !culprit;
}

/* A default gives way where it cannot apply, so that one file can mix kinds of tasks. */
static uint64_t applicable_defaults(const struct mt_task_reader *reader) {
    uint64_t own = reader->own.given;
    uint64_t keys = reader->defaults.given & ~reader->own.nulls &
                    ~(own & ~(MT_BIT_OF(ENV) | MT_BIT_OF(RESOURCES)));
    keys &= ~mt_keys_excluded_by(own);
    if (!((own | keys) & MT_ELEMENT_KEYS))
        keys &= ~reader->defaults_from_items;
    for (size_t i = 0; i < MT_COUNT_OF(prerequisites); i++)
        if (!((own | keys) & prerequisites[i].needed))
            keys &= ~mt_key_bit(prerequisites[i].key);
    return keys;
}

static bool check_prerequisites(struct mt_task_reader *reader, uint64_t keys,
                                struct mt_error *error) {
    for (size_t i = 0; i < MT_COUNT_OF(prerequisites); i++) {
        if ((keys & mt_key_bit(prerequisites[i].key)) && !(keys & prerequisites[i].needed)) {
            reader->fault = (struct mt_task_fault){.key = mt_job_key_names[prerequisites[i].key]};
            return mt_fail(error, "\"%s\" needs %s", reader->fault.key,
                           prerequisites[i].needed_text);
        }
    }
    return true;
}

static void begin_task(struct mt_job_draft *task) {
    task->draft = mt_draft_default();
    task->command = (struct mt_command){0};
    task->series.count = task->request_use.columns.count = task->varying_keys = 0;
    task->request_use.uses_item = false;
    task->args.count = task->shell.count = task->env.count = task->fields.count = 0;
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        task->forwards[kind].count = 0;
    task->use.columns.count = task->use.rules.count = 0;
    task->use.uses_item = task->use.is_padded = task->use.has_columns = task->has_header = false;
    task->use.uses_row = false;
    task->items_path = NULL;
    task->product = NULL;
}

static bool read_values(struct mt_task_reader *reader, const struct key_set *set, uint64_t keys,
                        struct mt_error *error) {
    for (; keys; keys &= keys - 1) {
        enum mt_job_key key = (enum mt_job_key)__builtin_ctzll(keys);
        reader->fault = (struct mt_task_fault){.key = mt_job_key_names[key],
                                               .names_key = true,
                                               .in_defaults = set == &reader->defaults};
        if (!mt_job_key_read(&reader->task, key, set->values[key], error))
            return false;
    }
    reader->fault = (struct mt_task_fault){0};
    return true;
}

static bool read_task_values(struct mt_task_reader *reader, uint64_t inherited, uint64_t own,
                             struct mt_error *error) {
    const uint64_t early = MT_BIT_OF(SHELL) | MT_BIT_OF(ARRAY);
    return read_values(reader, &reader->defaults, inherited & early, error) &&
           read_values(reader, &reader->own, own & early, error) &&
           read_values(reader, &reader->defaults, inherited & ~early, error) &&
           read_values(reader, &reader->own, own & ~early, error);
}

static bool apply_settings(struct mt_task_reader *reader, struct mt_error *error) {
    struct key_set settings = {.tree = mt_settings_parse(reader->options.settings, error)};
    bool valid = settings.tree && collect_keys(reader, &settings, error);
    if (valid)
        mt_settings_apply(reader->defaults.tree, settings.tree);
    reader->set_keys = settings.given;
    reader->fault = (struct mt_task_fault){0};
    cJSON_Delete(settings.tree);
    return valid;
}

bool mt_task_reader_set_defaults(struct mt_task_reader *reader, const char *value,
                                 struct mt_error *error) {
    struct key_set *defaults = &reader->defaults;
    reader->defaults_text = value;
    defaults->tree = mt_json_parse(value ? value : "{}");
    if (!cJSON_IsObject(defaults->tree))
        return mt_fail(error, "must be an object, not %s", mt_json_kind(defaults->tree));
    bool valid = apply_settings(reader, error) && collect_keys(reader, defaults, error) &&
                 check_conflicts(reader, defaults->given, error);
    if (valid && (defaults->given & MT_BIT_OF(ID))) {
        reader->fault = (struct mt_task_fault){.key = "id"};
        valid = mt_fail(error, "\"id\" cannot have a default: ids are unique");
    }
    if (!valid) {
        reader->fault.in_defaults = true;
        return false;
    }
    /* The defaults are read once by themselves, so that a bad one is reported even if no task uses
     * it. A task may bring its own shell, so the command is not checked against the default one. */
    size_t edge_count = reader->task.workload->edges.count;
    begin_task(&reader->task);
    valid = read_values(reader, defaults, defaults->given, error);
    for (enum mt_job_key key = 0; key < MT_KEY_COUNT; key++)
        if (defaults->values[key] && mt_request_needs_item(key, defaults->values[key]))
            reader->defaults_from_items |= mt_key_bit(key);
    mt_array_destroy(reader->task.draft.array);
    reader->task.workload->edges.count = edge_count;
    return valid;
}

bool mt_task_reader_finish(struct mt_task_reader *reader, struct mt_error *error) {
    if (check_prerequisites(reader, reader->keys_in_use | reader->set_keys, error) ||
        reader->task.workload->defs.count == 0)
        return true;
    reader->fault.in_defaults = true;
    return false;
}

static bool collect_own_keys(struct mt_task_reader *reader, const char *value,
                             struct mt_error *error) {
    struct key_set *own = &reader->own;
    cJSON_Delete(own->tree);
    *own = (struct key_set){.tree = mt_json_parse(value)};
    reader->fault = (struct mt_task_fault){0};
    if (cJSON_IsObject(own->tree))
        return collect_keys(reader, own, error);
    own->values[MT_KEY_COMMAND] = own->tree;
    own->given = MT_BIT_OF(COMMAND);
    return cJSON_IsString(own->tree) ||
           mt_fail(error, "a task must be an object or a command string, not %s",
                   mt_json_kind(own->tree));
}

static bool may_have_columns(const struct mt_task_reader *reader, uint64_t inherited) {
    const struct key_set *set = inherited & MT_BIT_OF(HEADER) ? &reader->defaults : &reader->own;
    uint64_t keys = inherited | reader->own.given;
    return (keys & MT_BIT_OF(PRODUCT)) ||
           ((keys & MT_BIT_OF(ITEMS_FROM)) && !cJSON_IsFalse(set->values[MT_KEY_HEADER]));
}

static bool fail_in_key(struct mt_task_reader *reader, enum mt_job_key key) {
    reader->fault = (struct mt_task_fault){.key = mt_job_key_names[key],
                                           .names_key = true,
                                           .in_defaults = !(reader->own.given & mt_key_bit(key))};
    return false;
}

static bool read_items_file(struct mt_task_reader *reader, struct mt_error *error) {
    struct mt_job_draft *task = &reader->task;
    if (task->product)
        return mt_product_read_files(task, error) || fail_in_key(reader, MT_KEY_PRODUCT);
    for (size_t i = 0; reader->options.items && i < reader->options.items->count; i++)
        if (!mt_items_add(task->workload, task->draft.array, reader->options.items->at[i], error))
            return mt_fail_in(error, "item %zu ", i + 1);
    if (!task->items_path)
        return true;
    task->items_path = mt_list_path(task, task->items_path);
    bool is_stated = task->has_header || task->use.columns.count > 0 ||
                     (task->use.has_columns && task->request_use.columns.count > 0);
    task->draft.array->source = task->request_use.uses_item ? task->items_path : NULL;
    bool is_table = is_stated || (task->use.has_columns && mt_is_named_as_table(task->items_path));
    if (is_table && !is_stated)
        mt_warn_of_assumed_header(task->workload, task->draft.line, task->items_path);
    if (is_table ? mt_items_read_table(task->workload, task->draft.array, task->items_path,
                                       mt_words_of(&task->use.columns),
                                       mt_words_of(&task->request_use.columns),
                                       MT_COLUMNS_MUST_EXIST, error)
                 : mt_items_read(task->workload, task->draft.array, task->items_path, error)) {
        if (is_table)
            task->draft.array->table->names_row = task->use.uses_row;
        if (task->draft.array->count == 0)
            MT_PUSH(task->workload->warnings, mt_format("%s holds no items", task->items_path));
        return true;
    }
    return fail_in_key(reader, MT_KEY_ITEMS_FROM);
}

static bool finish_requests(struct mt_task_reader *reader, struct mt_error *error) {
    for (uint64_t keys = reader->task.varying_keys; keys; keys &= keys - 1) {
        enum mt_job_key key = (enum mt_job_key)__builtin_ctzll(keys);
        if (!mt_job_request_finish(&reader->task, key, error))
            return fail_in_key(reader, key);
    }
    return true;
}

/* A stray {item.COLUMN} only gets a warning, since it may be a Python format string. */
static void warn_of_columns(struct mt_task_reader *reader) {
    const struct mt_job_draft *task = &reader->task;
    if (reader->has_warned_of_columns || task->use.has_columns || reader->encoded.count == 0 ||
        !memmem(reader->encoded.at, reader->encoded.count, "{item.", strlen("{item.")))
        return;
    reader->has_warned_of_columns = true;
    MT_PUSH(task->workload->warnings,
            mt_format("%s:%u: {item.COLUMN} stays as it is, because the task has no table with a "
                      "header under \"items_from\"",
                      task->workload->source, task->draft.line));
}

static void complete_command(struct mt_job_draft *task) {
    struct mt_command *command = &task->command;
    mt_command_take_fields(command, mt_reader_of(task->fields.at, task->fields.count));
    if (command->kind == MT_COMMAND_SHELL)
        command->shell = mt_words_of(&task->shell);
    command->args = mt_words_of(&task->args);
    command->env = mt_words_of(&task->env);
    command->columns = mt_words_of(&task->use.columns);
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        command->forwards[kind] = mt_words_of(&task->forwards[kind]);
}

static bool check_has_command(const struct mt_task_reader *reader, struct mt_error *error) {
    return reader->task.command.kind != MT_COMMAND_NONE || !reader->options.needs_commands ||
           mt_fail(error, "the task has no \"command\" or \"call\"");
}

static bool finish_task(struct mt_task_reader *reader, struct mt_error *error) {
    struct mt_job_draft *task = &reader->task;
    if (!check_has_command(reader, error))
        return false;
    if (task->use.uses_item && !task->draft.array)
        return mt_fail(error, "{item} needs \"array\", \"items\", \"items_from\" or \"product\"; "
                              "write {{item}} for the text itself");
    if (task->command.kind == MT_COMMAND_ARGV && (reader->own.given & MT_BIT_OF(SHELL))) {
        reader->fault = (struct mt_task_fault){.key = "shell"};
        return mt_fail(
            error, "\"shell\" needs a \"command\" that is a string; a list is run without a shell");
    }
    complete_command(task);
    task->draft.shape.is_call = task->command.kind == MT_COMMAND_CALL;
    reader->encoded.count = 0;
    if (task->command.kind != MT_COMMAND_NONE)
        mt_command_encode(&reader->encoded, &task->command);
    task->draft.command = mt_reader_of(reader->encoded.at, reader->encoded.count);
    warn_of_columns(reader);
    return reader->encoded.count <= MT_LONGEST_COMMAND_BYTES ||
           mt_fail(error, "the command and its environment are longer than the limit of %d MiB",
                   MT_LONGEST_COMMAND_BYTES >> 20);
}

static bool complete_task(struct mt_task_reader *reader, const char *value,
                          struct mt_error *error) {
    struct mt_job_draft *task = &reader->task;
    if (reader->allows_stand_ins)
        mt_recipe_keep(task, value, reader->defaults_text, reader->options.settings);
    if (read_items_file(reader, error) && finish_requests(reader, error)) {
        if (!finish_task(reader, error))
            return false;
        if (mt_job_check_items(task, error))
            return mt_job_check_script(task, error);
    }
    /* The fault is in a list, which a task may be about to make anew. */
    if (!task->draft.extras)
        return false;
    if (reader->fault.key)
        mt_error_prefix(error, "%s: ", reader->fault.key);
    reader->fault = (struct mt_task_fault){0};
    mt_recipe_stand_in(task, error->text);
    return check_has_command(reader, error);
}

bool mt_task_reader_add(struct mt_task_reader *reader, const char *value, uint32_t line,
                        struct mt_error *error) {
    if (!collect_own_keys(reader, value, error) ||
        !check_conflicts(reader, reader->own.given, error))
        return false;
    uint64_t inherited = applicable_defaults(reader);
    reader->keys_in_use |= inherited | reader->own.given;
    begin_task(&reader->task);
    reader->task.draft.line = line;
    reader->task.use.has_columns = may_have_columns(reader, inherited);
    if (check_prerequisites(reader, inherited | reader->own.given, error) &&
        read_task_values(reader, inherited, reader->own.given, error) &&
        complete_task(reader, value, error))
        return mt_workload_add(reader->task.workload, &reader->task.draft, error);
    mt_array_destroy(reader->task.draft.array);
    return false;
}
