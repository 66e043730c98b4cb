#include "resume/drifts.h"

#include "base/units.h"

enum { MOST_FILES = 8, MOST_TASKS = 4 };

void mt_drifts_add(struct mt_drifts *drifts, uint32_t task, uint32_t count, struct mt_drift drift) {
    uint32_t name = mt_names_intern(&drifts->names, drift.name);
    struct mt_drift_record *last = drifts->records.count > 0 ? &MT_LAST(drifts->records) : NULL;
    drift.name = drifts->names.names.at[name];
    drifts->task_count += count;
    if (last && last->first_task + last->count == task && last->drift.name == drift.name &&
        last->drift.kind == drift.kind)
        last->count += count;
    else
        MT_PUSH(drifts->records, (struct mt_drift_record){task, count, drift, false});
}

struct mt_drift mt_drifts_of(const struct mt_drifts *drifts, uint32_t task) {
    for (size_t low = 0, high = drifts->records.count; low < high;) {
        size_t middle = (low + high) / 2;
        const struct mt_drift_record *record = &drifts->records.at[middle];
        if (task < record->first_task)
            high = middle;
        else if (task - record->first_task >= record->count)
            low = middle + 1;
        else
            return record->drift;
    }
    return (struct mt_drift){0};
}

void mt_drifts_release(struct mt_drifts *drifts) {
    MT_RELEASE(drifts->records);
    mt_names_release(&drifts->names);
    *drifts = (struct mt_drifts){0};
}

void mt_drifts_put(struct mt_new_journal *journal, const struct mt_drifts *drifts, bool are_stale) {
    MT_EACH (record, drifts->records) {
        mt_put_drift(&journal->pending, &(struct mt_drift_record){record->first_task, record->count,
                                                                  record->drift, are_stale});
        mt_new_journal_spill(journal);
    }
}

/* Returns how many tasks it tells of. */
static uint32_t tell_of_file(const struct mt_drifts *drifts, const struct mt_workload *workload,
                             const char *name, bool are_stale, mt_strings *lines) {
    mt_buf line = {0}, ids = {0};
    uint32_t count = 0;
    MT_EACH (record, drifts->records) {
        if (record->drift.name != name)
            continue;
        if (count == 0)
            mt_drift_describe(&line, record->drift);
        for (uint32_t i = 0; i < record->count && count + i < MOST_TASKS; i++) {
            uint32_t task = record->first_task + i;
            mt_buf_add_text(&ids, ids.count > 0 ? ", " : "");
            mt_def_add_task_id(&ids, &workload->defs.at[mt_workload_def_of(workload, task)], task);
        }
        count += record->count;
    }
    if (count > MOST_TASKS)
        mt_buf_printf(&ids, " and %u more", count - MOST_TASKS);
    MT_PUSH(*lines,
            mt_format("%u task%s %s, since %s: %s", count, mt_plural(count),
                      are_stale ? "stale" : "out of date", mt_buf_text(&line), mt_buf_text(&ids)));
    MT_RELEASE(line);
    MT_RELEASE(ids);
    return count;
}

void mt_drifts_tell(const struct mt_drifts *drifts, const struct mt_workload *workload,
                    bool are_stale, mt_strings *lines) {
    uint32_t untold = drifts->task_count;
    for (size_t i = 0; i < MT_MIN(drifts->names.names.count, MOST_FILES); i++)
        untold -= tell_of_file(drifts, workload, drifts->names.names.at[i], are_stale, lines);
    if (untold > 0)
        MT_PUSH(*lines, mt_format("%u more task%s %s, for other files; --dry-run names them all",
                                  untold, mt_plural(untold), are_stale ? "stale" : "out of date"));
    if (are_stale && drifts->task_count > 0)
        MT_PUSH(*lines, mt_format("%u stale result%s: --rerun-changed runs those tasks again, and "
                                  "--keep-done accepts them as they are",
                                  drifts->task_count, mt_plural(drifts->task_count)));
}
