#include "cli/arguments.h"

#include "base/text.h"
#include "base/units.h"
#include "formats/key_rules.h"
#include "policies/policies.h"

#include <string.h>

static bool store(void *field, const struct mt_option *option, const void *value, size_t size) {
    MT_ASSERT(size == option->reader.size);
    memcpy(field, value, size);
    return true;
}

static bool store_integer(void *field, const struct mt_option *option, int64_t value) {
    if (option->reader.size == sizeof(bool))
        return store(field, option, &(bool){value != 0}, sizeof(bool));
    if (option->reader.size == sizeof(int32_t))
        return store(field, option, &(int32_t){(int32_t)value}, sizeof(int32_t));
    return store(field, option, &value, sizeof value);
}

/* Finds `text` among words such as "on|off". */
static bool parse_word(const char *text, const char *choices, int *index, struct mt_error *error) {
    MT_VEC(const char *) words = {0};
    char *copy = mt_strdup(choices), *rest = copy;
    do
        MT_PUSH(words, strsep(&rest, "|"));
    while (MT_LAST(words));
    bool is_known = mt_parse_keyword(text, words.at, index, error);
    MT_RELEASE(words);
    free(copy);
    return is_known;
}

static bool read_value(struct mt_settings *settings, const struct mt_option *option,
                       const char *text) {
    const struct mt_option_reader *reader = &option->reader;
    struct mt_error *error = &settings->error;
    void *field = (char *)settings + reader->offset;
    int64_t least = (int64_t)reader->least, integer;
    double number;
    int index;
    switch (reader->kind) {
    case MT_READ_FLAG: /* It has no value on the command line, but its variable has one. */
        return parse_word(*text ? text : "1", "0|1|false|true|no|yes|off|on", &index, error) &&
               store_integer(field, option, index % 2);
    case MT_READ_INTEGER:
        return mt_parse_integer(text, least, (int64_t)reader->most, &integer, error) &&
               store_integer(field, option, integer);
    case MT_READ_CHOICE:
        return parse_word(text, option->value, &index, error) &&
               store_integer(field, option, reader->choices[index]);
    case MT_READ_DURATION:
        if (!mt_parse_duration(text, &integer, error))
            return false;
        if (integer < least)
            return mt_fail(error, "must be at least %s", mt_show_duration(least).text);
        return store(field, option, &integer, sizeof integer);
    case MT_READ_NUMBER:
        if (!mt_parse_number(text, &number, error))
            return false;
        if (number < reader->least || number > reader->most)
            return mt_fail(error, "must be from %g to %g, not %.60s", reader->least, reader->most,
                           text);
        return store(field, option, &number, sizeof number);
    case MT_READ_NAME:
    case MT_READ_TEXT:
        if (reader->kind == MT_READ_NAME && (*text == '\0' || mt_text_has_control(text)))
            return mt_fail(error, "cannot be empty or contain control characters");
        return store(field, option, &text, sizeof text);
    case MT_READ_BY_FUNCTION:
        break;
    }
    return reader->function(settings, text);
}

/* Says who takes an option that this command does not. */
static void name_owners(const char *name, unsigned owners, const struct mt_subcommand *refusing,
                        struct mt_error *error) {
    mt_buf list = {0};
    if (owners == MT_FOR_LAUNCH)
        mt_buf_add_text(&list, "mpirun");
    for (const struct mt_subcommand *command = mt_subcommands; command->name; command++)
        if (command->id & owners)
            mt_buf_printf(&list, "%smtsched %s", list.count > 0 ? ", or to " : "", command->name);
    bool needs_hosts = refusing->id == MT_FOR_SIMULATE && (owners & MT_FOR_RUN);
    mt_error_set(error, "%s: belongs to %s", name,
                 needs_hosts ? "a live run; a simulation takes its hosts from --cluster"
                             : mt_buf_text(&list));
    MT_RELEASE(list);
}

/* It allows no abbreviations, since a script that used one would break when an option is added. */
static const struct mt_option *find_option(const struct mt_subcommand *command, const char *name,
                                           struct mt_error *error) {
    struct mt_suggestion near = {.typed = name + strspn(name, "-")};
    unsigned owners = 0;
    for (const struct mt_option *option = mt_options; option->name; option++) {
        if (strcmp(name, option->name) == 0 && (option->commands & command->id))
            return option;
        if (strcmp(name, option->name) == 0)
            owners |= option->commands;
        if (mt_option_is_shown_for(option, command->id) && mt_text_starts_with(option->name, "--"))
            mt_suggestion_consider(&near, option->name + strlen("--"));
    }
    if (owners)
        name_owners(name, owners, command, error);
    else if (command->id == MT_FOR_MAP && !near.best)
        mt_error_set(error,
                     "unknown option %s; quote the whole COMMAND, and put -- before items "
                     "that start with a dash",
                     name);
    else if (command->id == MT_FOR_BATCH && !near.best)
        mt_error_set(error, "unknown option %s; put -- before the arguments of sbatch or qsub",
                     name);
    else if (near.best)
        mt_error_set(error, "unknown option %s; did you mean --%s?", name, near.best);
    else
        mt_error_set(error, "unknown option %s; see mtsched %s --help", name, command->name);
    return NULL;
}

