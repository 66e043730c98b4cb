#include "report/html_choice.h"

#include "base/hash.h"
#include "rundir/output.h"

#include <string.h>

enum {
    MOST_LISTED_IN_FULL = 200000,
    MOST_BLOCKS_IN_FULL = 400000,
    MOST_OF_A_KIND = 10000, /* of notable tasks, in a larger run */
    SAMPLE_SIZE = 30000,
    SAMPLE_BLOCKS = 100000,
    TAIL_LINES = 12,
    MOST_TAIL_BYTES = 2 << 20,
    MOST_TAILS_READ = 20000,
    MOST_OPEN_TAILS_READ = 500, /* output of unknown size means searching an agent's whole file */
};

enum notable { ON_PATH, FAILED, RUNNING, REPEATED, FIRST_OF_ARRAY, NOTABLE_COUNT };

static enum notable notable_kind(const struct mt_history *history, uint32_t task) {
    struct mt_attempt_record attempt = mt_history_task(history, task);
    const struct mt_past_def *def = mt_history_def_of(history, task);
    bool leads_array =
        def && def->record.elements != MT_ELEMENTS_NONE && def->record.first_task == task;
    return attempt.state == MT_FAILED    ? FAILED
           : attempt.state == MT_RUNNING ? RUNNING
           : attempt.attempt > 1         ? REPEATED
           : leads_array                 ? FIRST_OF_ARRAY
                                         : NOTABLE_COUNT;
}

mt_ids mt_html_choose_tasks(const struct mt_history *history, const mt_path *path, size_t blocks) {
    bool has_room = history->task_count <= MOST_LISTED_IN_FULL && blocks <= MOST_BLOCKS_IN_FULL;
    uint64_t sample_size =
        MT_MIN(SAMPLE_SIZE, (uint64_t)SAMPLE_BLOCKS * history->task_count / MT_MAX(blocks, 1));
    mt_ids tasks = {0};
    struct mt_map on_path = {0};
    uint32_t taken[NOTABLE_COUNT] = {0};
    for (size_t i = 0; i < MT_MIN(path->count, MOST_OF_A_KIND); i++)
        mt_map_put(&on_path, path->at[path->count - 1 - i].task, 0);
    for (uint32_t task = 0; task < history->task_count; task++) {
        /* The sample goes by a hash, since every Nth task would often hit the same few slots. */
        bool is_chosen = has_room || mt_hash_pair(task, 0) % history->task_count < sample_size;
        if (!is_chosen) {
            enum notable kind =
                mt_map_get(&on_path, task) != MT_NONE ? ON_PATH : notable_kind(history, task);
            is_chosen = kind != NOTABLE_COUNT && taken[kind]++ < MOST_OF_A_KIND;
        }
        if (is_chosen)
            MT_PUSH(tasks, task);
    }
    mt_map_release(&on_path);
    return tasks;
}

/* Returns 0 if the attempt wrote nothing, and MT_OUTPUT_TO_END if its size is not known. */
static uint64_t most_output_bytes(const struct mt_attempt_record *attempt) {
    uint64_t most = 0;
    for (struct mt_reader sites = attempt->sites; sites.left > 0;) {
        struct mt_site site = mt_get_site(&sites);
        most = MT_MAX(most, site.output_bytes);
    }
    return most;
}

static int urgency_of(enum mt_state state) {
    return state == MT_FAILED ? 2 : state != MT_SUCCEEDED;
}

struct mt_tails mt_html_choose_tails(const struct mt_history *history, const char *run_dir,
                                     const mt_ids *tasks) {
    struct mt_tails tails = {0};
    size_t bytes = 0, read = 0, open_read = 0;
    for (int urgency = urgency_of(MT_FAILED); urgency >= 0; urgency--) {
        for (uint32_t row = 0; row < tasks->count; row++) {
            struct mt_attempt_record attempt = mt_history_task(history, tasks->at[row]);
            uint64_t written = most_output_bytes(&attempt);
            if (urgency_of(attempt.state) != urgency || written == 0)
                continue;
            if (bytes >= MOST_TAIL_BYTES || read >= MOST_TAILS_READ ||
                (written == MT_OUTPUT_TO_END && open_read++ >= MOST_OPEN_TAILS_READ)) {
                tails.unread++;
                continue;
            }
            read++;
            mt_strings lines = mt_output_last_errors(run_dir, &attempt, TAIL_LINES);
            MT_EACH (line, lines)
                bytes += strlen(*line) + 1;
            if (lines.count > 0)
                MT_PUSH(tails.kept, (struct mt_tail){row, lines});
        }
    }
    return tails;
}

void mt_tails_release(struct mt_tails *tails) {
    MT_EACH (tail, tails->kept)
        mt_strings_release(&tail->lines);
    MT_RELEASE(tails->kept);
}
