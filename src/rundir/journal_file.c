/* Opens the journal of a run directory, and replaces it. A new journal is synced before it is
 * renamed into place, so a crash leaves either the old one or the new one. */
#include "journal/history.h"
#include "os/file_state.h"
#include "os/files.h"
#include "rundir/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct mt_history *mt_history_open(const char *run_dir, bool may_be_absent,
                                   struct mt_error *error) {
    char *path = mt_run_dir_journal(run_dir);
    struct mt_reader file = {0};
    struct mt_history *history = NULL;
    if (mt_map_file(path, &file) || (errno == ENOENT && may_be_absent)) {
        history = mt_history_parse(file, error);
        if (!history)
            mt_error_prefix(error, "%s ", path);
        if (history && !history->migrated.at)
            history->is_mapped = file.left > 0;
        else
            mt_unmap_file(file);
    } else if (errno == ENOENT || errno == ENOTDIR) {
        mt_error_set(error, "%s is not a run directory: %s", run_dir,
                     access(run_dir, F_OK) == 0 ? "it has no journal" : "it does not exist");
    } else {
        mt_error_set(error, "%s: %s", path, strerror(errno));
    }
    free(path);
    return history;
}

static char *new_journal_path(const char *run_dir) {
    return mt_format("%s/journal.new", run_dir);
}

struct mt_new_journal mt_new_journal_begin(const char *run_dir) {
    char *path = new_journal_path(run_dir);
    /* A leader that was stopped may still have such a file open, so it is not used again. */
    if (mt_file_look(path, MT_LOOK_AT_LINK).kind == MT_FILE_REGULAR)
        unlink(path);
    struct mt_new_journal journal = {.fd =
                                         mt_run_dir_create_file(run_dir, path, O_WRONLY | O_TRUNC)};
    journal.failure = journal.fd < 0 ? errno : 0;
    free(path);
    mt_journal_put_header(&journal.pending);
    return journal;
}

int mt_new_journal_commit(struct mt_new_journal *journal, const char *run_dir,
                          struct mt_error *error) {
    char *path = new_journal_path(run_dir), *final_path = mt_run_dir_journal(run_dir);
    mt_new_journal_flush(journal);
    MT_RELEASE(journal->pending);
    if (!journal->failure && (fdatasync(journal->fd) != 0 || !mt_is_file_at(journal->fd, path) ||
                              rename(path, final_path) != 0))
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
