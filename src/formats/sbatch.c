#include "formats/sbatch.h"

#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "formats/readers.h"
#include "formats/sbatch_requests.h"
#include "model/placeholders.h"
#include "os/files.h"

#include <inttypes.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Like Slurm, this runs a copy of the script, so that an edit does not reach a run that has begun.
 * Its arguments are the interpreter, that one's argument, and the script's body. It is part of what
 * the task does, so any change to it makes finished elements run again. */
#define STARTER                                                                                    \
    "f=$(mktemp) && printf %s \"$MTSCHED_SBATCH_LINES$3\" >\"$f\" && exec 99<\"$f\" && "           \
    "rm \"$f\" || exit; unset $MTSCHED_SBATCH_UNSET; "                                             \
    "export SLURM_ARRAY_TASK_ID=${MTSCHED_TASK_ID##*.}; "                                          \
    "export SLURM_CPUS_PER_TASK=${MTSCHED_SBATCH_CPUS:-$MTSCHED_CPUS}; "                           \
    "export SLURM_CPUS_ON_NODE=${SLURM_CPUS_ON_NODE:-$MTSCHED_CPUS}; "                             \
    "exec \"$1\" ${2:+\"$2\"} /proc/$$/fd/99"

/* srun needs the allocation's SLURM_JOB_ID, while a script that names a scratch folder after it
 * needs one for each element. So the script's text gets this variable in its place. */
#define ELEMENT_ID "MTSCHED_JOB_ID"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

/* No job of Slurm has such a number, so passing it to scancel harms nothing. */
enum { LEAST_ARRAY_ID = 70000000, ARRAY_IDS = 30000000, WIDEST_NUMBER = 10 };

struct translation {
    const struct mt_read_options *options;
    struct mt_sbatch_script script;
    struct mt_sbatch_array array;
    struct mt_sbatch_request request;
    char *folder;
    const char *name;
    uint32_t array_id;
    int64_t parts;   /* into which the request is divided, each with a `memory` of its own */
    int index_width; /* of %a; -1 while no path has it */
    cJSON *defaults, *env;
    mt_buf readers; /* the text of the script, and of the programs that it names */
    struct mt_error *error;
};

static const char *given(const struct translation *job, enum mt_sbatch_option option) {
    return job->script.options[option].text;
}

static void put(cJSON *object, const char *key, char *owned_text) {
    cJSON_DeleteItemFromObjectCaseSensitive(object, key);
    cJSON_AddStringToObject(object, key, owned_text);
    free(owned_text);
}

static char *escaped(const char *text) {
    mt_buf out = {0};
    mt_placeholders_escape(&out, text);
    return mt_buf_text(&out);
}

static char *number(int64_t value) {
    return mt_format("%" PRId64, value);
}

static void put_count(struct translation *job, const char *key, int64_t count, const char *unit) {
    if (count > 0)
        put(job->defaults, key, mt_format("%" PRId64 "%s", count, unit));
}

static bool is_named_as_program(const char *word) {
    static const char *const extensions[] = {"sh", "bash", "py", "r", "jl", "m", "pl", "rb", "do"};
    for (size_t i = 0; i < MT_COUNT_OF(extensions); i++)
        if (mt_text_has_extension(word, extensions[i]))
            return true;
    return false;
}

static void gather_readers(struct translation *job) {
    char *copy = mt_strdup(mt_buf_text(&job->script.body)), *rest = copy;
    char *folder =
        mt_path_from(job->folder, given(job, MT_SBATCH_CHDIR) ? given(job, MT_SBATCH_CHDIR) : ".");
    struct mt_names seen = {0};
    mt_buf_add_text(&job->readers, copy);
    for (const char *word; (word = strtok_r(rest, " \t\n\"';&|()<>=`", &rest));) {
        size_t count = seen.names.count;
        if (!is_named_as_program(word) || mt_names_intern(&seen, word) < count)
            continue;
        char *path = mt_path_from(folder, word);
        struct stat status;
        mt_buf content = {0};
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
            mt_read_file(path, MT_MIB, &content))
            mt_buf_add(&job->readers, content.at, content.count);
        MT_RELEASE(content);
        free(path);
    }
    mt_names_release(&seen);
    free(folder);
    free(copy);
}

