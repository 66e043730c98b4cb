#include "formats/formats.h"

#include "base/text.h"
#include "base/units.h"
#include "formats/job_file.h"
#include "formats/readers.h"
#include "os/files.h"

#include <ctype.h>
#include <string.h>

bool mt_format_parse(const char *name, enum mt_format *format, struct mt_error *error) {
    static const char *const names[] = {"auto", "json", "wfformat", "dax", "csv", "swf", NULL};
    int index;
    if (!mt_parse_keyword(name, names, &index, error))
        return false;
    *format = (enum mt_format)index;
    return true;
}

static bool is_key(const char *at, const char *quoted) {
    if (!mt_text_starts_with(at, quoted))
        return false;
    at += strlen(quoted);
    return at[strspn(at, " \t\r\n")] == ':';
}

/* The last character of the string or comment that starts at `at`; else `at`. */
static const char *end_of_token(const char *at) {
    if (mt_text_starts_with(at, "//"))
        return at + strcspn(at, "\r\n");
    if (mt_text_starts_with(at, "/*")) {
        const char *end = strstr(at + 2, "*/");
        return end ? end + 1 : at + strlen(at);
    }
    if (*at == '"')
        for (at++; *at && *at != '"'; at++)
            at += at[0] == '\\' && at[1];
    return at;
}

/* The text may be malformed, so this only looks for the key at the top level's depth. */
static bool has_workflow_key(const char *at) {
    for (int depth = 0; *at && depth >= 0; at += *at != '\0') {
        if (depth == 1 && (is_key(at, "\"tasks\"") || is_key(at, "\"workflow\"")))
            return at[1] == 'w';
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        at = end_of_token(at);
    }
    return false;
}

enum mt_format mt_format_of(const char *text) {
    text += strspn(text, " \t\r\n");
    if (*text == '<')
        return MT_FORMAT_DAX;
    if (*text == '{' || *text == '[' || *text == '/')
        return *text != '[' && has_workflow_key(text) ? MT_FORMAT_WFFORMAT : MT_FORMAT_JSON;
    if (mt_gpu_trace_header(text))
        return MT_FORMAT_GPU_TRACE;
    size_t line_length = strcspn(text, "\r\n");
    bool is_row_of_numbers = isdigit((unsigned char)*text) &&
                             strspn(text, "0123456789-. \t") == line_length &&
                             strcspn(text, " \t") < line_length;
    return *text == ';' || is_row_of_numbers ? MT_FORMAT_SWF : MT_FORMAT_JSON;
}

struct mt_workload *mt_workload_parse(const char *source, char *text,
                                      const struct mt_read_options *options,
                                      struct mt_error *error) {
    static mt_reader_fn *const readers[] = {[MT_FORMAT_JSON] = mt_job_file_read,
                                            [MT_FORMAT_WFFORMAT] = mt_wfformat_read,
                                            [MT_FORMAT_DAX] = mt_dax_read,
                                            [MT_FORMAT_GPU_TRACE] = mt_gpu_trace_read,
                                            [MT_FORMAT_SWF] = mt_swf_read};
    enum mt_format format =
        options->format == MT_FORMAT_BY_CONTENT ? mt_format_of(text) : options->format;
    struct mt_workload *workload = mt_workload_create(source);
    if (!readers[format](workload, text, options, error))
        mt_error_prefix(error, "%s:", source);
    else if (format != MT_FORMAT_JSON && options->needs_commands)
        mt_error_set(error,
                     "%s: this format records work but holds no commands; use `mtsched simulate`, "
                     "or --replay SCALE to run sleeps",
                     source);
    else
        return workload;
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
