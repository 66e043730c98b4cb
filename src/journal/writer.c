#include "journal/writer.h"

#include "os/files.h"

#include <errno.h>

enum { SPILL_BYTES = 1 << 18 };

void mt_new_journal_flush(struct mt_new_journal *journal) {
    if (!journal->failure &&
        !mt_write_all(journal->fd, journal->pending.at, journal->pending.count))
        journal->failure = errno;
    journal->pending.count = 0;
}

void mt_new_journal_spill(struct mt_new_journal *journal) {
    if (journal->pending.count >= SPILL_BYTES && (journal->fd >= 0 || journal->failure))
        mt_new_journal_flush(journal);
}
