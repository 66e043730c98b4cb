/* Reads a trace of GPU training jobs, with the columns of the traces of Muri (Zhao et al., SIGCOMM
 * 2022). */
#include "base/text.h"
#include "base/units.h"
#include "formats/csv.h"
#include "formats/readers.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum column { GPUS, SUBMIT_MS, ITERATIONS, ITERATION_MS, ID, MODEL, COLUMN_COUNT };
enum { REQUIRED_COLUMNS = ID, DEFAULT_OVERHEAD_S = 10 };

#define WORK_FACTOR 1.015 /* Muri's allowance on top of the profiled iteration time */

static const char *const column_names[COLUMN_COUNT] = {
    "num_gpu", "submit_time", "iterations", "iteration_time", "job_id", "model_name"};

/* Seconds to restart on 1, 2, 4, 8, 16 and 32 GPUs, as Muri's authors measured them. */
static int64_t restart_overhead_us(const char *model, int64_t gpus) {
    static const struct {
        const char *model;
        int seconds[6];
    } table[] = {{"vgg16", {7, 7, 8, 9, 9, 10}},    {"vgg19", {7, 7, 8, 9, 10, 10}},
                 {"resnet18", {4, 5, 5, 7, 7, 7}},  {"shufflenet_v2_x1_0", {4, 4, 5, 5, 7, 8}},
                 {"a2c", {38, 39, 39, 46, 46, 46}}, {"dqn", {5, 5, 6, 6, 8, 8}}};
    for (size_t row = 0; row < MT_COUNT_OF(table); row++)
        for (size_t power = 0; power < MT_COUNT_OF(table[row].seconds); power++)
            if (gpus == 1 << power && strcasecmp(model, table[row].model) == 0)
                return table[row].seconds[power] * MT_SECOND_US;
    return DEFAULT_OVERHEAD_S * MT_SECOND_US;
}

/* Where `name` ends if `text` starts with it, or NULL. "Num GPU" and "numGpu" are num_gpu too. */
static const char *skip_name(const char *text, const char *name) {
    for (; *name; name++)
        if (*name == '_')
            text += *text == '_' || *text == ' ' || *text == '-';
        else if (tolower((unsigned char)*text++) != *name)
            return NULL;
    return text;
}

/* Only a whole field beside others counts, so that `train --num_gpu 4` stays a command. */
static const char *find_header(const char *text, const char *text_end) {
    for (const char *field = text; field < text_end; field++) {
        bool follows_another = field > text && strchr(",;\t", field[-1]);
        const char *name = field + strspn(field, " \""), *end = skip_name(name, column_names[GPUS]);
        if (end || (end = skip_name(name, column_names[ITERATION_MS]))) {
            end += strspn(end, " \"");
            if (strchr("\r\n", *end) ? follows_another : strchr(",;\t", *end) != NULL)
                return name;
        }
        field += strcspn(field, ",;\t\r\n");
    }
    return NULL;
}

bool mt_is_gpu_trace_header(const char *line) {
    size_t length = strcspn(line, "\r\n"), first_length = strcspn(line, ",;\t\r\n");
    if (strcspn(line, "<>|&$\r\n") < length || !find_header(line, line + length))
        return false;
    /* A first field with a space is a command, as in `echo id,num_gpu`, unless it names a
     * column. */
    while (first_length > 0 && line[first_length - 1] == ' ')
        first_length--;
    bool has_arguments = *line != '"' && memchr(line, ' ', first_length);
    for (enum column column = 0; column < COLUMN_COUNT; column++)
        has_arguments &= skip_name(line, column_names[column]) != line + first_length;
    return !has_arguments;
}

static size_t place_of(const struct mt_csv *csv, enum column column) {
    for (size_t place = 0; place < csv->fields.count; place++) {
        const char *end = skip_name(csv->fields.at[place], column_names[column]);
        if (end && *end == '\0')
            return place;
    }
    return SIZE_MAX;
}

