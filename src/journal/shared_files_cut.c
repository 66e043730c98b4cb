/* Takes output out of shared files again.
 *
 * A file is changed in place, so that its links, its owner and others' descriptors stay valid. To
 * survive a crash in the middle, its new end is first written to `ledger.rewrite`:
 * the path, the offset, the old size and the ledger's new records, and after
 * that the data. Whoever finds that file finishes the change. */
#include "base/hash.h"
#include "base/units.h"
#include "journal/shared_files_internal.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_RETRY_US (3 * MT_MILLISECOND_US)

enum { MOST_SEARCHES = 16 }; /* for extents that are not where they were written */

bool mt_shared_file_lock(struct mt_shared_files *files, int fd) {
    while (fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0 &&
           (errno == EAGAIN || errno == EACCES)) {
        if (files->gives_up)
            return false;
        usleep(LOCK_RETRY_US);
    }
    return true;
}

bool mt_shared_files_note(struct mt_shared_files *files, const mt_buf *records, bool syncs,
                          struct mt_error *error) {
    if (files->ledger < 0) {
        files->ledger = open(files->ledger_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
        mt_sync_parent_folder(files->ledger_path);
    }
    return (files->ledger >= 0 && mt_write_all(files->ledger, records->at, records->count) &&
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
static bool apply(int fd, const struct rewrite *rewrite, struct mt_error *error) {
    uint64_t size = (uint64_t)lseek(fd, 0, SEEK_END),
             new_size = rewrite->offset + rewrite->data.left;
    if (size != rewrite->old_size)
        return size == new_size ||
               mt_fail(error, "something else changed it while mtsched was rewriting it");
    return (lseek(fd, (off_t)rewrite->offset, SEEK_SET) >= 0 &&
            mt_write_all(fd, rewrite->data.at, rewrite->data.left) && mt_sync_file(fd) &&
            ftruncate(fd, (off_t)new_size) == 0 && mt_sync_file(fd)) ||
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
    int opened = fd < 0 && !in.bad ? open(rewrite.path, O_RDWR | O_CLOEXEC) : -1;
    mt_buf records = {0};
    mt_buf_add(&records, rewrite.records.at, rewrite.records.left);
    bool is_done = MT_MAX(fd, opened) < 0 ||
                   (apply(MT_MAX(fd, opened), &rewrite, error) &&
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
static bool prepare_rewrite(const struct mt_shared_files *files, const char *path,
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
    is_written = is_written && mt_sync_file(fd) && rename(draft, files->rewrite_path) == 0;
    int cause = errno;
    mt_sync_parent_folder(draft);
    unlink(draft);
    mt_close(&fd);
    free(draft);
    MT_RELEASE(head);
    errno = cause;
    return is_written;
}

static bool stands_at(const struct mt_extent *extent, struct mt_reader content, uint64_t offset) {
    struct mt_extent found = {0};
    if (offset + extent->size <= content.left)
        mt_extent_add(&found, mt_reader_of(content.at + offset, extent->size));
    return found.size == extent->size && found.hash == extent->hash;
}

/* How many of its bytes are in their place. An append that a crash cut short leaves some. */
static uint64_t bytes_in_place(const struct mt_extent *extent, struct mt_reader content) {
    if (stands_at(extent, content, extent->offset))
        return extent->size;
    uint64_t rest = content.left - extent->offset;
    bool is_cut_short =
        !extent->is_certain && rest < extent->size &&
        memcmp(content.at + extent->offset, extent->head, MT_MIN(rest, MT_EXTENT_HEAD_BYTES)) == 0;
    return is_cut_short ? rest : 0;
}

static bool has_moved(const struct mt_extent *extent, struct mt_reader content) {
    enum { MOST_CANDIDATES = 1000 };
    const uint8_t *at = content.at, *end = content.at + content.left;
    for (int tried = 0; tried < MOST_CANDIDATES; at++) {
        at = memmem(at, (size_t)(end - at), extent->head,
                    MT_MIN(extent->size, MT_EXTENT_HEAD_BYTES));
        if (!at)
            break;
        if (at > content.at && at[-1] != '\n')
            continue;
        if (stands_at(extent, content, (uint64_t)(at - content.at)))
            return true;
        tried++;
    }
    return false;
}

/* Which tasks' output goes: those in the map, or all but those. */
struct choice {
    const struct mt_map *owners;
    bool names_the_kept;
};

static bool is_chosen(struct choice choice, const struct mt_extent *extent) {
    return (mt_map_get(choice.owners, extent->owner) == MT_NONE) == choice.names_the_kept;
}

/* Leaves the extents that stay, at their new offsets. False if some that should go have moved. */
static bool find_cuts(mt_extents *extents, struct choice choice, struct mt_reader content,
                      mt_extents *cuts) {
    size_t kept = 0, searches = 0;
    uint64_t cut_bytes = 0;
    bool any_has_moved = false, any_is_forwarded = false;
    MT_EACH (extent, *extents) {
        struct mt_extent now = *extent;
        any_is_forwarded |= now.is_forwarded;
        if (now.offset >= content.left)
            continue;
        if (!is_chosen(choice, &now)) {
            now.offset -= cut_bytes;
            extents->at[kept++] = now;
        } else if ((now.size = bytes_in_place(extent, content)) > 0) {
            MT_PUSH(*cuts, now);
            cut_bytes += now.size;
        } else if (now.is_certain && !any_has_moved && searches++ < MOST_SEARCHES) {
            any_has_moved = has_moved(extent, content);
        }
    }
    extents->count = kept;
    /* A file of stdout or stderr that keeps nothing is about to be emptied anyway. */
    return !any_has_moved || (kept == 0 && !any_is_forwarded);
}

static bool cut_content(struct mt_shared_files *files, const char *path, int fd,
                        struct mt_reader content, mt_extents *extents, struct choice choice,
                        struct mt_error *error) {
    mt_extents cuts = {0};
    mt_buf records = {0};
    bool is_cut = find_cuts(extents, choice, content, &cuts) ||
                  mt_fail(error,
                          "%s holds output of tasks that are to run again, which mtsched cannot "
                          "take out because something else has rearranged the file; move the file "
                          "away, or remove those lines",
                          path);
    mt_ledger_put(&records, path, 0, extents->at, extents->count);
    if (is_cut && cuts.count == 0)
        is_cut = mt_shared_files_note(files, &records, true, error);
    else if (is_cut && !prepare_rewrite(files, path, content, &cuts, &records))
        is_cut = mt_fail(error, "cannot write %s: %s", files->rewrite_path, strerror(errno));
    else if (is_cut)
        is_cut = finish_rewrite(files, fd, error);
    MT_RELEASE(cuts);
    MT_RELEASE(records);
    return is_cut;
}

static bool cut_file(struct mt_shared_files *files, const char *path, mt_extents *extents,
                     struct choice choice, struct mt_error *error) {
    bool any_is_chosen = false;
    MT_EACH (extent, *extents)
        any_is_chosen |= is_chosen(choice, extent);
    if (!any_is_chosen)
        return true;
    struct mt_reader content = {0};
    int fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    bool is_open = fd < 0 ? errno == ENOENT
                          : mt_shared_file_lock(files, fd) && mt_map_descriptor(fd, &content);
    bool is_cut =
        is_open ? cut_content(files, path, fd, content, extents, choice, error)
                : mt_fail(error, "cannot take old output out of %s: %s", path, strerror(errno));
    mt_unmap_file(content);
    mt_close(&fd);
    return is_cut;
}

static bool cut_all(struct mt_shared_files *files, struct mt_ledger *ledger, struct choice choice,
                    struct mt_error *error) {
    bool is_cut =
        finish_rewrite(files, -1, error) && mt_ledger_read(ledger, files->ledger_path, error);
    for (size_t id = 0; is_cut && id < ledger->files.count; id++)
        is_cut = cut_file(files, ledger->paths.names.at[id], &ledger->files.at[id], choice, error);
    return is_cut;
}

bool mt_shared_files_cut(struct mt_shared_files *files, const struct mt_map *owners,
                         struct mt_error *error) {
    struct mt_ledger ledger = {0};
    bool is_cut = cut_all(files, &ledger, (struct choice){owners, false}, error);
    mt_ledger_release(&ledger);
    return is_cut;
}

static char *ledger_path(const char *run_dir) {
    return mt_format("%s/ledger", run_dir);
}

bool mt_shared_files_exist(const char *run_dir) {
    char *path = ledger_path(run_dir);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

bool mt_shared_files_open(struct mt_shared_files *files, const char *run_dir,
                          const struct mt_map *kept, mt_strings *paths, struct mt_error *error) {
    *files = (struct mt_shared_files){
        .run_dir = mt_strdup(run_dir), .ledger_path = ledger_path(run_dir), .ledger = -1};
    files->rewrite_path = mt_format("%s.rewrite", files->ledger_path);
    struct mt_ledger ledger = {0};
    mt_buf compact = {0};
    bool is_open = cut_all(files, &ledger, (struct choice){kept, true}, error);
    for (size_t id = 0; is_open && id < ledger.files.count; id++) {
        const char *path = ledger.paths.names.at[id];
        if (ledger.files.at[id].count == 0)
            continue;
        mt_ledger_put(&compact, path, 0, ledger.files.at[id].at, ledger.files.at[id].count);
        mt_map_put(&files->in_use, mt_hash_text(path), 0);
        MT_PUSH(*paths, mt_strdup(path));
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
    free(files->run_dir);
    free(files->ledger_path);
    free(files->rewrite_path);
}
