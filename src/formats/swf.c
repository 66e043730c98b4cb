/* The Standard Workload Format of the Parallel Workloads Archive. A job takes one node per
 * processor, and the scheduler sees only the user's estimate. */
#include "base/text.h"
#include "base/units.h"
#include "formats/readers.h"

#include <string.h>

enum field { NUMBER, SUBMIT_S, RUN_S = 3, PROCESSORS, ASKED_PROCESSORS = 7, ASKED_S, FIELDS_USED };

static bool read_job(struct mt_workload *workload, char *line, uint32_t number, uint32_t *left_out,
                     struct mt_error *error) {
    const char *texts[FIELDS_USED];
    double values[FIELDS_USED];
    for (int field = 0; field < FIELDS_USED; field++) {
        if (!(texts[field] = strtok_r(line, " \t", &line)))
            return mt_fail(error,
                           "a record has 18 fields, of which the first %d are needed; this has %d",
                           FIELDS_USED, field);
        if (!mt_parse_number(texts[field], &values[field], error))
            return mt_fail_in(error, "field %d: ", field + 1);
    }
    enum field size = values[PROCESSORS] > 0 ? PROCESSORS : ASKED_PROCESSORS;
    if (values[size] <= 0 || values[RUN_S] < 0) {
        ++*left_out;
        return true;
    }
    struct mt_draft draft = mt_draft_default();
    int64_t nodes;
    if (!mt_parse_integer(texts[size], 1, MT_MAX_WIDTH, &nodes, error))
        return mt_fail_in(error, "field %d: ", size + 1);
    draft.id = texts[NUMBER];
    draft.line = number;
    draft.shape.layout = MT_LAYOUT_NODES;
    draft.shape.width = (uint32_t)nodes;
    return mt_duration_of_seconds(values[SUBMIT_S], &draft.submit_at_us, error) &&
           mt_duration_of_seconds(values[RUN_S], &draft.duration_us, error) &&
           (values[ASKED_S] < 0 ||
            mt_duration_of_seconds(values[ASKED_S], &draft.estimate_us, error)) &&
           mt_workload_add(workload, &draft, error);
}

bool mt_swf_read(struct mt_workload *workload, char *text, const struct mt_read_options *options,
                 struct mt_error *error) {
    (void)options;
    if (text[strspn(text, " \t\r\n")] == '\0')
        return mt_fail(error, "1: the file is empty");
    uint32_t left_out = 0, number = 1;
    for (char *line; (line = mt_text_next_line(&text)); number++) {
        line += strspn(line, " \t");
        if (*line && *line != ';' && !read_job(workload, line, number, &left_out, error))
            return mt_fail_in(error, "%u: ", number);
    }
    if (left_out > 0)
        MT_PUSH(workload->warnings,
                mt_format("%s: left out %u record%s without a size or a run time", workload->source,
                          left_out, mt_plural(left_out)));
    return true;
}
