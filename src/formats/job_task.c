#include "formats/job_task.h"

#include "base/text.h"
#include "formats/home.h"
#include "formats/items.h"
#include "formats/job_checks.h"
#include "formats/settings.h"

#include <string.h>

#define KEY(name) (UINT64_C(1) << MT_KEY_##name)
#define ELEMENT_KEYS (KEY(ARRAY) | KEY(ITEMS) | KEY(ITEMS_FROM))
#define WHOLE_NODE_KEYS (KEY(NODES) | KEY(HOSTS))
#define WIDTH_KEYS (KEY(PROCS) | WHOLE_NODE_KEYS)
#define FORWARD_KEYS (KEY(PIPE_FORWARD) | KEY(FILE_FORWARD))
#define IF_FOR_PROCESS(key, tag, name, type, flags, ...)                                           \
    | ((flags)&MT_NEEDS_PROCESS ? UINT64_C(1) << (tag) : 0)
#define PROCESS_KEYS (0 MT_JOB_KEYS(IF_FOR_PROCESS))

_Static_assert(MT_KEY_COUNT <= 64, "a set of keys is a 64-bit word");

/* A key of one side cannot stand beside a different key of the other. */
static const struct {
    uint64_t one, other;
    const char *why;
} conflicts[] = {
    {KEY(CALL), KEY(COMMAND), "a task runs one or the other"},
    {ELEMENT_KEYS, ELEMENT_KEYS, "a task has one source of elements"},
    {WIDTH_KEYS, WIDTH_KEYS, "a task's size is given in one way"},
    {WHOLE_NODE_KEYS, KEY(CPUS), "the task gets all slots of its nodes"},
    {WIDTH_KEYS, FORWARD_KEYS, "data is forwarded from a single process"},
    {KEY(CALL), PROCESS_KEYS, "a call runs inside the agent, not as a process"},
    {KEY(CALL), KEY(PROCS), "a call runs once per agent; use \"nodes\" or \"hosts\""},
};

/* A key that means something only beside one of some others. */
static const struct {
    enum mt_job_key key;
    uint64_t needed;
    const char *needed_text;
} prerequisites[] = {
    {MT_KEY_MAX_PARALLEL, ELEMENT_KEYS, "\"array\", \"items\" or \"items_from\""},
    {MT_KEY_HEADER, KEY(ITEMS_FROM), "\"items_from\""},
    {MT_KEY_PROCS_PER_NODE, WHOLE_NODE_KEYS, "\"nodes\" or \"hosts\""},
    {MT_KEY_LAUNCH, WIDTH_KEYS, "\"procs\", \"nodes\" or \"hosts\""},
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
    uint64_t set_keys;    /* the defaults that --set gave */
    uint64_t keys_in_use; /* by any task so far */
    struct mt_job_draft task;
    mt_buf encoded;
    struct mt_task_fault fault;
    bool has_warned_of_columns;
};