static bool add_index(struct translation *job, mt_buf *path, mt_buf *literal, int width) {
    if (literal->count > 0 && MT_LAST(*literal) == '{')
        return mt_fail(job->error, "a brace before %%a or %%j cannot be honoured");
    if (width >= 0 && job->index_width >= 0 && width != job->index_width)
        return mt_fail(job->error, "%%a must have one width in all paths");
    job->index_width = MT_MAX(job->index_width, width);
    mt_placeholders_escape(path, mt_buf_text(literal));
    mt_buf_add_text(path, "{item}");
    literal->count = 0;
    return true;
}

/* The host is not known before the task starts, so %N gives a fixed word. */
static bool add_symbol(struct translation *job, mt_buf *path, mt_buf *literal, char symbol,
                       int width) {
    const struct passwd *user = symbol == 'u' ? getpwuid(getuid()) : NULL;
    if (strchr("AjJ", symbol))
        mt_buf_printf(literal, "%0*u", symbol == 'A' ? width : 0, job->array_id);
    else if (strchr("nt", symbol))
        mt_buf_printf(literal, "%0*d", width, 0);
    else if (symbol == 'b')
        return mt_fail(job->error, "%%b cannot be honoured; write %%a");
    else if (symbol != 'a')
        mt_buf_add_text(literal, symbol == 'x'   ? job->name
                                 : symbol == 's' ? "batch"
                                 : symbol == 'N' ? "node"
                                 : symbol == '%' ? "%"
                                 : user          ? user->pw_name
                                                 : "nobody");
    return !strchr("ajJ", symbol) || add_index(job, path, literal,
                                               symbol != 'a' ? -1
                                               : width > 1   ? width
                                                             : 0);
}

/* A backslash anywhere turns all symbols off. */
static bool put_path(struct translation *job, const char *key, enum mt_sbatch_option which,
                     const char *otherwise) {
    const char *at = given(job, which) ? given(job, which) : otherwise;
    if (!at)
        return true;
    bool valid = *at || mt_fail(job->error, "cannot be empty"), has_symbols = !strchr(at, '\\');
    mt_buf path = {0}, literal = {0};
    at = strcasecmp(at, "none") == 0 ? "/dev/null" : at;
    if (*at != '/' && given(job, MT_SBATCH_CHDIR))
        mt_buf_printf(&literal, "%s/", given(job, MT_SBATCH_CHDIR));
    for (; valid && *at; at++) {
        const char *symbol = at + 1 + (*at == '%' ? strspn(at + 1, "0123456789") : 0);
        if (has_symbols && *at == '%' && *symbol && strchr("%AabJjNnstux", *symbol)) {
            long width = symbol > at + 1 ? strtol(at + 1, NULL, 10) : 0;
            valid = add_symbol(job, &path, &literal, *symbol, (int)MT_MIN(width, WIDEST_NUMBER));
            at = symbol;
        } else if (*at != '\\' || at[1]) {
            at += *at == '\\';
            mt_buf_add(&literal, at, 1);
        }
    }
    mt_placeholders_escape(&path, mt_buf_text(&literal));
    put(job->defaults, key, mt_buf_text(&path));
    MT_RELEASE(literal);
    return valid || mt_sbatch_blame(&job->script.options[which], job->error);
}

