#include "formats/formats.h"

#include "base/text.h"
#include "base/units.h"
#include "formats/input.h"
#include "formats/readers.h"
#include "formats/settings.h"
#include "model/command.h"
#include "os/files.h"

#include <string.h>

bool mt_format_parse(const char *name, enum mt_format *format, struct mt_error *error) {
    static const char *const names[] = {"auto", "json", "jsonl", "commands", "dag", "wfformat",
                                        "dax",  "csv",  "swf",   "sbatch",   NULL};
    int index;
    if (!mt_parse_keyword(name, names, &index, error))
        return false;
    *format = (enum mt_format)index;
    return true;
}

static bool holds_commands(enum mt_format format) {
    return format == MT_FORMAT_JSON || format == MT_FORMAT_JSON_LINES ||
           format == MT_FORMAT_COMMANDS || format == MT_FORMAT_DAG || format == MT_FORMAT_SBATCH;
}

static bool check_settings(struct mt_words settings, struct mt_error *error) {
    cJSON *parsed = mt_settings_parse(settings, error);
    bool valid = parsed != NULL;
    cJSON_Delete(parsed);
    return valid;
}

/* Replaces the workload. The readers of JSON have applied the settings themselves. */
static bool apply_settings(struct mt_workload **workload, struct mt_read_options options,
                           enum mt_format format, struct mt_error *error) {
    if (options.settings.size == 0 || format == MT_FORMAT_JSON || format == MT_FORMAT_JSON_LINES ||
        format == MT_FORMAT_SBATCH)
        return true;
    struct mt_workload *plain = *workload, *set = *workload = mt_workload_create(plain->source);
    set->name = plain->name ? mt_strdup(plain->name) : NULL;
    set->warnings = plain->warnings;
    plain->warnings = (mt_strings){0};
    options.format = format;
    options.needs_commands = false;
    bool valid = mt_read_with_settings(set, plain, &options, error);
    mt_map_release(&set->bare_words);
    set->bare_words = plain->bare_words;
    plain->bare_words = (struct mt_map){0};
    if (options.keeps_original)
        set->original = plain;
    else
        mt_workload_destroy(plain);
    return valid;
}

struct mt_workload *mt_workload_parse(const char *source, char *text,
                                      const struct mt_read_options *options,
                                      struct mt_error *error) {
    static mt_reader_fn *const readers[] = {
        [MT_FORMAT_JSON] = mt_job_file_read,         [MT_FORMAT_JSON_LINES] = mt_json_lines_read,
        [MT_FORMAT_COMMANDS] = mt_command_list_read, [MT_FORMAT_DAG] = mt_dag_read,
        [MT_FORMAT_WFFORMAT] = mt_wfformat_read,     [MT_FORMAT_DAX] = mt_dax_read,
        [MT_FORMAT_GPU_TRACE] = mt_gpu_trace_read,   [MT_FORMAT_SWF] = mt_swf_read,
        [MT_FORMAT_SBATCH] = mt_sbatch_read};
    enum mt_format format =
        options->format == MT_FORMAT_BY_CONTENT ? mt_format_of(source, text) : options->format;
    if (!check_settings(options->settings, error))
        return NULL;
    struct mt_workload *workload = mt_workload_create(source);
    bool gets_commands = mt_read_options_have_setting(options, "command") ||
                         mt_read_options_have_setting(options, "call");
    if (!mt_text_check_no_fence(text, error) || !readers[format](workload, text, options, error) ||
        !apply_settings(&workload, *options, format, error)) {
        mt_error_prefix(error, "%s:", source);
    } else if (!holds_commands(format) && !gets_commands && options->needs_commands) {
        mt_error_set(error,
                     "%s: this format records work but holds no commands; use `mtsched simulate`, "
                     "or --replay SCALE to run sleeps",
                     source);
    } else {
        workload->start_dir = mt_current_folder();
        return workload;
    }
    mt_workload_destroy(workload);
    return NULL;
}

struct mt_workload *mt_workload_read(const char *path, const struct mt_read_options *options,
                                     struct mt_error *error) {
    mt_buf content = {0};
    struct mt_workload *workload = NULL;
    if (mt_read_input(options->stdin_copy ? options->stdin_copy : path, &content, error))
        workload = mt_workload_parse(mt_input_name(path), mt_buf_text(&content), options, error);
    MT_RELEASE(content);
    return workload;
}
