/* Takes output out of shared files again.
 *
 * A file is changed in place, so that its links, its owner and others' descriptors stay valid. To
 * survive a crash in the middle, its new end is first written to `ledger.rewrite`:
 * the path, the offset, the old size and the ledger's new records, and after
 * that the data. Whoever finds that file finishes the change. */
#include "base/hash.h"
#include "base/units.h"
#include "os/files.h"
#include "os/loop.h"
#include "rundir/extent_search.h"
#include "rundir/invitations.h"
#include "rundir/run_dir.h"
#include "rundir/shared_files_internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_RETRY_US (3 * MT_MILLISECOND_US)

enum { NOBODY = 0 }; /* the owner of output that no longer counts, but has been left in its file */

/* This thread may have been stopped anywhere. A job that takes the lock waits before it acts, so
 * one look is good for a while. */
bool mt_shared_files_may_change(struct mt_shared_files *files) {
    int64_t now_us = mt_now_us();
    if (!files->lock || now_us - files->lock_checked_us < MT_LOCK_HOLD_US / 2)
        return true;
    if (mt_join_folder_exists(files->run_dir) &&
        !mt_run_dir_holds_lock(files->run_dir, *files->lock)) {
        errno = ENOLCK;
        return false;
    }
    files->lock_checked_us = now_us;
    return true;
}

/* The length of a lock, which is beyond any file's end, says which run took it. One of this run's
 * that is in the way was left by an earlier start, and NFS has kept it after its host died. */
bool mt_shared_file_lock(struct mt_shared_files *files, int fd) {
    off_t length = ((off_t)1 << 62) + (off_t)(mt_hash_text(files->run_dir) >> 3);
    while (fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = length}) != 0 &&
           (errno == EAGAIN || errno == EACCES)) {
        struct flock other = {.l_type = F_WRLCK};
        if (fcntl(fd, F_GETLK, &other) == 0 && other.l_len == length)
            break;
        if (files->gives_up)
            return false;
        usleep(LOCK_RETRY_US);
    }
    return mt_shared_files_may_change(files);
}

