/* Opens a run by its journal, for the commands that show it. */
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

bool mt_find_operands_in_run(const struct mt_history *history, struct mt_settings *settings,
                             struct mt_named *named) {
    bool are_found = true;
    for (size_t i = 1; are_found && i < settings->operands.count; i++) {
        struct mt_named one = {0};
        are_found = mt_find_in_run(history, settings->operands.at[i], &one, &settings->error);
        MT_EACH (span, one.spans)
            MT_PUSH(named->spans, *span);
        mt_named_release(&one);
    }
    return are_found;
}
