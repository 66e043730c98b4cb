#include "site/queue_system.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

/* Returns what follows the option's name in `word`, or NULL if that is another option. sbatch takes
 * any start of a long name. */
static const char *after_name(const struct mt_argument_rule *rule, const char *word) {
    if (word[0] != '-' || word[1] == '\0')
        return NULL;
    if (word[1] != '-')
        return word[1] == rule->letter ? word + 2 : NULL;
    size_t length = strcspn(word + 2, "=");
    bool is_named = rule->name && length >= 3 && strncmp(word + 2, rule->name, length) == 0;
    return is_named ? word + 2 + length : NULL;
}

struct mt_argument mt_argument_at(const struct mt_argument_rule *rules, const mt_strings *arguments,
                                  size_t place) {
    for (const struct mt_argument_rule *rule = rules; rule->role != MT_ARGUMENT_PLAIN; rule++) {
        const char *rest = after_name(rule, arguments->at[place]);
        if (!rest)
            continue;
        bool is_apart = rule->has_value && *rest == '\0' && place + 1 < arguments->count;
        const char *value = is_apart ? arguments->at[place + 1] : rest + (*rest == '=');
        if (!rule->value_start || mt_text_starts_with(value, rule->value_start))
            return (struct mt_argument){rule->role, value, is_apart ? 2 : 1};
    }
    return (struct mt_argument){MT_ARGUMENT_PLAIN, NULL, 1};
}

const char *mt_argument_destination(const struct mt_argument_rule *rules,
                                    const mt_strings *arguments) {
    const char *destination = NULL;
    for (size_t place = 0; place < arguments->count;) {
        struct mt_argument argument = mt_argument_at(rules, arguments, place);
        destination = argument.role == MT_ARGUMENT_DESTINATION ? argument.value : destination;
        place += argument.words;
    }
    return destination;
}

/* These would hide jobs from a listing, or make of a submission something other than one job. */
static bool is_misleading(const char *variable) {
    static const char *const prefixes[] = {"SQUEUE_", "SCANCEL_",
                                           "SBATCH_ARRAY_INX=", "SBATCH_WAIT="};
    for (size_t i = 0; i < MT_COUNT_OF(prefixes); i++)
        if (mt_text_starts_with(variable, prefixes[i]))
            return true;
    return false;
}

static void join_lines(mt_buf *text, mt_buf *joined) {
    char *rest = mt_buf_text(text);
    for (const char *line; (line = mt_text_next_line(&rest));)
        if (*line)
            mt_buf_printf(joined, "%s%s", joined->count > 0 ? "; " : "", line);
}

enum mt_capture_end mt_queue_run(const struct mt_queue_access *access, mt_strings *words,
                                 mt_buf *output, struct mt_error *error) {
    MT_VEC(char *) variables = {0};
    for (char *const *variable = access->variables; *variable; variable++)
        if (!is_misleading(*variable))
            MT_PUSH(variables, *variable);
    MT_PUSH(variables, NULL);
    MT_PUSH(*words, NULL);
    mt_buf unwanted = {0}, errors = {0}, complaint = {0};
    enum mt_capture_end end =
        mt_capture_both((const char *const *)words->at, variables.at, MT_SUBMIT_TIMEOUT_US,
                        output ? output : &unwanted, &errors);
    join_lines(&errors, &complaint);
    if (end == MT_CAPTURE_CUT_SHORT)
        mt_error_set(error, "%s did not answer", words->at[0]);
    else if (end == MT_CAPTURE_FAILED && complaint.count == 0)
        mt_error_set(error, "%s failed, and did not say why", words->at[0]);
    else if (end == MT_CAPTURE_FAILED)
        mt_error_set(error, "%s", mt_buf_text(&complaint));
    MT_RELEASE(unwanted);
    MT_RELEASE(errors);
    MT_RELEASE(complaint);
    MT_RELEASE(variables);
    mt_strings_release(words);
    return end;
}

/* A site's wrapper may print more, so the id is the last line that can be one. Slurm adds
 * ";CLUSTER" to it. */
char *mt_queue_id_in(mt_buf *output) {
    const char *id = NULL;
    char *rest = mt_buf_text(output);
    for (const char *line; (line = mt_text_next_line(&rest));)
        if (isdigit((unsigned char)*line) && !strpbrk(line, " \t") && !mt_text_has_control(line))
            id = line;
    return id ? mt_strndup(id, strcspn(id, ";")) : NULL;
}