/* Rows above the header are a title. */
static bool read_header(struct mt_csv *csv, size_t *places, struct mt_error *error) {
    do {
        if (!mt_csv_next_row(csv, error))
            return false;
        for (enum column column = 0; column < COLUMN_COUNT; column++)
            places[column] = place_of(csv, column);
    } while (csv->fields.count > 0 && places[GPUS] == SIZE_MAX && places[ITERATION_MS] == SIZE_MAX);
    if (csv->fields.count == 0)
        return mt_fail(error, "1: not a GPU trace, which has a column \"num_gpu\"; for one task a "
                              "row, name the table under \"items_from\" in a job file");
    for (int column = 0; column < REQUIRED_COLUMNS; column++)
        if (places[column] == SIZE_MAX)
            return mt_fail(error, "%u: the header has no column \"%s\"", csv->line,
                           column_names[column]);
    return true;
}

static bool read_numbers(const struct mt_csv *csv, const char *const *fields, int64_t *gpus,
                         double *values, struct mt_error *error) {
    if (!mt_parse_integer(fields[GPUS], 1, MT_MOST_GPUS, gpus, error))
        return mt_fail_in(error, "%s: ", column_names[GPUS]);
    for (int column = SUBMIT_MS; column < REQUIRED_COLUMNS; column++)
        if (!mt_csv_number(csv, fields[column], &values[column], error) ||
            (values[column] < 0 && !mt_fail(error, "cannot be negative")))
            return mt_fail_in(error, "%s: ", column_names[column]);
    return true;
}

static bool check_id(const char *id, struct mt_error *error) {
    if (mt_csv_says_total(id))
        return mt_fail(error, "a row of totals is not a job; remove it");
    return mt_text_is_utf8(id) ||
           mt_fail(error, "job_id: is not UTF-8; save the file in that encoding");
}

static bool read_job(struct mt_workload *workload, const struct mt_csv *csv, const size_t *places,
                     uint32_t host_gpus, struct mt_error *error) {
    const char *fields[COLUMN_COUNT];
    for (int column = 0; column < COLUMN_COUNT; column++)
        fields[column] = places[column] < csv->fields.count ? csv->fields.at[places[column]] : "";
    struct mt_draft draft = mt_draft_default();
    double values[REQUIRED_COLUMNS];
    int64_t gpus;
    if (!check_id(fields[ID], error) || !read_numbers(csv, fields, &gpus, values, error) ||
        !mt_duration_of_seconds(values[SUBMIT_MS] / 1e3, &draft.submit_at_us, error) ||
        !mt_duration_of_seconds(values[ITERATIONS] * values[ITERATION_MS] * WORK_FACTOR / 1e3,
                                &draft.estimate_us, error))
        return false;
    draft.id = *fields[ID] ? fields[ID] : NULL;
    draft.line = csv->line;
    draft.terms.preempt = MT_PREEMPT_CHECKPOINT;
    draft.terms.restart_overhead_us = restart_overhead_us(fields[MODEL], gpus);
    if (host_gpus > 0 && gpus > host_gpus)
        draft.shape = (struct mt_shape){.layout = MT_LAYOUT_HOSTS,
                                        .width = ((uint32_t)gpus + host_gpus - 1) / host_gpus,
                                        .cpus = 1,
                                        .gpu_milli = host_gpus * MT_GPU_MILLI};
    else
        draft.shape = (struct mt_shape){
            .width = 1, .cpus = (uint32_t)gpus, .gpu_milli = (uint32_t)gpus * MT_GPU_MILLI};
    return mt_workload_add(workload, &draft, error);
}

bool mt_gpu_trace_read(struct mt_workload *workload, char *text,
                       const struct mt_read_options *options, struct mt_error *error) {
    const char *header = find_header(text, text + strlen(text));
    struct mt_csv csv = mt_csv_begin(text, header ? header : text);
    size_t places[COLUMN_COUNT];
    bool valid = read_header(&csv, places, error);
    size_t columns = csv.fields.count;
    while (valid && (valid = mt_csv_next_row(&csv, error)) && csv.fields.count > 0) {
        while (csv.fields.count > columns && *MT_LAST(csv.fields) == '\0')
            csv.fields.count--;
        if (csv.fields.count > columns)
            valid = mt_fail(error, "%u: %zu fields, but the header has %zu", csv.line,
                            csv.fields.count, columns);
        else
            valid = read_job(workload, &csv, places, options->host_gpus, error) ||
                    mt_fail_in(error, "%u: ", csv.line);
    }
    int64_t earliest_us = MT_NEVER;
    MT_EACH (def, workload->defs)
        earliest_us = MT_MIN(earliest_us, def->submit_at_us);
    mt_count_arrivals_from(workload, earliest_us);
    MT_RELEASE(csv.fields);
    return valid;
}
