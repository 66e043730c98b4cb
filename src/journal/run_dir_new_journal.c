/* Writes a new journal beside the old one, and puts it in its place. */
#include "journal/records.h"
#include "journal/run_dir.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SPILL_BYTES = 1 << 18 };

static char *new_journal_path(const char *run_dir) {
    return mt_format("%s/journal.new", run_dir);
}

struct mt_new_journal mt_new_journal_begin(const char *run_dir) {
    char *path = new_journal_path(run_dir);
    struct mt_new_journal journal = {.fd =
                                         mt_run_dir_create_file(run_dir, path, O_WRONLY | O_TRUNC)};
    journal.failure = journal.fd < 0 ? errno : 0;
    free(path);
    mt_journal_put_header(&journal.pending);
    return journal;
}

static void write_pending(struct mt_new_journal *journal) {
    if (!journal->failure &&
        !mt_write_all(journal->fd, journal->pending.at, journal->pending.count))
        journal->failure = errno;
    journal->pending.count = 0;
}

void mt_new_journal_spill(struct mt_new_journal *journal) {
    if (journal->pending.count >= SPILL_BYTES && (journal->fd >= 0 || journal->failure))
        write_pending(journal);
}

int mt_new_journal_commit(struct mt_new_journal *journal, const char *run_dir,
                          struct mt_error *error) {
    char *path = new_journal_path(run_dir), *final_path = mt_run_dir_journal(run_dir);
    write_pending(journal);
    MT_RELEASE(journal->pending);
    if (!journal->failure && (fdatasync(journal->fd) != 0 || rename(path, final_path) != 0))
        journal->failure = errno;
    if (journal->failure) {
        mt_error_set(error, "cannot write the journal %s: %s", final_path,
                     strerror(journal->failure));
        mt_close(&journal->fd);
        unlink(path);
    }
    mt_sync_parent_folder(final_path);
    free(path);
    free(final_path);
    return journal->fd;
}
