/* Prints the JSON Schema of job files: `write_schema FRAME`. The frame has the forms of the types,
 * and the table of keys fills in its "KEYS" and "CONFLICTS". */
#include "base/text.h"
#include "formats/key_rules.h"
#include "model/requests.h"
#include "os/files.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static const char *definition_of(enum mt_job_key key) {
    static const char *const by_type[] = {
        [MT_TYPE_SWITCH] = "switch", [MT_TYPE_DURATION] = "duration", [MT_TYPE_SIZE] = "size",
        [MT_TYPE_TEXT] = "text",     [MT_TYPE_PATH] = "text",         [MT_TYPE_WORDS] = "program",
        [MT_TYPE_EDGES] = "edges",   [MT_TYPE_PATHS] = "paths"};
    const struct mt_key_row *row = &mt_job_keys[key];
    if (row->type == MT_TYPE_INTEGER)
        return row->least < 0 ? "integer" : row->least == 0 ? "count" : "positive";
    return row->type == MT_TYPE_OWN ? mt_job_key_names[key] : by_type[row->type];
}

/* The words are listed for editors to offer, and matched in any case as the reader does. */
static void print_choice(const char *const *words) {
    printf("\"anyOf\": [\n            {\"enum\": [");
    for (size_t i = 0; words[i]; i++)
        printf("\"%s\", ", words[i]);
    printf("null]},\n            {\"type\": \"string\", \"pattern\": \"^(");
    for (size_t i = 0; words[i]; i++) {
        for (const char *letter = words[i]; *letter; letter++)
            printf("[%c%c]", *letter, toupper((unsigned char)*letter));
        printf("%s", words[i + 1] ? "|" : ")$\"}\n          ]");
    }
}

static void print_form(enum mt_job_key key) {
    const struct mt_key_row *row = &mt_job_keys[key];
    if (row->type == MT_TYPE_CHOICE)
        print_choice(row->words);
    else
        printf("\"allOf\": [{\"$ref\": \"#/definitions/%s\"}]", definition_of(key));
    if (row->type == MT_TYPE_INTEGER)
        printf(", \"minimum\": %" PRId64 ", \"maximum\": %" PRId64, row->least, row->most);
    if (row->type == MT_TYPE_DURATION && row->least > 0)
        printf(", \"exclusiveMinimum\": 0, \"pattern\": \"[1-9]\"");
}

static void print_value_or_column(enum mt_job_key key) {
    printf("{");
    print_form(key);
    printf("},\n            {\"$ref\": \"#/definitions/column\"}");
}

static void print_request(enum mt_job_key key) {
    printf("\"anyOf\": [\n            ");
    print_value_or_column(key);
    if (mt_key_may_have_steps(key)) {
        printf(",\n            {\"type\": \"array\", \"minItems\": 1, \"maxItems\": %d, "
               "\"items\": {\"not\": {\"type\": \"null\"}, \"anyOf\": [\n            ",
               MT_MOST_STEPS);
        print_value_or_column(key);
        printf("]}}");
    }
    printf("\n          ]");
}

static void print_key(enum mt_job_key key) {
    mt_buf help = {0};
    mt_text_add_json(&help, mt_job_keys[key].help);
    printf("        \"%s\": {\n          \"description\": %s,\n          ", mt_job_key_names[key],
           mt_buf_text(&help));
    MT_RELEASE(help);
    (mt_key_may_vary(key) ? print_request : print_form)(key);
    printf("\n        }");
}

static void print_keys(void) {
    for (enum mt_job_key key = 0; key < MT_KEY_COUNT; key++) {
        printf("%s\n", key == 0 ? "{" : ",");
        print_key(key);
    }
    printf("\n      }");
}

static void print_conflicts(void) {
    const char *separator = "[";
    for (enum mt_job_key key = 0; key < MT_KEY_COUNT; key++) {
        const char *name = mt_job_key_names[key];
        mt_buf others = {0};
        for (enum mt_job_key other = key + 1; other < MT_KEY_COUNT; other++)
            if (mt_keys_excluded_by(mt_key_bit(key)) & mt_key_bit(other))
                mt_buf_printf(&others, "%s%s", others.count > 0 ? "|" : "",
                              mt_job_key_names[other]);
        if (others.count == 0)
            continue;
        printf("%s\n        {\n          \"if\": {\"required\": [\"%s\"], \"properties\": {\"%s\": "
               "{\"$ref\": \"#/definitions/given\"}}},\n          \"then\": "
               "{\"patternProperties\": {\"^(%s)$\": {\"type\": \"null\"}}}\n        }",
               separator, name, name, mt_buf_text(&others));
        separator = ",";
        MT_RELEASE(others);
    }
    printf("\n      ]");
}

/* Prints the frame up to a mark, and returns what follows the mark. */
static const char *print_up_to(const char *frame, const char *mark) {
    const char *found = strstr(frame, mark);
    MT_ASSERT(found);
    printf("%.*s", (int)(found - frame), frame);
    return found + strlen(mark);
}

int main(int argc, char **argv) {
    mt_buf frame = {0};
    struct mt_error error = {"usage: write_schema FRAME"};
    if (argc != 2 || !mt_read_text_file(argv[1], &frame, &error)) {
        fprintf(stderr, "%s\n", error.text);
        return 2;
    }
    const char *rest = print_up_to(mt_buf_text(&frame), "\"KEYS\"");
    print_keys();
    rest = print_up_to(rest, "\"CONFLICTS\"");
    print_conflicts();
    printf("%s", rest);
    MT_RELEASE(frame);
    return fflush(stdout) != 0;
}
