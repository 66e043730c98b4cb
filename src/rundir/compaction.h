/* Frees the captured output that no record of the journal points to any more.
 *
 * A file with nothing to keep is removed. One that is largely dead is compacted: see output.h. The
 * compacted file is synced before it is renamed into place, and the journal's offsets hold for both
 * forms, so a crash at any point loses nothing.
 *
 * These functions wait for the disk. A file that cannot be freed is left as it is. */
#ifndef MT_RUNDIR_COMPACTION_H
#define MT_RUNDIR_COMPACTION_H

#include "journal/history.h"

struct mt_file_claim {
    uint64_t attempts, bytes;
};

/* How much of each output file the records of a history point to. */
struct mt_output_claims {
    struct mt_map by_file;
    MT_VEC(struct mt_file_claim) files;
};

struct mt_output_claims mt_output_claims_of(const struct mt_history *history);
void mt_output_claims_release(struct mt_output_claims *claims);

/* `kept` must be on disk as the run's journal, and holds all that is still needed. Only files of
 * earlier sessions are touched, and only those that have lost much since `before` are read. */
void mt_free_output(const char *run_dir, const struct mt_history *kept,
                    const struct mt_output_claims *before);

#endif
