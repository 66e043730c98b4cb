#include "model/command_words.h"

#include "base/hash.h"
#include "base/text.h"
#include "model/braces.h"
#include "model/shell_scan.h"

#include <string.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define DIGITS "0123456789"
#define BUILDERS                                                                                   \
    " make gmake cmake ninja meson scons bazel cargo go dune stack cabal fpm mvn gradle ant npm "  \
    "pip pip3 spack cc c++ gcc g++ gfortran clang clang++ nvcc mpicc mpicxx mpif90 rustc git svn " \
    "tar unzip gunzip cp mv ln install rsync scp wget curl patch sed find xargs eval "

enum { DEEPEST_NESTING = 4, LONGEST_PATH = 4096, UNKNOWN_FOLDER = MT_NONE - 1 };
enum { MOST_ASSIGNED_BYTES = 1 << 18, LONGEST_SPLIT_WORD = 256, UNKNOWN_VALUE = MT_NONE - 1 };
enum { MOST_INNER_BYTES = 1 << 20 };

/* What a script has last assigned to each of its variables, in whichever branch. */
struct assignments {
    struct mt_map offset_by_name; /* or UNKNOWN_VALUE */
    mt_buf values;
    size_t inner_bytes; /* of the inner scripts so far, which variables can multiply */
};

/* What the next word is. */
enum expectation { PROGRAM, ARGUMENT, FOLDER, SCRIPT_FILE, SHELL_OPTION, SCRIPT_TEXT };

struct reading {
    struct mt_command_words *words;
    const struct mt_command *command;
    struct mt_words env;
    struct assignments *assigned;
    enum expectation expects;
    uint32_t folder;
    int depth;
    bool may_have_built; /* something has run that may change programs which it does not name */
};

struct word {
    mt_buf text;
    bool is_unknown, has_braces, has_own_variable;
    bool is_split; /* at its blanks, since some came from a variable without quotes */
};

void mt_command_words_add(struct mt_command_words *words, const char *text, uint32_t folder,
                          unsigned uses) {
    MT_PUSH(words->list, (struct mt_command_word){(uint32_t)words->texts.count, folder, uses});
    mt_words_add(&words->texts, text);
}

static void add(const struct reading *reading, const char *text, unsigned uses) {
    uint32_t folder = *text == '/' ? MT_NONE : reading->folder;
    if (*text && folder != UNKNOWN_FOLDER && strnlen(text, LONGEST_PATH) < LONGEST_PATH)
        mt_command_words_add(reading->words, text, folder, uses);
}

/* `names` has a space before and after each. */
static bool is_among(const char *text, size_t length, const char *names) {
    for (const char *name = names + 1; *name; name += strcspn(name, " ") + 1)
        if (strncmp(name, text, length) == 0 && strcspn(name, " ") == length)
            return true;
    return false;
}

static void change_folder(struct reading *reading, const char *text) {
    mt_buf *texts = &reading->words->texts;
    uint32_t from = text && *text == '/' ? MT_NONE : reading->folder;
    reading->folder = UNKNOWN_FOLDER;
    if (!text || *text == '-' || from == UNKNOWN_FOLDER)
        return;
    char *path = from == MT_NONE ? mt_strdup(text) : mt_format("%s/%s", texts->at + from, text);
    if (strlen(path) < LONGEST_PATH) {
        reading->folder = (uint32_t)texts->count;
        mt_words_add(texts, path);
    }
    free(path);
}

static void take_program(struct reading *reading, const char *text) {
    size_t length = strlen(text), name_length = strspn(text, NAME_LETTERS);
    if (name_length > 0 && text[name_length] == '=') {
        add(reading, text + name_length + 1, MT_AS_WORD);
        return;
    }
    if (is_among(text, length,
                 " if then elif else while until do ! { time exec env nohup export local readonly "
                 "declare "))
        return;
    /* A name without a slash is looked for on the PATH. */
    if (strpbrk(text, "/{"))
        add(reading, text, reading->may_have_built ? MT_AS_WORD : MT_AS_PROGRAM);
    const char *name = strrchr(text, '/') ? strrchr(text, '/') + 1 : text;
    length = strcmp(name, ".") == 0 ? 1 : strcspn(name, DIGITS ".");
    if (is_among(name, length, " cd pushd "))
        reading->expects = FOLDER;
    else if (is_among(name, length, " bash sh dash zsh "))
        reading->expects = SHELL_OPTION;
    else if (is_among(name, length, " source . python perl ruby Rscript julia node "))
        reading->expects = SCRIPT_FILE;
    else
        reading->expects = ARGUMENT;
    reading->may_have_built |= reading->expects == ARGUMENT &&
                               (strpbrk(text, "/{") || is_among(text, strlen(text), BUILDERS));
}