/* Takes the option at `*word`, and moves on to its value if that is a word of its own. */
static bool take_option(struct mt_settings *settings, char ***word, char **end) {
    char *name = mt_strndup(**word, strcspn(**word, "="));
    const struct mt_option *option = find_option(settings->command, name, &settings->error);
    free(name);
    if (!option)
        return false;
    const char *equals = strchr(**word, '=');
    if (equals && !option->value)
        return mt_fail(&settings->error, "%s takes no value", option->name);
    if (!equals && option->value && *word + 1 == end)
        return mt_fail(&settings->error, "%s needs a value: %s", option->name, option->value);
    const char *value = equals ? equals + 1 : option->value ? *++*word : "";
    MT_PUSH(settings->given, (struct mt_given_option){option, value, false});
    return true;
}

/* Takes --KEY VALUE as --set KEY=VALUE would. */
static bool take_key(struct mt_settings *settings, char ***word, char **end) {
    const char *typed = **word, *equals = strchr(typed, '=');
    char *name = mt_strndup(typed + strspn(typed, "-"), strcspn(typed + strspn(typed, "-"), "="));
    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '_';
    enum mt_job_key key;
    bool valid = mt_task_key_find(name, &key, &settings->error) ||
                 mt_fail_in(&settings->error, "%s: ", typed);
    if (valid && !equals && *word + 1 == end)
        valid = mt_fail(&settings->error, "%s needs a value", typed);
    if (valid) {
        const char *value = equals ? equals + 1 : *++*word;
        bool has_names = (key == MT_KEY_ENV || key == MT_KEY_RESOURCES) && *value != '{';
        if (has_names && (*value == '=' || !strchr(value, '=')))
            valid = mt_fail(&settings->error, "--%s: expected NAME=VALUE", name);
        mt_buf_printf(&settings->task_defaults, "%s%c%s%c", name, has_names ? '.' : '=', value, 0);
    }
    free(name);
    return valid;
}

static bool fail_for_program(struct mt_settings *settings) {
    return mt_fail(&settings->error, "expected mtsched %s RUN [--KEY VALUE...] -- PROGRAM [ARG...]",
                   settings->command->name);
}

/* Reads RUN [--KEY VALUE...] -- PROGRAM [ARG...], where `end` is at the --. */
static bool take_program(struct mt_settings *settings, char **word, char **end) {
    settings->program = end + 1;
    for (; word < end; word++) {
        if ((*word)[0] != '-')
            MT_PUSH(settings->operands, *word);
        else if (strcmp(*word, "--must-fit") == 0 && settings->command->id == MT_FOR_SUBMIT)
            settings->must_fit = true;
        else if (!take_key(settings, &word, end))
            return false;
    }
    return (settings->operands.count == 1 && *settings->program) || fail_for_program(settings);
}

static bool take_words(struct mt_settings *settings, char **word, char **end) {
    for (char **dashes = word;
         settings->command->id & (MT_FOR_EXEC | MT_FOR_SUBMIT) && dashes < end; dashes++)
        if (strcmp(*dashes, "--") == 0)
            return take_program(settings, word, dashes);
    for (bool only_operands = false; word < end; word++) {
        if (only_operands && settings->command->id == MT_FOR_BATCH)
            MT_PUSH(settings->batch_arguments, *word);
        else if (only_operands || (*word)[0] != '-' || (*word)[1] == '\0')
            MT_PUSH(settings->operands, *word);
        else if (strcmp(*word, "--") == 0)
            only_operands = true;
        else if (!take_option(settings, &word, end))
            return false;
    }
    return settings->command->id != MT_FOR_EXEC || fail_for_program(settings);
}

static void take_variable(struct mt_settings *settings, const struct mt_option *option) {
    char *name = mt_option_variable(option);
    const char *value = getenv(name);
    if (value && *value && !mt_option_was_given(settings, option->name))
        MT_PUSH(settings->given, (struct mt_given_option){option, value, true});
    free(name);
}

static bool check_operands(struct mt_settings *settings) {
    const char *command = settings->command->name, *expected = settings->command->operands;
    MT_EACH (operand, settings->operands) {
        if (*expected == '[')
            return true;
        if (*expected == '\0')
            return mt_fail(
                &settings->error, "unexpected argument \"%s\" after \"%s\"; see mtsched %s --help",
                *operand, operand == settings->operands.at ? command : operand[-1], command);
        expected += strcspn(expected, " ");
        expected += strspn(expected, " ");
    }
    if (*expected == '\0' || *expected == '[')
        return true;
    const char *missing = mt_text_starts_with(expected, "RUN")       ? "RUN directory"
                          : mt_text_starts_with(expected, "FILE")    ? "job FILE"
                          : mt_text_starts_with(expected, "COMMAND") ? "COMMAND"
                                                                     : expected;
    return mt_fail(&settings->error, "missing the %s; see mtsched %s --help", missing, command);
}

