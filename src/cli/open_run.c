#include "base/text.h"
#include "cli/commands.h"
#include "journal/history.h"
#include "journal/run_dir.h"
#include "os/loop.h"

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