static void read_script(struct reading *reading, const char *at);

static void read_inner_script(struct reading *outer, const char *text, size_t length) {
    if (outer->depth >= DEEPEST_NESTING ||
        (outer->assigned->inner_bytes += length) > MOST_INNER_BYTES)
        return;
    struct reading inner = *outer;
    char *script = mt_strndup(text, length);
    inner.expects = PROGRAM;
    inner.depth++;
    read_script(&inner, script);
    outer->may_have_built = inner.may_have_built;
    free(script);
}

static void take_argument(struct reading *reading, const char *text) {
    if (*text != '-')
        add(reading, text, MT_AS_WORD);
    if (strchr(text, '='))
        add(reading, strchr(text, '=') + 1, MT_AS_WORD);
}

/* `text` is NULL for a word that is not known before the script runs. */
static void take_word(struct reading *reading, const char *text) {
    enum expectation expected = reading->expects;
    bool is_script = expected == SCRIPT_FILE || expected == SHELL_OPTION;
    if (text && expected == PROGRAM) {
        take_program(reading, text);
        return;
    }
    if (text && is_script &&
        (is_among(text, strlen(text), " -u -x -B -O -w --vanilla ") ||
         (expected == SHELL_OPTION && is_among(text, strlen(text), " -e -eu -ex -eux -l "))))
        return;
    reading->expects = ARGUMENT;
    if (expected == FOLDER)
        change_folder(reading, text);
    else if (text && expected == SCRIPT_TEXT)
        read_inner_script(reading, text, strlen(text));
    else if (text && expected == SHELL_OPTION && *text == '-' && strchr(text, 'c'))
        reading->expects = SCRIPT_TEXT;
    else if (text && is_script && *text != '-')
        add(reading, text, reading->may_have_built ? MT_AS_WORD : MT_AS_PROGRAM);
    else if (text)
        take_argument(reading, text);
    reading->may_have_built |= expected == PROGRAM || (is_script && reading->expects == ARGUMENT);
}

static const char *value_in(struct mt_words variables, const char *name, size_t length) {
    const char *value = NULL;
    for (const char *variable; (variable = mt_words_next(&variables));)
        if (strncmp(variable, name, length) == 0 && variable[length] == '=')
            value = variable + length + 1;
    return value;
}

static void add_variable(const struct reading *reading, const char *name, size_t length,
                         struct word *word) {
    static const char known[] = "MTSCHED_ITEM={item}\0MTSCHED_TASK_ID={id}";
    const char *value = value_in(reading->command->env, name, length);
    uint32_t offset = mt_map_get(&reading->assigned->offset_by_name, mt_hash_bytes(name, length));
    word->has_own_variable |= offset != MT_NONE;
    word->is_unknown |= offset == UNKNOWN_VALUE;
    if (offset == UNKNOWN_VALUE)
        return;
    if (offset != MT_NONE)
        mt_buf_add_text(&word->text, (const char *)reading->assigned->values.at + offset);
    else if (is_among(name, length, " PWD ") && word->text.count == 0)
        MT_PUSH(word->text, '.');
    else if (value || (value = value_in((struct mt_words){known, sizeof known}, name, length)))
        mt_buf_add_text(&word->text, value);
    else if ((value = value_in(reading->env, name, length)))
        mt_placeholders_escape(&word->text, value);
    else
        word->is_unknown = true;
    word->is_unknown |= word->text.count >= LONGEST_PATH;
}

static bool note_assignment(const struct reading *reading, struct word *word) {
    const char *text = mt_buf_text(&word->text);
    size_t length = strspn(text, NAME_LETTERS);
    if (reading->expects != PROGRAM || length == 0 || text[length] != '=')
        return false;
    struct assignments *assigned = reading->assigned;
    bool is_known = !word->is_unknown && assigned->values.count < MOST_ASSIGNED_BYTES;
    mt_map_put(&assigned->offset_by_name, mt_hash_bytes(text, length),
               is_known ? (uint32_t)assigned->values.count : UNKNOWN_VALUE);
    if (is_known)
        mt_words_add(&assigned->values, text + length + 1);
    return true;
}