static bool put_paths(struct translation *job) {
    const char *output = given(job, MT_SBATCH_OUTPUT), *errors = given(job, MT_SBATCH_ERROR);
    bool has_own_errors = errors && (!output || strcmp(output, errors) != 0);
    if (given(job, MT_SBATCH_CHDIR))
        put(job->defaults, "cwd", escaped(given(job, MT_SBATCH_CHDIR)));
    if (!has_own_errors)
        put(job->defaults, "stderr", mt_strdup("/dev/stdout"));
    bool valid = put_path(job, "stdin", MT_SBATCH_INPUT, NULL) &&
                 (!output || put_path(job, "stdout", MT_SBATCH_OUTPUT, NULL)) &&
                 (!has_own_errors || put_path(job, "stderr", MT_SBATCH_ERROR, NULL));
    char *usual = mt_format("slurm-%%A_%%%da.out", MT_MAX(job->index_width, 0));
    valid = valid && (output || put_path(job, "stdout", MT_SBATCH_OUTPUT, usual));
    free(usual);
    return valid;
}

static const char *setting_of(const struct mt_read_options *options, const char *prefix) {
    const char *value = NULL;
    struct mt_words settings = options->settings;
    for (const char *setting; (setting = mt_words_next(&settings));)
        value = mt_text_starts_with(setting, prefix) ? setting + strlen(prefix) : value;
    return value;
}

static bool read_array(struct translation *job) {
    struct mt_sbatch_value *option = &job->script.options[MT_SBATCH_ARRAY];
    const char *set = setting_of(job->options, "array=");
    if (set) {
        free(option->text);
        *option = (struct mt_sbatch_value){mt_strdup(set), "array", 0};
    }
    if (!option->text)
        return mt_fail(job->error,
                       "%u: the script has no #SBATCH --array that starts a line before its first "
                       "command; add one, or give the numbers as in --set array=1-100",
                       MT_MAX(job->script.first_unread_line, 1));
    if (!mt_sbatch_read_array(option, MT_MAX(job->index_width, 0), &job->array, job->error))
        return false;
    put_count(job, "max_parallel", job->array.max_parallel, "");
    return true;
}

static bool starts_processes(struct translation *job) {
    static const char *const launchers[] = {"srun", "mpirun", "mpiexec", "ibrun"};
    for (size_t i = 0; i < MT_COUNT_OF(launchers); i++)
        if (memmem(job->readers.at, job->readers.count, launchers[i], strlen(launchers[i])))
            return true;
    return false;
}

/* Many scripts say --ntasks and mean threads, so the CPUs stay on one host unless the script has a
 * way to reach others. */
static bool put_request(struct translation *job) {
    const struct mt_sbatch_request *request = &job->request;
    const char *exclusive = given(job, MT_SBATCH_EXCLUSIVE);
    bool is_spread = request->nodes > 1 || (request->tasks > 1 && starts_processes(job));
    int64_t parts = job->parts = is_spread ? request->tasks : 1;
    put_count(job, "time_limit", request->minutes, "m");
    if (exclusive && !*exclusive) {
        put_count(job, "hosts", request->nodes, "");
        put_count(job, "procs_per_node", (parts + request->nodes - 1) / request->nodes, "");
        put_count(job, "gpus", (request->gpus + request->nodes - 1) / request->nodes, "");
        put(job->defaults, "launch", mt_strdup("root"));
        put(job->defaults, "visible_gpus", mt_strdup("task"));
        return true;
    }
    if (request->gpus % parts != 0)
        return mt_fail(job->error,
                       "1: %" PRId64 " GPUs cannot be divided among %" PRId64 " processes; write "
                       "#SBATCH --gpus-per-task or --exclusive",
                       request->gpus, parts);
    if (is_spread) {
        put_count(job, "procs", parts, "");
        put(job->defaults, "launch", mt_strdup("root"));
    }
    if (is_spread && request->gpus > 0)
        put(job->defaults, "visible_gpus", mt_strdup("task"));
    put_count(job, "cpus", request->tasks * request->cpus_per_task / parts, "");
    put_count(job, "gpus", request->gpus / parts, "");
    put_count(job, "memory", (request->memory_mb + parts - 1) / parts, "M");
    return true;
}