static bool read_given(struct mt_settings *settings) {
    MT_EACH (given, settings->given) {
        if (read_value(settings, given->option, given->value))
            continue;
        char *variable = mt_option_variable(given->option);
        mt_error_prefix(&settings->error,
                        "%s: ", given->is_from_variable ? variable : given->option->name);
        free(variable);
        return false;
    }
    return true;
}

/* Typed options of the learned policy imply it, and contradict any other. */
static bool choose_learned(struct mt_settings *settings) {
    const struct mt_option *typed = NULL;
    MT_EACH (given, settings->given)
        if (!given->is_from_variable && (given->option->traits & MT_IMPLIES_LEARNED))
            typed = given->option;
    if (typed && settings->policies.count == 0)
        MT_PUSH(settings->policies, settings->run.sched.policy = &mt_policy_learned);
    bool is_used = false;
    MT_EACH (policy, settings->policies)
        is_used |= *policy == &mt_policy_learned;
    if (typed && !is_used)
        return mt_fail(&settings->error, "%s belongs to --policy learned", typed->name);
    if (settings->wants_steps && settings->learned.rollouts > 1)
        return mt_fail(&settings->error, "--step makes one plan, so it takes no --rollouts");
    if (!is_used || !settings->model)
        return true;
    settings->learned.network = mt_network_named(settings->model, &settings->error);
    return settings->learned.network != NULL;
}

bool mt_arguments_parse(struct mt_settings *settings, const struct mt_subcommand *command, int argc,
                        char **argv) {
    *settings =
        (struct mt_settings){.command = command,
                             .run.sched = {.policy = &mt_policy_blevel,
                                           .learned = &settings->learned,
                                           .watches_hosts = true,
                                           .weighs_restarts = command->id != MT_FOR_SIMULATE,
                                           .deadline_us = MT_NEVER},
                             .run.drain_us = -1,
                             .agent.hello.memory_bytes = -1};
    bool valid = take_words(settings, argv, argv + argc);
    for (const struct mt_option *option = mt_options; option->name; option++) {
        if ((option->commands & command->id) && option->preset)
            MT_ASSERT(read_value(settings, option, option->preset));
        if ((option->commands & command->id) && (option->traits & MT_HAS_VARIABLE))
            take_variable(settings, option);
    }
    valid = valid && read_given(settings) && choose_learned(settings);
    bool needs_no_file = settings->program || (settings->run.sched.stays && settings->run.run_dir &&
                                               settings->operands.count == 0);
    valid = valid && (needs_no_file || check_operands(settings));
    MT_EACH (assignment, settings->resources)
        mt_words_add(&settings->resource_words, *assignment);
    settings->agent.hello.resources = mt_words_of(&settings->resource_words);
    settings->run.file = valid && settings->operands.count > 0 ? MT_LAST(settings->operands) : NULL;
    if (valid && settings->run.reruns_changed && settings->run.keeps_done)
        valid = mt_fail(&settings->error, "--rerun-changed and --keep-done contradict each other; "
                                          "--keep-done goes with --rerun ID, for single tasks");
    settings->run.error = settings->agent.hello.error = valid ? NULL : settings->error.text;
    return valid;
}

void mt_arguments_release(struct mt_settings *settings) {
    MT_RELEASE(settings->operands);
    MT_RELEASE(settings->given);
    MT_RELEASE(settings->batch_arguments);
    MT_RELEASE(settings->policies);
    MT_RELEASE(settings->resource_words);
    MT_RELEASE(settings->task_defaults);
    mt_strings_release(&settings->resources);
    mt_strings_release(&settings->run.rerun);
    mt_strings_release(&settings->run.shared_resources);
    mt_network_destroy(settings->learned.network);
}

bool mt_option_was_given(const struct mt_settings *settings, const char *option) {
    MT_EACH (given, settings->given)
        if (strcmp(given->option->name, option) == 0)
            return true;
    return false;
}

bool mt_flag_is_on(const struct mt_settings *settings, const struct mt_option *flag) {
    return *(const bool *)((const char *)settings + flag->reader.offset);
}

void mt_pass_on_options(const struct mt_settings *settings, mt_strings *options,
                        mt_strings *first_start_options) {
    MT_EACH (given, settings->given) {
        const struct mt_option *option = given->option;
        mt_strings *words = option->traits & MT_FIRST_START_ONLY ? first_start_options : options;
        if (!(option->commands & MT_FOR_RUN))
            continue;
        if (option->value)
            MT_PUSH(*words, mt_format("%s=%s", option->name, given->value));
        else if (mt_flag_is_on(settings, option))
            MT_PUSH(*words, mt_strdup(option->name));
    }
}
