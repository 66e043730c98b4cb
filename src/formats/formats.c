#include "formats/formats.h"

#include "base/units.h"
#include "formats/readers.h"
#include "model/command.h"
#include "os/files.h"

#include <string.h>

bool mt_format_parse(const char *name, enum mt_format *format, struct mt_error *error) {
    static const char *const names[] = {"auto",     "json", "jsonl", "commands", "dag",
                                        "wfformat", "dax",  "csv",   "swf",      NULL};
    int index;
    if (!mt_parse_keyword(name, names, &index, error))
        return false;
    *format = (enum mt_format)index;
    return true;
}

static bool holds_commands(enum mt_format format) {
    return format == MT_FORMAT_JSON || format == MT_FORMAT_JSON_LINES ||
           format == MT_FORMAT_COMMANDS || format == MT_FORMAT_DAG;
}

/* Only a warning: dependencies, or a disk of its own on each host, may keep the tasks apart. */
static void warn_of_shared_forward(struct mt_workload *workload) {
    struct mt_names sources = {0};
    size_t warnings = workload->warnings.count;
    MT_EACH (def, workload->defs) {
        if (!def->command || workload->warnings.count > warnings)
            continue;
        struct mt_words pairs = mt_command_decode(mt_reader_of(def->command, def->command_size))
                                    .forwards[MT_FORWARD_FILE];
        for (const char *source; (source = mt_words_next(&pairs)); mt_words_next(&pairs)) {
            if (strstr(source, "{id}") || strstr(source, "{item"))
                continue;
            size_t known = sources.names.count;
            if (mt_names_intern(&sources, source) < known ||
                (def->array && def->array->count > 1 && def->terms->max_parallel != 1)) {
                MT_PUSH(workload->warnings,
                        mt_format("%s:%u: several tasks forward the file \"%.200s\"; if they run "
                                  "at once, data is lost",
                                  workload->source, def->line, source));
                break;
            }
        }
    }
    mt_names_release(&sources);
}

struct mt_workload *mt_workload_parse(const char *source, char *text,
                                      const struct mt_read_options *options,
                                      struct mt_error *error) {
    static mt_reader_fn *const readers[] = {
        [MT_FORMAT_JSON] = mt_job_file_read,         [MT_FORMAT_JSON_LINES] = mt_json_lines_read,
        [MT_FORMAT_COMMANDS] = mt_command_list_read, [MT_FORMAT_DAG] = mt_dag_read,
        [MT_FORMAT_WFFORMAT] = mt_wfformat_read,     [MT_FORMAT_DAX] = mt_dax_read,
        [MT_FORMAT_GPU_TRACE] = mt_gpu_trace_read,   [MT_FORMAT_SWF] = mt_swf_read};
    enum mt_format format =
        options->format == MT_FORMAT_BY_CONTENT ? mt_format_of(source, text) : options->format;
    struct mt_workload *workload = mt_workload_create(source);
    if (!readers[format](workload, text, options, error)) {
        mt_error_prefix(error, "%s:", source);
    } else if (!holds_commands(format) && options->needs_commands) {
        mt_error_set(error,
                     "%s: this format records work but holds no commands; use `mtsched simulate`, "
                     "or --replay SCALE to run sleeps",
                     source);
    } else {
        warn_of_shared_forward(workload);
        return workload;
    }
    mt_workload_destroy(workload);
    return NULL;
}

struct mt_workload *mt_workload_read(const char *path, const struct mt_read_options *options,
                                     struct mt_error *error) {
    mt_buf content = {0};
    struct mt_workload *workload = NULL;
    if (mt_read_text_file(path, &content, error))
        workload = mt_workload_parse(path, mt_buf_text(&content), options, error);
    MT_RELEASE(content);
    return workload;
}
