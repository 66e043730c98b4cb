/* A result has drifted if something that it was made from is different now, and the task has not
 * run again yet. One record says so for neighbouring tasks.
 *
 * A session says which results are stale when it begins, and again when it ends. A record of no
 * tasks comes before the second list, and voids the first.
 *
 * Own changes are those that the run made to files after results had been made from them, as a task
 * that tidies up does. By a file's key, their map has a hash of how the run left it. */
#ifndef MT_JOURNAL_DRIFT_H
#define MT_JOURNAL_DRIFT_H

#include "base/buf.h"
#include "base/map.h"

/* Journals store these values. Where a result has several, the first is named. */
enum mt_drift_kind {
    MT_DRIFT_NONE,
    MT_DRIFT_INPUT_CHANGED,
    MT_DRIFT_INPUT_MISSING,
    MT_DRIFT_OUTPUT_MISSING,
    MT_DRIFT_OUTPUT_REPLACED, /* while the result was retired */
    MT_DRIFT_FILE_CHANGED,    /* one that a word of the command names */
    MT_DRIFT_FILE_MISSING,
    MT_DRIFT_COLUMN_CHANGED,    /* one that the task does not name */
    MT_DRIFT_DIRECTIVE_CHANGED, /* of a script for sbatch */
    MT_DRIFT_KIND_COUNT
};

struct mt_drift {
    enum mt_drift_kind kind;
    const char *name; /* of the file, the column or the directive */
};

struct mt_drift_record {
    uint32_t first_task, count;
    struct mt_drift drift;
    bool is_stale; /* the results stand all the same; otherwise the tasks run again */
};

/* Whether the task must run again. After the other kinds, that is for the user to decide. */
static inline bool mt_drift_outdates(enum mt_drift_kind kind) {
    return kind != MT_DRIFT_NONE && kind < MT_DRIFT_FILE_CHANGED;
}

/* Appends words such as: the input "a.fq" has changed. */
void mt_drift_describe(mt_buf *out, struct mt_drift drift);
void mt_put_drift(mt_buf *out, const struct mt_drift_record *record);
struct mt_drift_record mt_get_drift(struct mt_reader *in);

#endif
