#include "model/command.h"

#include "base/hash.h"
#include "base/text.h"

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

static const enum mt_job_key path_keys[MT_PATH_COUNT] = {[MT_PATH_CWD] = MT_KEY_CWD,
                                                         [MT_PATH_STDIN] = MT_KEY_STDIN,
                                                         [MT_PATH_STDOUT] = MT_KEY_STDOUT,
                                                         [MT_PATH_STDERR] = MT_KEY_STDERR};

/* Returns false for a field that has no member of its own. */
static bool take_field(struct mt_command *command, struct mt_field field) {
    struct mt_words words = {(const char *)field.value.at, field.value.left};
    switch (field.tag) {
    case MT_KEY_COMMAND:
    case MT_KEY_CALL:
        command->kind = field.tag == MT_KEY_CALL ? MT_COMMAND_CALL : MT_COMMAND_ARGV;
        command->args = words;
        return true;
    case MT_FIELD_SCRIPT:
        command->kind = MT_COMMAND_SHELL;
        command->args = words;
        command->script = words.at;
        return true;
    case MT_FIELD_SCRIPT_TO_RUN:
        command->args = words;
        return true;
    case MT_KEY_SHELL:
        command->shell = words;
        return true;
    case MT_KEY_ENV:
        command->env = words;
        return true;
    case MT_KEY_PIPE_FORWARD:
    case MT_KEY_FILE_FORWARD:
        command->forwards[field.tag == MT_KEY_PIPE_FORWARD ? MT_FORWARD_PIPE : MT_FORWARD_FILE] =
            words;
        return true;
    case MT_FIELD_ENVIRONMENT:
        command->environment = words.at;
        return true;
    case MT_FIELD_MANNERS:
        command->manners = (uint32_t)mt_field_number(field);
        return true;
    case MT_FIELD_COLUMNS:
        command->columns = words;
        return true;
    case MT_KEY_LAUNCH:
        command->launch = (enum mt_launch)mt_field_number(field);
        return true;
    case MT_KEY_PMC:
        command->is_pmc = true;
        return true;
    case MT_FIELD_ITEM_WIDTH:
        command->item_width = (uint32_t)mt_field_number(field);
        return true;
    default:
        for (int path = 0; path < MT_PATH_COUNT; path++) {
            if (field.tag == path_keys[path]) {
                command->paths[path] = words.at;
                return true;
            }
        }
        return false;
    }
}

void mt_command_take_fields(struct mt_command *command, struct mt_reader fields) {
    command->fields = fields;
    for (struct mt_field field; mt_next_field(&fields, &field);)
        take_field(command, field);
}

struct mt_command mt_command_decode(struct mt_reader encoded) {
    struct mt_command command = {0};
    mt_command_take_fields(&command, encoded);
    return command;
}

static void put_words_field(mt_buf *out, uint32_t tag, struct mt_words words) {
    if (words.size > 0)
        mt_put_field(out, tag, words.at, words.size);
}

void mt_command_encode(mt_buf *out, const struct mt_command *command) {
    if (command->kind != MT_COMMAND_SHELL) {
        put_words_field(out, command->kind == MT_COMMAND_CALL ? MT_KEY_CALL : MT_KEY_COMMAND,
                        command->args);
    } else if (!command->script || strcmp(command->script, command->args.at) == 0) {
        put_words_field(out, MT_FIELD_SCRIPT, command->args);
    } else {
        mt_put_text_field(out, MT_FIELD_SCRIPT, command->script);
        put_words_field(out, MT_FIELD_SCRIPT_TO_RUN, command->args);
    }
    put_words_field(out, MT_KEY_SHELL, command->shell);
    put_words_field(out, MT_KEY_ENV, command->env);
    mt_put_text_field(out, MT_FIELD_ENVIRONMENT, command->environment);
    put_words_field(out, MT_KEY_PIPE_FORWARD, command->forwards[MT_FORWARD_PIPE]);
    put_words_field(out, MT_KEY_FILE_FORWARD, command->forwards[MT_FORWARD_FILE]);
    put_words_field(out, MT_FIELD_COLUMNS, command->columns);
    for (int path = 0; path < MT_PATH_COUNT; path++)
        mt_put_text_field(out, path_keys[path], command->paths[path]);
    if (command->launch != MT_LAUNCH_ALL)
        mt_put_number_field(out, MT_KEY_LAUNCH, command->launch);
    if (command->is_pmc)
        mt_put_number_field(out, MT_KEY_PMC, true);
    if (command->manners != 0)
        mt_put_number_field(out, MT_FIELD_MANNERS, command->manners);
    if (command->item_width > 0)
        mt_put_number_field(out, MT_FIELD_ITEM_WIDTH, command->item_width);
    struct mt_reader rest = command->fields;
    for (struct mt_field field; mt_next_field(&rest, &field);)
        if (!take_field(&(struct mt_command){0}, field))
            mt_put_field(out, field.tag, field.value.at, field.value.left);
}

static struct mt_field field_of(const struct mt_command *command, enum mt_job_key key) {
    struct mt_reader rest = command->fields;
    for (struct mt_field field; mt_next_field(&rest, &field);)
        if (field.tag == key)
            return field;
    return (struct mt_field){0};
}

int64_t mt_command_number(const struct mt_command *command, enum mt_job_key key,
                          int64_t otherwise) {
    struct mt_field field = field_of(command, key);
    return field.value.left > 0 ? mt_field_number(field) : otherwise;
}

