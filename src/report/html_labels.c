#include "report/html_labels.h"

#include "base/text.h"
#include "report/task_text.h"

#include <inttypes.h>
#include <string.h>

enum {
    LONGEST_TEXT_BYTES = 8000,
    MOST_BYTES = 16 << 20,
    MOST_BYTES_WITH_FAILURES = 20 << 20,
    BYTES_PER_NUMBER = 7,
};

struct label {
    size_t count;
    int64_t ids[2 + MT_LABEL_MOST_VALUES];
};

struct labelling {
    struct mt_names *texts;
    struct mt_task_text task;
    size_t bytes;
    mt_buf marked[1 + MT_LABEL_MOST_VALUES]; /* what each mark stands for */
    size_t mark_count;
    mt_buf shown, pattern;
};

static const char *set_shown(mt_buf *out, const char *text) {
    out->count = 0;
    mt_text_add_printable(out, text);
    if (out->count > LONGEST_TEXT_BYTES) {
        for (out->count = LONGEST_TEXT_BYTES; (out->at[out->count] & 0xc0) == 0x80;)
            out->count--;
        mt_buf_add_text(out, " [cut short]");
    }
    return mt_buf_text(out);
}

static int64_t intern(struct labelling *labelling, mt_buf *text) {
    size_t known = labelling->texts->names.count;
    uint32_t id = mt_names_intern(labelling->texts, mt_buf_text(text));
    labelling->bytes += id == known ? text->count : 0;
    return id;
}

/* A value may also match by chance. That costs one more pattern, and still gives the same text. */
static int64_t pattern_of(struct labelling *labelling, const char *text) {
    if (!text)
        return -1;
    mt_buf *pattern = &labelling->pattern;
    pattern->count = 0;
    for (const char *at = set_shown(&labelling->shown, text); *at;) {
        size_t longest = 0, best = 0;
        for (size_t mark = 0; mark < labelling->mark_count; mark++) {
            const mt_buf *value = &labelling->marked[mark];
            if (value->count > longest && value->at[0] == (uint8_t)*at &&
                strncmp(at, (const char *)value->at, value->count) == 0) {
                longest = value->count;
                best = mark;
            }
        }
        MT_PUSH(*pattern, longest > 0 ? 1 : (uint8_t)*at);
        if (longest > 0)
            MT_PUSH(*pattern, (uint8_t)('A' + best));
        at += MT_MAX(longest, 1);
    }
    return intern(labelling, pattern);
}

static void add_value(struct labelling *labelling, struct label *label, const char *value) {
    if (label->count == MT_COUNT_OF(label->ids))
        return;
    mt_buf *marked = &labelling->marked[labelling->mark_count++];
    set_shown(marked, value);
    label->ids[label->count++] = intern(labelling, marked);
}

static struct label label_of(struct labelling *labelling, const struct mt_history *history,
                             uint32_t id) {
    struct mt_task_text *task = &labelling->task;
    const struct mt_past_def *def = mt_history_def_of(history, id);
    struct label label = {.count = 2};
    mt_task_text_read(task, history, id);
    labelling->mark_count = 1;
    labelling->marked[0].count = 0;
    if (def && def->record.elements != MT_ELEMENTS_NONE)
        mt_buf_printf(&labelling->marked[0], "%" PRId64, mt_past_def_number(def, id));
    const char *item = task->is_number ? NULL : task->item;
    MT_EACH (pair, task->values)
        add_value(labelling, &label, pair->value);
    if (item && task->values.count == 0)
        add_value(labelling, &label, item);
    label.ids[0] = pattern_of(labelling, item);
    label.ids[1] = pattern_of(labelling, mt_task_text_command(task));
    return label;
}

struct mt_labels mt_html_labels(const struct mt_history *history, const mt_ids *tasks,
                                struct mt_names *texts) {
    static const struct label none = {2, {-1, -1}};
    struct labelling labelling = {.texts = texts};
    struct mt_labels labels = {0};
    struct label before = none;
    for (uint32_t row = 0; row < tasks->count; row++) {
        bool has_failed = mt_history_state(history, tasks->at[row]) == MT_FAILED;
        bool has_room = labelling.bytes < (has_failed ? MOST_BYTES_WITH_FAILURES : MOST_BYTES);
        struct label label = has_room ? label_of(&labelling, history, tasks->at[row]) : none;
        labels.left_out += !has_room;
        if (label.count == before.count && memcmp(label.ids, before.ids, sizeof label.ids) == 0)
            continue;
        MT_PUSH(labels.rows, (int64_t)label.count + 1);
        MT_PUSH(labels.rows, row);
        for (size_t i = 0; i < label.count; i++)
            MT_PUSH(labels.rows, label.ids[i]);
        labelling.bytes += (label.count + 1) * BYTES_PER_NUMBER;
        before = label;
    }
    for (size_t mark = 0; mark < MT_COUNT_OF(labelling.marked); mark++)
        MT_RELEASE(labelling.marked[mark]);
    MT_RELEASE(labelling.shown);
    MT_RELEASE(labelling.pattern);
    mt_task_text_release(&labelling.task);
    return labels;
}
