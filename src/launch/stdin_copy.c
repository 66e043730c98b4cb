#include "launch/stdin_copy.h"

#include "formats/input.h"
#include "os/files.h"
#include "rundir/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static bool save(struct mt_stdin_copy *copy, const mt_buf *content) {
    copy->has_made_run_dir = access(copy->run_dir, F_OK) != 0;
    if (!mt_run_dir_make(copy->run_dir))
        return false;
    copy->path = mt_format("%s/stdin-XXXXXX", copy->run_dir);
    int fd = mkostemp(copy->path, O_CLOEXEC);
    bool is_saved = fd >= 0 && mt_write_all(fd, content->at, content->count) && mt_sync_file(fd);
    mt_close(&fd);
    return is_saved;
}

bool mt_stdin_copy_make(struct mt_stdin_copy *copy, const char *run_dir, struct mt_error *error) {
    mt_buf content = {0};
    copy->run_dir = run_dir ? mt_strdup(run_dir) : mt_run_dir_default(MT_STDIN_NAME);
    bool is_made = mt_read_input("-", &content, error) &&
                   (save(copy, &content) || mt_fail(error, "cannot keep standard input in %s: %s",
                                                    copy->run_dir, strerror(errno)));
    MT_RELEASE(content);
    return is_made;
}

void mt_stdin_copy_remove(struct mt_stdin_copy *copy) {
    if (copy->path) {
        char *journal = mt_run_dir_journal(copy->run_dir),
             *lock = mt_run_dir_lock_file(copy->run_dir);
        unlink(copy->path);
        if (copy->has_made_run_dir && !mt_exists_fresh(journal) &&
            !mt_run_dir_is_live(copy->run_dir) && unlink(lock) == 0)
            rmdir(copy->run_dir);
        free(journal);
        free(lock);
    }
    free(copy->path);
    free(copy->run_dir);
}