bool mt_shared_files_note(struct mt_shared_files *files, const mt_buf *records, bool syncs,
                          struct mt_error *error) {
    if (files->ledger < 0) {
        files->ledger = open(files->ledger_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
        mt_sync_parent_folder(files->ledger_path);
    }
    return (files->ledger >= 0 && mt_shared_files_may_change(files) &&
            mt_write_all(files->ledger, records->at, records->count) &&
            (!syncs || mt_sync_file(files->ledger))) ||
           mt_fail(error, "cannot write %s: %s", files->ledger_path, strerror(errno));
}

struct rewrite {
    const char *path;
    uint64_t offset, old_size;
    struct mt_reader records, data;
};

static struct rewrite read_rewrite(struct mt_reader *in) {
    struct rewrite rewrite = {.path = mt_get_text(in)};
    rewrite.offset = mt_get_uint(in);
    rewrite.old_size = mt_get_uint(in);
    rewrite.records = mt_get_bytes(in);
    rewrite.data = *in;
    return rewrite;
}

/* The size changes last, so it tells whether this has been done. */
static bool apply(struct mt_shared_files *files, int fd, const struct rewrite *rewrite,
                  struct mt_error *error) {
    uint64_t size = (uint64_t)lseek(fd, 0, SEEK_END),
             new_size = rewrite->offset + rewrite->data.left;
    if (size != rewrite->old_size)
        return size == new_size ||
               mt_fail(error, "something else changed it while mtsched was rewriting it");
    return (lseek(fd, (off_t)rewrite->offset, SEEK_SET) >= 0 && mt_shared_files_may_change(files) &&
            mt_write_all(fd, rewrite->data.at, rewrite->data.left) && mt_sync_file(fd) &&
            mt_shared_files_may_change(files) && ftruncate(fd, (off_t)new_size) == 0 &&
            mt_sync_file(fd)) ||
           mt_fail(error, "%s", strerror(errno));
}

/* `fd` is the file, locked; or -1 after a crash. */
static bool finish_rewrite(struct mt_shared_files *files, int fd, struct mt_error *error) {
    struct mt_reader content;
    if (!mt_map_file(files->rewrite_path, &content))
        return errno == ENOENT ||
               mt_fail(error, "cannot read %s: %s", files->rewrite_path, strerror(errno));
    struct mt_reader in = content;
    struct rewrite rewrite = read_rewrite(&in);
    int opened = fd < 0 && !in.bad ? mt_open_fresh(rewrite.path, O_RDWR | O_CLOEXEC) : -1;
    mt_buf records = {0};
    mt_buf_add(&records, rewrite.records.at, rewrite.records.left);
    bool is_done = MT_MAX(fd, opened) < 0 ||
                   (apply(files, MT_MAX(fd, opened), &rewrite, error) &&
                    mt_shared_files_note(files, &records, true, error)) ||
                   mt_fail_in(error,
                              "cannot finish taking old output out of %s, whose new end is "
                              "kept in %s: ",
                              rewrite.path, files->rewrite_path);
    if (is_done) {
        unlink(files->rewrite_path);
        mt_sync_parent_folder(files->rewrite_path);
    }
    mt_close(&opened);
    MT_RELEASE(records);
    mt_unmap_file(content);
    return is_done;
}

/* Writes what remains of `content` from the first of the cuts on. */
static bool prepare_rewrite(struct mt_shared_files *files, const char *path,
                            struct mt_reader content, const mt_extents *cuts,
                            const mt_buf *records) {
    mt_buf head = {0};
    mt_put_text(&head, path);
    mt_put_uint(&head, cuts->at[0].offset);
    mt_put_uint(&head, content.left);
    mt_put_bytes(&head, records->at, records->count);
    char *draft = mt_format("%s.new", files->rewrite_path);
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    bool is_written = fd >= 0 && mt_write_all(fd, head.at, head.count);
    MT_EACH (cut, *cuts) {
        uint64_t from = cut->offset + cut->size,
                 to = cut == &MT_LAST(*cuts) ? content.left : cut[1].offset;
        is_written = is_written && mt_write_all(fd, content.at + from, to - from);
    }
    is_written = is_written && mt_sync_file(fd) && mt_shared_files_may_change(files) &&
                 rename(draft, files->rewrite_path) == 0;
    int cause = errno;
    mt_sync_parent_folder(draft);
    unlink(draft);
    mt_close(&fd);
    free(draft);
    MT_RELEASE(head);
    errno = cause;
    return is_written;
}

/* Which tasks' output goes: those in the map, or all but those; and from which files. */
struct choice {
    const struct mt_map *owners;
    bool names_the_kept;
    mt_path_test_fn *includes; /* NULL: all files */
    const void *context;
};

static bool is_chosen(const struct choice *choice, const struct mt_extent *extent) {
    return (mt_map_get(choice->owners, extent->owner) == MT_NONE) == choice->names_the_kept;
}

static bool any_is_chosen(const struct choice *choice, const mt_extents *extents) {
    MT_EACH (extent, *extents)
        if (is_chosen(choice, extent))
            return true;
    return false;
}

/* A file of stdout or stderr that keeps nothing is about to be emptied anyway. */
static bool will_be_emptied(const struct choice *choice, const mt_extents *extents) {
    MT_EACH (extent, *extents)
        if (extent->is_forwarded || !is_chosen(choice, extent))
            return false;
    return true;
}

/* Leaves in `extents` those that stay, at their new offsets. */
static bool cut_located(struct mt_shared_files *files, const char *path, int fd,
                        struct mt_reader content, mt_extents *extents, const struct choice *choice,
                        struct mt_error *error) {
    mt_extents cuts = {0};
    size_t kept = 0;
    uint64_t cut_bytes = 0;
    MT_EACH (extent, *extents) {
        if (is_chosen(choice, extent)) {
            MT_PUSH(cuts, *extent);
            cut_bytes += extent->size;
        } else {
            extent->offset -= cut_bytes;
            extents->at[kept++] = *extent;
        }
    }
    extents->count = kept;
    mt_buf records = {0};
    mt_ledger_put(&records, path, 0, extents->at, extents->count);
    bool is_cut;
    if (cuts.count == 0)
        is_cut = mt_shared_files_note(files, &records, true, error);
    else if (!prepare_rewrite(files, path, content, &cuts, &records))
        is_cut = mt_fail(error, "cannot write %s: %s", files->rewrite_path, strerror(errno));
    else
        is_cut = finish_rewrite(files, fd, error);
    MT_RELEASE(cuts);
    MT_RELEASE(records);
    return is_cut;
}

static bool cut_content(struct mt_shared_files *files, const char *path, int fd,
                        struct mt_reader content, mt_extents *extents, const struct choice *choice,
                        struct mt_error *error) {
    mt_extents located = {0};
    if (mt_extents_locate(extents, content, &located) || will_be_emptied(choice, extents)) {
        MT_RELEASE(*extents);
        *extents = located;
        return cut_located(files, path, fd, content, extents, choice, error);
    }
    MT_RELEASE(located);
    return !any_is_chosen(choice, extents) ||
           mt_fail(error,
                   "%s holds output of tasks that are to run again, which mtsched cannot take out "
                   "because something else has rearranged the file; move the file away",
                   path);
}

/* Even if nothing is to go, extents that have shifted must be found before more are appended. */
static bool needs_attention(const char *path, const mt_extents *extents,
                            const struct choice *choice) {
    if (any_is_chosen(choice, extents))
        return true;
    struct mt_reader content = {0};
    bool has_shifted = extents->count > 0 && choice->names_the_kept &&
                       mt_map_file(path, &content) && access(path, W_OK) == 0 &&
                       !mt_extent_stands_at(&MT_LAST(*extents), content, MT_LAST(*extents).offset);
    mt_unmap_file(content);
    return has_shifted;
}

static bool cut_file(struct mt_shared_files *files, const char *path, mt_extents *extents,
                     const struct choice *choice, struct mt_error *error) {
    struct mt_reader content = {0};
    int fd = mt_open_fresh(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    bool is_open = fd < 0 ? errno == ENOENT
                          : mt_shared_file_lock(files, fd) && mt_map_descriptor(fd, &content);
    bool is_cut =
        is_open ? cut_content(files, path, fd, content, extents, choice, error)
                : mt_fail(error, "cannot take old output out of %s: %s", path, strerror(errno));
    mt_unmap_file(content);
    mt_close(&fd);
    return is_cut;
}

static bool cut_all(struct mt_shared_files *files, struct mt_ledger *ledger,
                    const struct choice *choice, struct mt_error *error) {
    bool is_cut =
        finish_rewrite(files, -1, error) && mt_ledger_read(ledger, files->ledger_path, error);
    for (size_t id = 0; is_cut && id < ledger->files.count; id++) {
        const char *path = ledger->paths.names.at[id];
        if ((!choice->includes || choice->includes(choice->context, path)) &&
            needs_attention(path, &ledger->files.at[id], choice))
            is_cut = cut_file(files, path, &ledger->files.at[id], choice, error);
    }
    return is_cut;
}

static bool cut_chosen(struct mt_shared_files *files, struct choice choice,
                       struct mt_error *error) {
    struct mt_ledger ledger = {0};
    bool is_cut = cut_all(files, &ledger, &choice, error);
    mt_ledger_release(&ledger);
    return is_cut;
}

bool mt_shared_files_cut(struct mt_shared_files *files, const struct mt_map *owners,
                         struct mt_error *error) {
    return cut_chosen(files, (struct choice){.owners = owners}, error);
}

static bool is_that_path(const void *wanted, const char *path) {
    return strcmp(wanted, path) == 0;
}

bool mt_shared_file_take_up(struct mt_shared_files *files, const char *path,
                            struct mt_error *error) {
    if (mt_map_get(&files->left_alone, mt_hash_text(path)) == MT_NONE)
        return true;
    struct mt_map nobody = {0};
    mt_map_put(&nobody, NOBODY, 0);
    bool is_cut = cut_chosen(files, (struct choice){&nobody, false, is_that_path, path}, error);
    if (is_cut)
        mt_map_remove(&files->left_alone, mt_hash_text(path));
    mt_map_release(&nobody);
    return is_cut;
}

static char *ledger_path(const char *run_dir) {
    return mt_format("%s/ledger", run_dir);
}

bool mt_shared_files_exist(const char *run_dir) {
    char *path = ledger_path(run_dir);
    bool exists = mt_exists_fresh(path);
    free(path);
    return exists;
}

/* A ledger that cannot be read is refused when the files are opened. */
struct mt_map mt_shared_files_owners(const char *run_dir) {
    char *path = ledger_path(run_dir);
    struct mt_ledger ledger = {0};
    struct mt_error unused;
    struct mt_map owners = {0};
    mt_ledger_read(&ledger, path, &unused);
    for (size_t id = 0; id < ledger.files.count; id++) {
        bool is_there = mt_exists_fresh(ledger.paths.names.at[id]) || errno != ENOENT;
        MT_EACH (extent, ledger.files.at[id]) {
            uint32_t known = mt_map_get(&owners, extent->owner),
                     state = extent->is_claim ? MT_SHARED_HAS_NO_COPY
                             : is_there       ? MT_SHARED_IS_THERE
                                              : MT_SHARED_WAS_DELETED;
            mt_map_put(&owners, extent->owner, known == MT_NONE ? state : MT_MAX(known, state));
        }
    }
    mt_ledger_release(&ledger);
    free(path);
    return owners;
}

/* Returns whether the file holds any output that counts. */
static bool disown_the_rest(struct mt_shared_files *files, const char *path, mt_extents *extents,
                            const struct choice *choice) {
    bool is_in_use = false;
    MT_EACH (extent, *extents) {
        if (is_chosen(choice, extent)) {
            extent->owner = NOBODY;
            mt_map_put(&files->left_alone, mt_hash_text(path), 0);
        }
        is_in_use |= extent->owner != NOBODY;
    }
    return is_in_use;
}

bool mt_shared_files_open(struct mt_shared_files *files, const char *run_dir,
                          const struct mt_map *kept, mt_path_test_fn *is_written,
                          const void *context, mt_strings *paths, struct mt_error *error) {
    *files = (struct mt_shared_files){.run_dir = mt_strdup(run_dir),
                                      .ledger_path = ledger_path(run_dir),
                                      .ledger = -1,
                                      .lock = files->lock};
    files->rewrite_path = mt_format("%s.rewrite", files->ledger_path);
    struct mt_ledger ledger = {0};
    struct choice choice = {kept, true, is_written, context};
    mt_buf compact = {0};
    bool is_open = cut_all(files, &ledger, &choice, error);
    for (size_t id = 0; is_open && id < ledger.files.count; id++) {
        const char *path = ledger.paths.names.at[id];
        mt_extents *extents = &ledger.files.at[id];
        if (disown_the_rest(files, path, extents, &choice)) {
            mt_map_put(&files->in_use, mt_hash_text(path), 0);
            MT_PUSH(*paths, mt_strdup(path));
        }
        if (extents->count > 0)
            mt_ledger_put(&compact, path, 0, extents->at, extents->count);
    }
    mt_close(&files->ledger);
    if (is_open && ledger.files.count > 0) {
        is_open = mt_replace_file(files->ledger_path, compact.at, compact.count) ||
                  mt_fail(error, "cannot write %s: %s", files->ledger_path, strerror(errno));
        mt_sync_parent_folder(files->ledger_path);
    }
    MT_RELEASE(compact);
    mt_ledger_release(&ledger);
    return is_open;
}

void mt_shared_files_close(struct mt_shared_files *files) {
    if (files->run_dir)
        mt_close(&files->ledger);
    mt_map_release(&files->in_use);
    mt_map_release(&files->left_alone);
    free(files->run_dir);
    free(files->ledger_path);
    free(files->rewrite_path);
}
