/* Reads the Standard Workload Format of the Parallel Workloads Archive. A job takes one node for
 * each processor, and the scheduler sees only the user's estimate. */
#include "base/text.h"
#include "base/units.h"
#include "formats/readers.h"

#include <ctype.h>
#include <string.h>

enum field { NUMBER, SUBMIT_S, RUN_S = 3, PROCESSORS, ASKED_PROCESSORS = 7, ASKED_S, FIELDS_USED };

struct tally {
    uint32_t left_out;
    int64_t earliest_us;
};

/* Whether the line holds the fields' names, which some programs put first when they export. */
static bool is_header_row(const char *line) {
    for (; *line; line += strspn(line, " \t")) {
        if (strchr("-0123456789", *line))
            return false;
        line += strcspn(line, " \t");
    }
    return true;
}

static bool read_job(struct mt_workload *workload, char *line, uint32_t number, struct tally *tally,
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
    struct mt_draft draft = mt_draft_default();
    bool has_arrival = mt_duration_of_seconds(values[SUBMIT_S], &draft.submit_at_us, error);
    if (has_arrival)
        tally->earliest_us = MT_MIN(tally->earliest_us, draft.submit_at_us);
    enum field size = values[PROCESSORS] > 0 ? PROCESSORS : ASKED_PROCESSORS;
    if (values[size] <= 0 || values[RUN_S] < 0) {
        tally->left_out++;
        return true;
    }
    if (!has_arrival)
        return mt_fail_in(error, "field %d: ", SUBMIT_S + 1);
    int64_t nodes;
    if (!mt_parse_integer(texts[size], 1, MT_MAX_WIDTH, &nodes, error))
        return mt_fail_in(error, "field %d: ", size + 1);
    draft.id = texts[NUMBER];
    draft.line = number;
    draft.shape.layout = MT_LAYOUT_NODES;
    draft.shape.width = (uint32_t)nodes;
    return mt_duration_of_seconds(values[RUN_S], &draft.duration_us, error) &&
           (values[ASKED_S] < 0 ||
            mt_duration_of_seconds(values[ASKED_S], &draft.estimate_us, error)) &&
           mt_workload_add(workload, &draft, error);
}

bool mt_swf_read(struct mt_workload *workload, char *text, const struct mt_read_options *options,
                 struct mt_error *error) {
    (void)options;
    if (text[strspn(text, " \t\r\n")] == '\0')
        return mt_fail(error, "1: the file is empty");
    struct tally tally = {.earliest_us = MT_NEVER};
    uint32_t number = 1, rows = 0;
    for (char *line; (line = mt_text_next_line(&text)); number++) {
        line += strspn(line, " \t");
        if (*line == '\0' || *line == ';' || *line == '#')
            continue;
        char next = *mt_text_skip_comments(text);
        if (rows++ == 0 && is_header_row(line) && (isdigit((unsigned char)next) || next == ';'))
            continue;
        if (!read_job(workload, line, number, &tally, error))
            return mt_fail_in(error, "%u: ", number);
    }
    mt_count_arrivals_from(workload, tally.earliest_us);
    if (tally.left_out > 0)
        MT_PUSH(workload->warnings,
                mt_format("%s: left out %u record%s without a size or a run time", workload->source,
                          tally.left_out, mt_plural(tally.left_out)));
    return true;
}