struct mt_words mt_command_words(const struct mt_command *command, enum mt_job_key key) {
    struct mt_reader value = field_of(command, key).value;
    return (struct mt_words){(const char *)value.at, value.left};
}

static bool is_valid_field(struct mt_field field) {
    if (field.tag == MT_FIELD_ITEM_WIDTH)
        return (uint64_t)mt_field_number(field) <= MT_WIDEST_ITEM_NUMBER;
    if (field.tag == MT_FIELD_ENVIRONMENT)
        return mt_field_text(field) != NULL;
    if (field.tag == MT_FIELD_CALLER || field.tag == MT_FIELD_MANNERS)
        return true;
    if (field.tag >= MT_KEY_COUNT)
        return field.tag >= MT_FIELD_SCRIPT && field.tag <= MT_FIELD_COLUMNS &&
               mt_field_text(field);
    const struct mt_key_row *key = &mt_job_keys[field.tag];
    return mt_key_is_number(key) ? mt_key_allows(key, mt_field_number(field))
                                 : mt_field_text(field) != NULL;
}

bool mt_command_is_valid(struct mt_reader encoded) {
    struct mt_command command = mt_command_decode(encoded);
    for (struct mt_field field; mt_next_field(&encoded, &field);)
        if (!is_valid_field(field))
            return false;
    for (const char *variable; (variable = mt_words_next(&command.env));)
        if (!strchr(variable, '='))
            return false;
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        while (mt_words_next(&command.forwards[kind]))
            if (!mt_words_next(&command.forwards[kind]))
                return false;
    return !encoded.bad && command.fields.left <= 2 * (size_t)MT_LONGEST_COMMAND_BYTES;
}

bool mt_command_is_sbatch_script(const struct mt_command *command) {
    const char *last[3] = {"", "", ""};
    bool has_starter = false;
    struct mt_words shell = command->shell;
    for (const char *word; (word = mt_words_next(&shell)); last[2] = word) {
        memmove((void *)last, (void *)(last + 1), 2 * sizeof *last);
        has_starter |= strstr(word, "MTSCHED_SBATCH_") != NULL;
    }
    return has_starter && command->script && strcmp(last[0], MT_SBATCH_MARK) == 0;
}

void mt_command_add_directives(mt_buf *pairs, struct mt_reader encoded) {
    static const char *const told[][2] = {{"--array", "SLURM_ARRAY_TASK_"},
                                          {"--job-name", "SLURM_JOB_NAME="}};
    struct mt_command command = mt_command_decode(encoded);
    for (size_t i = 0; i < MT_COUNT_OF(told) && mt_command_is_sbatch_script(&command); i++) {
        mt_words_add(pairs, told[i][0]);
        struct mt_words env = command.env;
        for (const char *variable; (variable = mt_words_next(&env));)
            if (mt_text_starts_with(variable, told[i][1]))
                mt_buf_add_text(pairs, variable);
        MT_PUSH(*pairs, 0);
    }
}

/* More memory or a longer array must not make finished elements run again. */
static bool is_work_of_script(const char *variable, const char *script) {
    if (mt_text_starts_with(variable, "MTSCHED_") ||
        mt_text_starts_with(variable, "SLURM_MEM_PER_"))
        return false;
    bool describes_job = mt_text_starts_with(variable, "SLURM_ARRAY_") ||
                         mt_text_starts_with(variable, "SLURM_JOB_NAME=") ||
                         mt_text_starts_with(variable, "SLURM_SUBMIT_DIR=");
    return !describes_job || memmem(script, strlen(script), variable, strcspn(variable, "="));
}

static uint64_t hash_env(struct mt_reader encoded) {
    struct mt_command command = mt_command_decode(encoded);
    if (!mt_command_is_sbatch_script(&command))
        return mt_hash_bytes(command.env.at, command.env.size);
    uint64_t sum = 0;
    for (const char *variable; (variable = mt_words_next(&command.env));)
        if (is_work_of_script(variable, command.script))
            sum += mt_hash_text(variable);
    return sum;
}

uint64_t mt_command_hash(struct mt_reader encoded) {
    uint64_t sum = 0;
    struct mt_reader rest = encoded;
    for (struct mt_field field; mt_next_field(&rest, &field);) {
        bool is_work = field.tag < MT_KEY_COUNT
                           ? (mt_job_keys[field.tag].flags & MT_IS_WORK) != 0
                           : field.tag == MT_FIELD_SCRIPT || field.tag == MT_FIELD_ITEM_WIDTH;
        if (field.tag == MT_KEY_ENV)
            sum += mt_hash_pair(hash_env(encoded), field.tag);
        else if (is_work)
            sum += mt_hash_pair(mt_hash_bytes(field.value.at, field.value.left), field.tag);
    }
    return sum;
}

bool mt_command_has_caller(struct mt_reader encoded) {
    for (struct mt_field field; mt_next_field(&encoded, &field);)
        if (field.tag == MT_FIELD_CALLER)
            return true;
    return false;
}

bool mt_command_names_files(struct mt_reader encoded) {
    for (struct mt_field field; mt_next_field(&encoded, &field);)
        if (field.tag == MT_KEY_STDOUT || field.tag == MT_KEY_STDERR ||
            field.tag == MT_KEY_PIPE_FORWARD || field.tag == MT_KEY_FILE_FORWARD)
            return true;
    return false;
}