static bool put_exports(struct translation *job) {
    if (!given(job, MT_SBATCH_EXPORT))
        return true;
    char *copy = mt_strdup(given(job, MT_SBATCH_EXPORT)), *rest = copy;
    bool has_all = false;
    for (char *value; (value = strsep(&rest, ","));) {
        const char *name = strsep(&value, "=");
        has_all |= !value && strcasecmp(name, "ALL") == 0;
        if (value && *name)
            put(job->env, name, escaped(value));
    }
    free(copy);
    if (has_all)
        return true;
    mt_error_set(job->error, "tasks get all of mtsched's environment, so this cannot be honoured; "
                             "remove it, or write --export=ALL,NAME=VALUE");
    return mt_sbatch_blame(&job->script.options[MT_SBATCH_EXPORT], job->error);
}

/* The megabytes that --set gives the whole job at first, or 0. */
static int64_t set_memory_mb(const struct translation *job) {
    const char *value = setting_of(job->options, "memory=");
    if (!value)
        return 0;
    value += strspn(value, "[\" ");
    char *first = mt_strndup(value, strcspn(value, ",]\""));
    int64_t bytes;
    bool is_size = mt_parse_size(first, &bytes, &(struct mt_error){0});
    free(first);
    return is_size ? MT_MIN(bytes / MT_MIB, INT32_MAX) * job->parts : 0;
}

static void put_request_variables(struct translation *job) {
    const struct mt_sbatch_request *request = &job->request;
    const char *body = mt_buf_text(&job->script.body);
    bool is_per_node = request->memory_per_cpu_mb == 0;
    int64_t mb = !setting_of(job->options, "memory=")
                     ? request->memory_per_node_mb + request->memory_per_cpu_mb
                 : is_per_node ? set_memory_mb(job) / request->nodes
                               : set_memory_mb(job) / (request->tasks * request->cpus_per_task);
    if (mb > 0) {
        put(job->env, is_per_node ? "SLURM_MEM_PER_NODE" : "SLURM_MEM_PER_CPU", number(mb));
        /* srun refuses to start if it finds two of them. */
        put(job->env, "MTSCHED_SBATCH_UNSET",
            mt_format("SLURM_MEM_PER_GPU SLURM_MEM_PER_%s", is_per_node ? "CPU" : "NODE"));
    }
    if (request->tasks > 1 && !setting_of(job->options, "cpus="))
        put(job->env, "MTSCHED_SBATCH_CPUS", number(request->cpus_per_task));
    /* Programs such as Lightning take SLURM_NTASKS to mean that srun has started them. */
    if (strstr(body, "SLURM_NTASKS"))
        put(job->env, "SLURM_NTASKS", number(request->tasks));
    if (strstr(body, "SLURM_NTASKS_PER_NODE"))
        put(job->env, "SLURM_NTASKS_PER_NODE", number(request->tasks / request->nodes));
    if (strstr(body, "SLURM_NPROCS"))
        put(job->env, "SLURM_NPROCS", number(request->tasks));
    if (strstr(body, "SLURM_NNODES") || strstr(body, "SLURM_JOB_NUM_NODES")) {
        put(job->env, "SLURM_NNODES", number(request->nodes));
        put(job->env, "SLURM_JOB_NUM_NODES", number(request->nodes));
    }
}

/* model/command.c says which of them are part of what the task does. */
static void put_variables(struct translation *job) {
    put(job->env, "SLURM_ARRAY_JOB_ID", number(job->array_id));
    put(job->env, "SLURM_ARRAY_TASK_ID", mt_strdup("{item}"));
    put(job->env, "SLURM_ARRAY_TASK_COUNT", number(job->array.count));
    put(job->env, "SLURM_ARRAY_TASK_MIN", number(job->array.least));
    put(job->env, "SLURM_ARRAY_TASK_MAX", number(job->array.most));
    put(job->env, "SLURM_ARRAY_TASK_STEP", number(job->array.step));
    put(job->env, "SLURM_JOB_NAME", escaped(job->name));
    put(job->env, "SLURM_SUBMIT_DIR", escaped(job->folder));
    put(job->env, ELEMENT_ID, mt_format("%u{item}", job->array_id));
    put_request_variables(job);
    /* These keep the line numbers of the interpreter's messages right. */
    char *line_ends = mt_alloc(job->script.lines_left_out + 1, 1);
    put(job->env, "MTSCHED_SBATCH_LINES", memset(line_ends, '\n', job->script.lines_left_out));
}