struct mt_task_reader *mt_task_reader_create(struct mt_workload *workload,
                                             const struct mt_read_options *options) {
    struct mt_task_reader *reader = mt_alloc(1, sizeof *reader);
    reader->options = *options;
    reader->task.workload = workload;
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
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        MT_RELEASE(reader->task.forwards[kind]);
    MT_RELEASE(reader->task.use.columns);
    MT_RELEASE(reader->task.use.rules);
    MT_RELEASE(reader->encoded);
    free(reader);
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

bool mt_task_key_exists(const char *key) {
    struct mt_error unused;
    int index;
    return strcmp(key, "tasks") != 0 && strcmp(key, "name") != 0 &&
           mt_json_find_key(key, mt_job_key_names, &index, &unused);
}

static uint64_t bit(enum mt_job_key key) {
    return UINT64_C(1) << key;
}

static const char *first_name(uint64_t keys) {
    return mt_job_key_names[__builtin_ctzll(keys)];
}

/* What other tools call our keys: too far off for a spelling suggestion. */
static const char *usual_name_for(const char *key) {
    static const char *const synonyms[][2] = {{"name", "id"},
                                              {"cmd", "command"},
                                              {"args", "command"},
                                              {"depends_on", "after"},
                                              {"depends", "after"},
                                              {"dependencies", "after"},
                                              {"deps", "after"},
                                              {"needs", "after"},
                                              {"cores", "cpus"},
                                              {"threads", "cpus"},
                                              {"mem", "memory"},
                                              {"timeout", "time_limit"},
                                              {"walltime", "time_limit"},
                                              {"ntasks", "procs"},
                                              {"np", "procs"},
                                              {"ranks", "procs"},
                                              {"environment", "env"},
                                              {"workdir", "cwd"},
                                              {"output", "stdout"}};
    for (size_t i = 0; i < MT_COUNT_OF(synonyms); i++)
        if (strcmp(key, synonyms[i][0]) == 0)
            return synonyms[i][1];
    return NULL;
}

bool mt_task_key_find(const char *name, enum mt_job_key *key, struct mt_error *error) {
    int index;
    bool is_known = mt_json_find_key(name, mt_job_key_names, &index, error);
    struct mt_suggestion usual = {.typed = name, .best = is_known ? NULL : usual_name_for(name)};
    if (usual.best)
        mt_error_set_unknown(error, "key", &usual);
    *key = (enum mt_job_key)index;
    return is_known;
}

bool mt_task_keys_conflict(const char *name, enum mt_job_key other) {
    struct mt_error unused;
    enum mt_job_key key;
    bool conflict = false;
    if (mt_task_key_find(name, &key, &unused) && key != other)
        for (size_t i = 0; i < MT_COUNT_OF(conflicts); i++)
            conflict |= ((conflicts[i].one & bit(key)) && (conflicts[i].other & bit(other))) ||
                        ((conflicts[i].one & bit(other)) && (conflicts[i].other & bit(key)));
    return conflict;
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
        *(cJSON_IsNull(member) ? &set->nulls : &set->given) |= bit(key);
    }
    return true;
}

static bool check_conflicts(struct mt_task_reader *reader, uint64_t keys, struct mt_error *error) {
    for (size_t i = 0; i < MT_COUNT_OF(conflicts); i++) {
        uint64_t one = keys & conflicts[i].one;
        uint64_t other = one ? keys & conflicts[i].other & ~(one & -one) : 0;
        if (other) {
            reader->fault = (struct mt_task_fault){.key = first_name(other)};
            return mt_fail(error, "\"%s\" cannot be used with \"%s\": %s", first_name(other),
                           first_name(one), conflicts[i].why);
        }
    }
    return true;
}

/* A default gives way where it cannot apply, so that one file can mix kinds of tasks. */
static uint64_t applicable_defaults(const struct mt_task_reader *reader) {
    uint64_t own = reader->own.given;
    uint64_t keys =
        reader->defaults.given & ~reader->own.nulls & ~(own & ~(KEY(ENV) | KEY(RESOURCES)));
    for (size_t i = 0; i < MT_COUNT_OF(conflicts); i++) {
        keys &= own & conflicts[i].one ? ~conflicts[i].other : ~UINT64_C(0);
        keys &= own & conflicts[i].other ? ~conflicts[i].one : ~UINT64_C(0);
    }
    for (size_t i = 0; i < MT_COUNT_OF(prerequisites); i++)
        if (!((own | keys) & prerequisites[i].needed))
            keys &= ~bit(prerequisites[i].key);
    return keys;
}

