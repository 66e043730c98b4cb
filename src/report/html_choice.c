#include "report/html_choice.h"

#include "base/hash.h"

enum {
    MOST_LISTED_IN_FULL = 200000,
    MOST_BLOCKS_IN_FULL = 400000,
    MOST_OF_A_KIND = 10000, /* of notable tasks, in a larger run */
    SAMPLE_SIZE = 30000,
    SAMPLE_BLOCKS = 100000,
};

enum notable {
    ON_PATH,
    AT_PEAK,
    FAILED,
    STALE,
    SKIPPED,
    RUNNING,
    REPEATED,
    FIRST_OF_ARRAY,
    NOTABLE_COUNT
};

static enum notable notable_kind(const struct mt_history *history, uint32_t task) {
    struct mt_attempt_record attempt = mt_history_task(history, task);
    const struct mt_past_def *def = mt_history_def_of(history, task);
    bool leads_array =
        def && def->record.elements != MT_ELEMENTS_NONE && def->record.first_task == task;
    return attempt.state == MT_FAILED           ? FAILED
           : mt_history_is_stale(history, task) ? STALE
           : attempt.state == MT_SKIPPED        ? SKIPPED
           : attempt.state == MT_RUNNING        ? RUNNING
           : attempt.attempt > 1                ? REPEATED
           : leads_array                        ? FIRST_OF_ARRAY
                                                : NOTABLE_COUNT;
}

struct peaks {
    uint32_t largest, longest;
    int64_t bytes, time_us;
};

static void raise_peaks(struct peaks *peaks, const struct mt_history *history, uint32_t task) {
    struct mt_attempt_record attempt = mt_history_task(history, task);
    if (attempt.state != MT_SUCCEEDED && attempt.state != MT_FAILED)
        return;
    int64_t time_us = mt_history_working_us(history, &attempt, 0);
    peaks->largest = attempt.max_rss_bytes > peaks->bytes ? task : peaks->largest;
    peaks->bytes = MT_MAX(peaks->bytes, attempt.max_rss_bytes);
    peaks->longest = time_us > peaks->time_us ? task : peaks->longest;
    peaks->time_us = MT_MAX(peaks->time_us, time_us);
}

/* A sample would miss the task that used most memory or time. These are found for each array, and
 * for all single tasks together. */
static void note_peaks(struct mt_map *notable, const struct mt_history *history) {
    struct peaks singles = {0};
    MT_EACH (def, history->defs) {
        struct peaks own = {0};
        for (uint32_t i = 0; i < def->record.task_count; i++)
            raise_peaks(def->record.elements == MT_ELEMENTS_NONE ? &singles : &own, history,
                        def->record.first_task + i);
        mt_map_put(notable, own.largest, AT_PEAK);
        mt_map_put(notable, own.longest, AT_PEAK);
    }
    mt_map_put(notable, singles.largest, AT_PEAK);
    mt_map_put(notable, singles.longest, AT_PEAK);
}

mt_ids mt_html_choose_tasks(const struct mt_history *history, const mt_path *path, size_t blocks) {
    bool has_room = history->task_count <= MOST_LISTED_IN_FULL && blocks <= MOST_BLOCKS_IN_FULL;
    uint64_t sample_size =
        MT_MIN(SAMPLE_SIZE, (uint64_t)SAMPLE_BLOCKS * history->task_count / MT_MAX(blocks, 1));
    mt_ids tasks = {0};
    struct mt_map notable = {0};
    uint32_t taken[NOTABLE_COUNT] = {0};
    if (!has_room)
        note_peaks(&notable, history);
    for (size_t i = 0; i < MT_MIN(path->count, MOST_OF_A_KIND); i++)
        mt_map_put(&notable, path->at[path->count - 1 - i].task, ON_PATH);
    for (uint32_t task = 0; task < history->task_count; task++) {
        /* The sample goes by a hash, since every Nth task would often hit the same few slots. */
        bool is_chosen = has_room || mt_hash_pair(task, 0) % history->task_count < sample_size;
        if (!is_chosen) {
            uint32_t kind = mt_map_get(&notable, task);
            kind = kind < NOTABLE_COUNT ? kind : notable_kind(history, task);
            is_chosen = kind != NOTABLE_COUNT && taken[kind]++ < MOST_OF_A_KIND;
        }
        if (is_chosen)
            MT_PUSH(tasks, task);
    }
    mt_map_release(&notable);
    return tasks;
}
