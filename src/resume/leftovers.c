#include "resume/leftovers.h"

#include "resume/matching.h"
#include "rundir/compaction.h"
#include "rundir/run_dir.h"
#include "rundir/shared_files.h"

static bool has_rivals(const struct mt_history *history) {
    MT_EACH (retired, history->retired)
        if (retired->origin.rival != 0)
            return true;
    return false;
}

/* Damage may have hidden records that a copy of the journal still has. */
static bool may_have_replaced(const struct mt_history *old, uint32_t carried) {
    uint32_t counts[MT_STATE_COUNT];
    if (old->last_session == 0 || old->damaged_bytes > 0)
        return false;
    mt_history_count(old, counts);
    /* A start that was killed before any task of its own had ended may not have got to it. */
    bool was_killed_early = old->stop.reason == MT_STOP_NONE && old->finished == 0;
    return counts[MT_SUCCEEDED] != carried || has_rivals(old) || was_killed_early;
}

bool mt_leftovers_free_at_start(const char *run_dir, const struct mt_history *old,
                                uint32_t carried) {
    struct mt_error unused;
    struct mt_history *history =
        may_have_replaced(old, carried) ? mt_history_open(run_dir, false, &unused) : NULL;
    if (!history)
        return false;
    struct mt_output_claims before = mt_output_claims_of(old);
    mt_free_output(run_dir, history, &before);
    bool may_free_more = before.files.count > 0 && has_rivals(history);
    mt_output_claims_release(&before);
    mt_history_destroy(history);
    return may_free_more;
}

void mt_leftovers_free_at_end(const char *run_dir) {
    struct mt_error unused;
    struct mt_history *history = mt_history_open(run_dir, false, &unused);
    if (!history)
        return;
    struct mt_output_claims before = mt_output_claims_of(history);
    mt_retired_list standing = mt_standing_retired(history, mt_shared_files_exist(run_dir));
    history->retired.count = 0;
    MT_EACH (retired, standing)
        history->retired.at[history->retired.count++] = **retired;
    mt_free_output(run_dir, history, &before);
    MT_RELEASE(standing);
    mt_output_claims_release(&before);
    mt_history_destroy(history);
}
