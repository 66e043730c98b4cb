#include "cli/arguments.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

static char *variable_for(const struct mt_option *option) {
    char *name = mt_format("MTSCHED_%s", option->name);
    for (char *c = name; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    return name;
}

static const char *dashes_for(const struct mt_option *option) {
    return option->name[1] ? "--" : "-";
}

/* No abbreviations, as getopt_long would allow: a script that used one would break when an option
 * is added. */
static int find_option(const struct mt_option *table, const char *word, struct mt_error *error) {
    char *name = mt_strndup(word, strcspn(word, "="));
    const char *bare = name + strspn(name, "-");
    struct mt_suggestion near = {.typed = bare};
    int index = 0;
    for (; table[index].name; index++) {
        if (strcmp(bare, table[index].name) == 0 &&
            (size_t)(bare - name) == strlen(dashes_for(&table[index])))
            break;
        if (table[index].help && table[index].name[1])
            mt_suggestion_consider(&near, table[index].name);
    }
    if (!table[index].name && near.best)
        mt_error_set(error, "unknown option %s; did you mean --%s?", name, near.best);
    else if (!table[index].name)
        mt_error_set(error, "unknown option %s; see mtsched --help", name);
    free(name);
    return table[index].name ? index : -1;
}

static bool take_option(struct mt_arguments *arguments, char ***word, char **end,
                        const struct mt_option *table, struct mt_error *error) {
    int index = find_option(table, **word, error);
    if (index < 0)
        return false;
    const struct mt_option *option = &table[index];
    const char *equals = strchr(**word, '=');
    if (equals && !option->value)
        return mt_fail(error, "%s%s takes no value", dashes_for(option), option->name);
    if (!equals && option->value && *word + 1 == end)
        return mt_fail(error, "%s%s needs a value: %s", dashes_for(option), option->name,
                       option->value);
    const char *value = equals ? equals + 1 : option->value ? *++*word : "";
    MT_PUSH(arguments->options, (struct mt_given_option){index, value, false});
    return true;
}

static void read_environment(struct mt_arguments *arguments, const struct mt_option *table) {
    for (int index = 0; table[index].name; index++) {
        char *name = variable_for(&table[index]);
        const char *value = table[index].reads_env ? getenv(name) : NULL;
        if (value && *value && !mt_arguments_value(arguments, index))
            MT_PUSH(arguments->options, (struct mt_given_option){index, value, true});
        free(name);
    }
}

bool mt_arguments_parse(struct mt_arguments *arguments, int argc, char **argv,
                        const struct mt_option *table, const char *const *operand_names,
                        struct mt_error *error) {
    *arguments = (struct mt_arguments){0};
    struct mt_error later;
    bool valid = true, only_operands = false;
    for (char **word = argv; word < argv + argc; word++) {
        if (only_operands || (*word)[0] != '-' || (*word)[1] == '\0')
            MT_PUSH(arguments->operands, *word);
        else if (strcmp(*word, "--") == 0)
            only_operands = true;
        else
            valid &= take_option(arguments, &word, argv + argc, table, valid ? error : &later);
    }
    read_environment(arguments, table);
    size_t expected = 0;
    while (operand_names[expected] && strcmp(operand_names[expected], MT_MORE_OPERANDS) != 0)
        expected++;
    if (valid && arguments->operands.count < expected)
        return mt_fail(error, "missing %s; see mtsched --help",
                       operand_names[arguments->operands.count]);
    if (valid && arguments->operands.count > expected && !operand_names[expected])
        return mt_fail(error, "unexpected argument \"%s\" after \"%s\"; see mtsched --help",
                       arguments->operands.at[expected], arguments->operands.at[expected - 1]);
    return valid;
}

void mt_arguments_release(struct mt_arguments *arguments) {
    MT_RELEASE(arguments->options);
    MT_RELEASE(arguments->operands);
}

const char *mt_arguments_value(const struct mt_arguments *arguments, int option) {
    const char *value = NULL;
    MT_EACH (given, arguments->options)
        value = given->option == option ? given->value : value;
    return value;
}

struct mt_words mt_arguments_values(const struct mt_arguments *arguments, int option,
                                    mt_buf *words) {
    words->count = 0;
    MT_EACH (given, arguments->options)
        if (given->option == option)
            mt_words_add(words, given->value);
    return mt_words_of(words);
}

void mt_option_blame(const struct mt_option *table, const struct mt_given_option *given,
                     struct mt_error *error) {
    const struct mt_option *option = &table[given->option];
    char *variable = variable_for(option);
    mt_error_prefix(error, "%s%s: ", given->is_from_env ? "" : dashes_for(option),
                    given->is_from_env ? variable : option->name);
    free(variable);
}

void mt_options_print_help(const struct mt_option *table) {
    for (; table->name; table++) {
        char *form =
            mt_format("%s%s %s", dashes_for(table), table->name, table->value ? table->value : "");
        if (table->help)
            printf("  %-31s %s\n", form, table->help);
        free(form);
    }
}