/* For ${NAME:-TEXT}. A variable that nothing sets is taken to be unset, as $1 is. */
static void add_variable_or(const struct reading *reading, const char *name, const char *end,
                            const char *text, size_t length, struct word *word) {
    size_t start = word->text.count;
    add_variable(reading, name, (size_t)(end - name), word);
    uint32_t offset =
        mt_map_get(&reading->assigned->offset_by_name, mt_hash_bytes(name, (size_t)(end - name)));
    word->has_own_variable = true;
    if (word->text.count > start || offset == UNKNOWN_VALUE)
        return;
    word->is_unknown = strcspn(text, "$`\"'\\{*?~") < length;
    mt_buf_add(&word->text, text, length);
}

/* Returns the end of the text or the bracket that matches the one at `at`. */
static const char *closing_bracket(const char *at, char opener, char closer) {
    for (size_t depth = 0; *at && (depth += (size_t)((*at == opener) - (*at == closer))) > 0;)
        at++;
    return at;
}

/* These three take what starts at `at`, and return what follows it. */
static const char *read_expansion(struct reading *reading, const char *at, struct word *word) {
    const char *name = at + 1 + (at[1] == '{'), *end = name + strspn(name, NAME_LETTERS);
    if (*at == '$' && end > name && (at[1] != '{' || *end == '}')) {
        if (!word->is_unknown)
            add_variable(reading, name, (size_t)(end - name), word);
        return end + (at[1] == '{');
    }
    if (!word->is_unknown && mt_text_starts_with(at, "${") && end > name &&
        mt_text_starts_with(end, ":-")) {
        const char *closer = closing_bracket(at + 1, '{', '}');
        add_variable_or(reading, name, end, end + 2, (size_t)(closer - end - 2), word);
        return closer + (*closer != '\0');
    }
    word->is_unknown = true;
    if (*at == '`') {
        end = strchrnul(at + 1, '`');
        read_inner_script(reading, at + 1, (size_t)(end - at - 1));
    } else if (at[1] == '(') {
        end = closing_bracket(at + 1, '(', ')');
        if (at[2] != '(')
            read_inner_script(reading, at + 2, (size_t)(end - at - 2));
    } else {
        end = at[1] == '{' ? closing_bracket(at + 1, '{', '}') : at;
    }
    return end + (*end != '\0');
}

static const char *read_word(struct reading *reading, const char *at, struct word *word) {
    word->text.count = 0;
    word->is_unknown = word->has_braces = word->has_own_variable = word->is_split = false;
    if (mt_text_starts_with(at, "~/")) {
        add_variable(reading, "HOME", strlen("HOME"), word);
        at++;
    }
    for (char quote = 0; *at && (quote || *at == '`' || !strchr(MT_WORD_ENDS, *at));) {
        size_t length = mt_placeholder_at(at, reading->command->columns.size > 0).length;
        if (length == 0 && (*at == quote || (!quote && (*at == '"' || *at == '\'')))) {
            quote = (char)(quote ? 0 : *at);
            at++;
        } else if (quote != '\'' && (*at == '$' || *at == '`')) {
            size_t start = word->text.count;
            at = read_expansion(reading, at, word);
            word->is_split |= !quote && strchr(mt_buf_text(&word->text) + start, ' ');
        } else if (*at == '\\' && at[1] &&
                   (!quote || (quote == '"' && strchr("$`\"\\\n", at[1])))) {
            mt_buf_add(&word->text, at + 1, at[1] != '\n');
            at += 2;
        } else {
            word->is_unknown |= !quote && (*at == '*' || *at == '?');
            word->has_braces |= !quote && length == 0 && *at == '{' && !strchr(MT_WORD_ENDS, at[1]);
            mt_buf_add(&word->text, at, MT_MAX(length, 1));
            at += MT_MAX(length, 1);
        }
    }
    return at;
}