static bool is_job_id(const char *word, size_t length) {
    return length >= strlen("SLURM_JOBID") && word[length - 1] == 'D' &&
           (strncmp(word, "SLURM_JOB_ID", length) == 0 ||
            strncmp(word, "SLURM_JOBID", length) == 0);
}

static bool has_behind(const mt_buf *text, const char *end) {
    return text->count >= strlen(end) &&
           memcmp(text->at + text->count - strlen(end), end, strlen(end)) == 0;
}

/* As in `echo "SLURM_JOB_ID=$SLURM_JOB_ID"`. */
static bool is_label(const char *line, const char *word, const char *after) {
    line += strspn(line, " \t");
    size_t gap = strspn(after, " :=");
    return mt_text_starts_with(line, "echo ") && word[-1] != '$' && gap > 0 && after[gap] == '$';
}

/* The text may be a script that this one writes for sbatch, where only the real id is set. Returns
 * what follows. */
static const char *add_id_or_real_one(mt_buf *out, const char *word, size_t length) {
    bool is_braced = has_behind(out, "${") && word[length] == '}';
    if (!is_braced && !has_behind(out, "$")) {
        mt_buf_add_text(out, ELEMENT_ID);
        return word + length;
    }
    out->count -= is_braced;
    mt_buf_printf(out, "{" ELEMENT_ID ":-%s$%.*s}", has_behind(out, "\\$") ? "\\" : "", (int)length,
                  word);
    return word + length + is_braced;
}

static void rename_job_id(mt_buf *out, const char *at, bool is_shell) {
    bool may_submit = is_shell && strcasestr(at, "sbatch");
    for (const char *line = at; *at;) {
        size_t length = MT_MAX(strspn(at, NAME_CHARACTERS), 1);
        bool is_id = is_job_id(at, length) && !is_label(line, at, at + length);
        if (is_id && may_submit) {
            at = add_id_or_real_one(out, at, length);
            continue;
        }
        mt_buf_add(out, is_id ? ELEMENT_ID : at, is_id ? strlen(ELEMENT_ID) : length);
        line = *at == '\n' ? at + 1 : line;
        at += length;
    }
}

/* An editor that adds or removes them must not make the elements run again. */
static void drop_last_blank_lines(mt_buf *text) {
    size_t end = text->count;
    for (size_t at = end; at > 0 && strchr(" \t\n", text->at[at - 1]); at--)
        end = text->at[at - 1] == '\n' ? at : end;
    text->count = end;
}

/* The body of a shell script counts as a command string, so the files that it names are watched.
 * That of any other must not, and "env --" keeps it from looking like one. */
static void add_command(struct translation *job, cJSON *task) {
    const struct mt_sbatch_script *script = &job->script;
    mt_buf words = {0}, renamed = {0}, command = {0};
    mt_words_add(&words, script->interpreter);
    mt_words_add(&words, script->argument);
    bool is_shell = mt_shell_is_posix(mt_words_of(&words));
    const char *shell[] = {"env",
                           "--",
                           "bash",
                           "--norc",
                           "-c",
                           (STARTER),
                           MT_SBATCH_MARK,
                           script->interpreter,
                           script->argument};
    int skipped = is_shell ? 2 : 0;
    cJSON_AddItemToObject(
        task, "shell", cJSON_CreateStringArray(shell + skipped, (int)MT_COUNT_OF(shell) - skipped));
    rename_job_id(&renamed, mt_buf_text(&job->script.body), is_shell);
    drop_last_blank_lines(&renamed);
    (is_shell ? mt_placeholders_escape_script : mt_placeholders_escape)(&command,
                                                                        mt_buf_text(&renamed));
    put(task, "command", mt_buf_text(&command));
    MT_RELEASE(words);
    MT_RELEASE(renamed);
}

