#include "journal/drift.h"

#include "journal/records.h"

void mt_drift_describe(mt_buf *out, struct mt_drift drift) {
    static const char *const words[MT_DRIFT_KIND_COUNT][2] = {
        [MT_DRIFT_NONE] = {"", "is as it was"},
        [MT_DRIFT_INPUT_CHANGED] = {"the input ", "has changed"},
        [MT_DRIFT_INPUT_MISSING] = {"the input ", "is missing"},
        [MT_DRIFT_OUTPUT_MISSING] = {"the output ", "is missing"},
        [MT_DRIFT_OUTPUT_REPLACED] = {"the output ", "has been replaced"},
        [MT_DRIFT_FILE_CHANGED] = {"", "has changed"},
        [MT_DRIFT_FILE_MISSING] = {"", "is missing"},
        [MT_DRIFT_COLUMN_CHANGED] = {"the value in the column ", "has changed"},
        [MT_DRIFT_DIRECTIVE_CHANGED] = {"the directive ",
                                        "has changed, which the script's programs can see"}};
    mt_buf_printf(out, "%s\"%s\" %s", words[drift.kind][0], drift.name, words[drift.kind][1]);
}

void mt_put_drift(mt_buf *out, const struct mt_drift_record *record) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_DRIFT);
    mt_put_uint(out, record->first_task);
    mt_put_uint(out, record->count);
    mt_put_uint(out, record->drift.kind);
    mt_put_text(out, record->drift.name ? record->drift.name : "");
    mt_put_uint(out, record->is_stale);
    mt_record_end(out, begun_at);
}

struct mt_drift_record mt_get_drift(struct mt_reader *in) {
    struct mt_drift_record record;
    record.first_task = (uint32_t)mt_get_at_most(in, MT_MAX_TASKS);
    record.count = (uint32_t)mt_get_at_most(in, MT_MAX_TASKS - record.first_task);
    record.drift.kind = (enum mt_drift_kind)mt_get_at_most(in, MT_DRIFT_KIND_COUNT - 1);
    record.drift.name = mt_get_text(in);
    record.is_stale = mt_get_uint(in) != 0;
    return record;
}