static const char *read_redirection(struct reading *reading, const char *at, struct word *word,
                                    mt_buf *delimiters) {
    size_t length = strspn(at, "<>");
    bool is_document = length == 2 && at[0] == '<' && at[1] == '<', writes = at[length - 1] == '>';
    bool names_file = at[length] != '&' && !mt_text_starts_with(at, "<<");
    at += length + (at[length] == '&' || at[length] == '|' || (is_document && at[length] == '-'));
    at = read_word(reading, at + strspn(at, " \t"), word);
    if (is_document)
        mt_words_add(delimiters, mt_buf_text(&word->text));
    else if (names_file && !word->is_unknown)
        add(reading, mt_buf_text(&word->text), writes ? MT_AS_WORD | MT_AS_TARGET : MT_AS_WORD);
    return at;
}

/* `at` is the start of a line. Returns the line after the here-documents that begin there. */
static const char *skip_documents(const char *at, mt_buf *delimiters) {
    struct mt_words rest = mt_words_of(delimiters);
    for (const char *delimiter = mt_words_next(&rest); delimiter && *at;) {
        const char *line = at + strspn(at, "\t"), *end = strchrnul(line, '\n');
        if (strncmp(line, delimiter, (size_t)(end - line)) == 0 && !delimiter[end - line])
            delimiter = mt_words_next(&rest);
        at = end + (*end != '\0');
    }
    delimiters->count = 0;
    return at;
}

static void take_alternatives(struct reading *reading, const char *text) {
    mt_buf alternatives = {0};
    bool only_counts = text[strspn(text, DIGITS "{.,}")] == '\0'; /* as in a loop */
    if (!only_counts && strlen(text) < LONGEST_PATH)
        mt_braces_expand(&alternatives, text, reading->command->columns.size > 0);
    struct mt_words rest = mt_words_of(&alternatives);
    do
        take_word(reading, mt_words_next(&rest));
    while (rest.size > 0);
    MT_RELEASE(alternatives);
}

static void take_read_word(struct reading *reading, struct word *word) {
    bool assigns = note_assignment(reading, word);
    char *text = mt_buf_text(&word->text);
    /* A program such as $FC may be a compiler of any name. */
    reading->may_have_built |=
        word->has_own_variable && !assigns && reading->expects == PROGRAM && !strchr(text, '/');
    if (word->is_unknown) {
        take_word(reading, NULL);
        if (assigns)
            reading->expects = PROGRAM;
    } else if (word->has_braces) {
        take_alternatives(reading, text);
    } else if (word->is_split && !assigns && word->text.count <= LONGEST_SPLIT_WORD) {
        for (const char *part; (part = strtok_r(text, " ", &text));)
            take_word(reading, part);
    } else {
        take_word(reading, text);
    }
}

static void read_script(struct reading *reading, const char *at) {
    struct word word = {0};
    mt_buf delimiters = {0};
    mt_ids outer_folders = {0};
    while (*(at += strspn(at, " \t"))) {
        const char *after_number = at + strspn(at, DIGITS);
        if (*at == '#') {
            at = strchrnul(at, '\n');
        } else if (mt_text_starts_with(at, "\\\n")) {
            at += 2;
        } else if (*after_number == '<' || *after_number == '>') {
            at = read_redirection(reading, after_number, &word, &delimiters);
        } else if (strchr(";&|()\n", *at)) {
            if (*at == '(')
                MT_PUSH(outer_folders, reading->folder);
            else if (*at == ')' && outer_folders.count > 0)
                reading->folder = outer_folders.at[--outer_folders.count];
            reading->expects = PROGRAM;
            at = *at == '\n' ? skip_documents(at + 1, &delimiters) : at + 1;
        } else {
            at = read_word(reading, at, &word);
            take_read_word(reading, &word);
        }
    }
    MT_RELEASE(word.text);
    MT_RELEASE(delimiters);
    MT_RELEASE(outer_folders);
}

void mt_command_words_find(struct mt_command_words *words, const struct mt_command *command,
                           struct mt_words env) {
    struct assignments assigned = {0};
    struct reading reading = {
        .words = words, .command = command, .env = env, .assigned = &assigned, .folder = MT_NONE};
    struct mt_words args = command->args;
    if (command->kind == MT_COMMAND_SHELL)
        read_script(&reading, command->script);
    for (const char *word; command->kind != MT_COMMAND_SHELL && (word = mt_words_next(&args));) {
        bool is_library = command->kind == MT_COMMAND_CALL && word == command->args.at;
        take_word(&reading, word);
        if (is_library)
            mt_words_next(&args); /* the function */
    }
    mt_map_release(&assigned.offset_by_name);
    MT_RELEASE(assigned.values);
}
