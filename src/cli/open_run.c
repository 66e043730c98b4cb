/* The two ways in which a command reaches a run: it reads the journal, or it leaves a request for
 * rank 0. Both go through the run directory. */
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "journal/history_items.h"
#include "os/loop.h"
#include "rundir/run_dir.h"

#include <unistd.h>

struct mt_history *mt_open_run(const char *run_dir, struct mt_error *error) {
    /* Asked first: a run that ends meanwhile must not seem to have been killed. */
    bool is_live = mt_run_dir_is_live(run_dir);
    struct mt_history *history = mt_history_open(run_dir, false, error);
    if (!history)
        return NULL;
    if (is_live)
        mt_history_set_live(history, mt_wall_clock_us());
    if (history->damaged_bytes > 0 || (history->has_cut_tail && !is_live))
        mt_say("warning: part of the journal is damaged or cut off; showing what is intact");
    return history;
}

bool mt_find_in_run(const struct mt_history *history, const char *name, struct mt_named *named,
                    struct mt_error *error) {
    bool is_found = mt_history_find_named(history, name, named, error);
    MT_EACH (warning, named->warnings)
        mt_say("%s", *warning);
    return is_found;
}

static void print_lines(FILE *stream, mt_buf *lines) {
    char *rest = mt_buf_text(lines);
    for (const char *line; (line = mt_text_next_line(&rest));)
        mt_print_line(stream, "mtsched: %s", line);
}

int mt_ask_run(const char *run_dir, enum mt_request_kind kind, const mt_buf *body) {
    /* Between two starts by `launch`, no rank 0 is there to answer. */
    while (!mt_run_dir_is_live(run_dir) && mt_run_dir_is_launched(run_dir))
        usleep(100 * MT_MILLISECOND_US);
    struct mt_error error;
    struct mt_answer answer = {0};
    bool is_granted = mt_mailbox_ask(run_dir, kind, body, MT_NEVER, &answer, &error);
    if (is_granted) {
        print_lines(stdout, &answer.text);
        print_lines(stderr, &answer.warnings);
    }
    mt_answer_release(&answer);
    return is_granted ? MT_EXIT_OK : mt_usage_error(error.text);
}