static bool check_prerequisites(struct mt_task_reader *reader, uint64_t keys,
                                struct mt_error *error) {
    for (size_t i = 0; i < MT_COUNT_OF(prerequisites); i++) {
        if ((keys & bit(prerequisites[i].key)) && !(keys & prerequisites[i].needed)) {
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
    task->args.count = task->shell.count = task->env.count = task->fields.count = 0;
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        task->forwards[kind].count = 0;
    task->use.columns.count = task->use.rules.count = 0;
    task->use.uses_item = task->use.is_padded = task->use.has_columns = task->has_header = false;
    task->items_path = NULL;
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
    const uint64_t early = KEY(SHELL) | KEY(ARRAY);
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
    defaults->tree = mt_json_parse(value ? value : "{}");
    if (!cJSON_IsObject(defaults->tree))
        return mt_fail(error, "must be an object, not %s", mt_json_kind(defaults->tree));
    bool valid = apply_settings(reader, error) && collect_keys(reader, defaults, error) &&
                 check_conflicts(reader, defaults->given, error);
    if (valid && (defaults->given & KEY(ID))) {
        reader->fault = (struct mt_task_fault){.key = "id"};
        valid = mt_fail(error, "\"id\" cannot have a default: ids are unique");
    }
    if (!valid) {
        reader->fault.in_defaults = true;
        return false;
    }
    /* A trial, so that a bad default is reported even if no task uses it. A task may bring its own
     * shell, so the default one does not judge the command. */
    size_t edge_count = reader->task.workload->edges.count;
    begin_task(&reader->task);
    valid = read_values(reader, defaults, defaults->given, error);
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
    own->given = KEY(COMMAND);
    return cJSON_IsString(own->tree) ||
           mt_fail(error, "a task must be an object or a command string, not %s",
                   mt_json_kind(own->tree));
}

static bool may_have_columns(const struct mt_task_reader *reader, uint64_t inherited) {
    const struct key_set *set = inherited & KEY(HEADER) ? &reader->defaults : &reader->own;
    return ((inherited | reader->own.given) & KEY(ITEMS_FROM)) &&
           !cJSON_IsFalse(set->values[MT_KEY_HEADER]);
}

static bool read_items_file(struct mt_task_reader *reader, struct mt_error *error) {
    struct mt_job_draft *task = &reader->task;
    if (!task->items_path)
        return true;
    task->items_path = mt_expand_home(task->workload, task->items_path, false);
    bool is_stated = task->has_header || task->use.columns.count > 0;
    bool is_table = is_stated || (task->use.has_columns && mt_is_named_as_table(task->items_path));
    if (is_table && !is_stated)
        MT_PUSH(task->workload->warnings,
                mt_format("%s:%u: the first row of %s is taken for its header; say so with "
                          "\"header\": true, or use false to make it a task too",
                          task->workload->source, task->draft.line, task->items_path));
    if (is_table ? mt_items_read_table(task->workload, task->draft.array, task->items_path,
                                       mt_words_of(&task->use.columns), error)
                 : mt_items_read(task->workload, task->draft.array, task->items_path, error)) {
        if (task->draft.array->count == 0)
            MT_PUSH(task->workload->warnings, mt_format("%s holds no items", task->items_path));
        return true;
    }
    reader->fault = (struct mt_task_fault){.key = "items_from",
                                           .names_key = true,
                                           .in_defaults = !(reader->own.given & KEY(ITEMS_FROM))};
    return false;
}

/* Not an error, because it may be meant for the program: a format string of Python, say. */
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

static bool finish_task(struct mt_task_reader *reader, struct mt_error *error) {
    struct mt_job_draft *task = &reader->task;
    if (task->command.kind == MT_COMMAND_NONE && reader->options.needs_commands)
        return mt_fail(error, "the task has no \"command\" or \"call\"");
    if (task->use.uses_item && !task->draft.array)
        return mt_fail(error, "{item} needs \"array\", \"items\" or \"items_from\"; write {{item}} "
                              "for the text itself");
    if (task->command.kind == MT_COMMAND_ARGV && (reader->own.given & KEY(SHELL))) {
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
    if (!mt_job_check_script(task, error))
        return false;
    return reader->encoded.count <= MT_LONGEST_COMMAND_BYTES ||
           mt_fail(error, "the command and its environment are longer than the limit of %d MiB",
                   MT_LONGEST_COMMAND_BYTES >> 20);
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
        read_items_file(reader, error) && finish_task(reader, error))
        return mt_workload_add(reader->task.workload, &reader->task.draft, error);
    mt_array_destroy(reader->task.draft.array);
    return false;
}