/* The file's name without its extension, so that one run can take several scripts. */
static char *id_for(const char *file) {
    const char *dot = strrchr(file, '.');
    char *id = mt_strndup(file, dot && dot > file ? (size_t)(dot - file) : strlen(file));
    for (char *at = id; *(at += strspn(at, NAME_CHARACTERS "-"));)
        *at = '_';
    return id;
}

static void write_job(struct translation *job, mt_buf *out, const char *file) {
    cJSON *top = cJSON_CreateObject(), *task = cJSON_CreateObject();
    cJSON_AddStringToObject(top, "name", job->name);
    cJSON_AddItemReferenceToObject(job->defaults, "env", job->env);
    cJSON_AddItemReferenceToObject(top, "defaults", job->defaults);
    cJSON_AddItemToArray(cJSON_AddArrayToObject(top, "tasks"), task);
    put(task, "id", id_for(file));
    cJSON_AddStringToObject(task, "array", mt_buf_text(&job->array.ranges));
    add_command(job, task);
    char *text = cJSON_Print(top);
    MT_ASSERT(text);
    mt_buf_printf(out, "%s\n", text);
    cJSON_free(text);
    cJSON_Delete(top);
}

static bool translate(struct translation *job, mt_buf *out, const char *source) {
    const char *file = strrchr(source, '/') ? strrchr(source, '/') + 1 : source;
    job->name = given(job, MT_SBATCH_JOB_NAME) ? given(job, MT_SBATCH_JOB_NAME) : file;
    /* The same in every session, or each would write other files. */
    job->array_id =
        LEAST_ARRAY_ID +
        (uint32_t)(mt_hash_pair(mt_hash_text(job->folder), mt_hash_text(file)) % ARRAY_IDS);
    gather_readers(job);
    if (!mt_sbatch_read_request(&job->script, &job->request, job->error) || !put_paths(job) ||
        !read_array(job) || !put_request(job) || !put_exports(job))
        return false;
    put_variables(job);
    write_job(job, out, file);
    return true;
}

bool mt_sbatch_translate(mt_buf *out, const char *source, const char *text,
                         const struct mt_read_options *options, mt_strings *warnings,
                         struct mt_error *error) {
    enum { LONGEST_SCRIPT_BYTES = 120 << 10 }; /* it travels as one argument */
    if (strlen(text) > LONGEST_SCRIPT_BYTES)
        return mt_fail(error, "1: the script is longer than the limit of %d KiB",
                       LONGEST_SCRIPT_BYTES >> 10);
    struct translation job = {.options = options,
                              .folder = mt_current_folder(),
                              .index_width = -1,
                              .defaults = cJSON_CreateObject(),
                              .env = cJSON_CreateObject(),
                              .error = error};
    bool valid = mt_sbatch_parse(&job.script, text, error) && translate(&job, out, source);
    if (valid && job.script.first_unread_line > 0)
        MT_PUSH(*warnings,
                mt_format("%s:%u: as by sbatch, #SBATCH is not read where it is indented "
                          "or follows a command",
                          source, job.script.first_unread_line));
    mt_sbatch_release(&job.script);
    cJSON_Delete(job.defaults);
    cJSON_Delete(job.env);
    MT_RELEASE(job.array.ranges);
    MT_RELEASE(job.readers);
    free(job.folder);
    return valid;
}

bool mt_sbatch_read(struct mt_workload *workload, char *text, const struct mt_read_options *options,
                    struct mt_error *error) {
    mt_buf job = {0};
    bool valid =
        mt_sbatch_translate(&job, workload->source, text, options, &workload->warnings, error);
    /* The lines of the job file would mean nothing to the user. */
    MT_EACH (byte, job)
        *byte = *byte == '\n' ? ' ' : *byte;
    valid = valid && mt_job_file_read(workload, mt_buf_text(&job), options, error);
    MT_RELEASE(job);
    return valid;
}
