/* Appends captured output to shared files, a file at a time, with one sync for all its pieces. */
#include "base/hash.h"
#include "os/files.h"
#include "rundir/output.h"
#include "rundir/shared_files_internal.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The pieces for one file. */
struct batch {
    struct mt_shared_files *files;
    struct mt_output_reader *reader;
    const char *path;
    MT_VEC(struct mt_piece *) pieces;
    mt_extents extents; /* one for each piece, though some may be empty */
    int fd;
};

static bool read_piece(struct mt_output_reader *reader, const struct mt_piece *piece,
                       mt_output_fn *take, void *context, struct mt_error *error) {
    struct mt_attempt_record attempt;
    for (struct mt_reader rest = piece->attempts; mt_next_attempt(&rest, &attempt);)
        if (!mt_output_read(reader, &attempt, piece->stream, take, context, error))
            return false;
    return true;
}

static void add_to_extent(void *extent, struct mt_reader data) {
    mt_extent_add(extent, data);
}

static void measure_claim(const char *path, struct mt_extent *extent) {
    struct mt_reader content = {0};
    if (mt_map_file(path, &content))
        mt_extent_add(extent, content);
    extent->is_certain = extent->is_claim = true;
    mt_unmap_file(content);
}

/* Returns whether the file is needed: forwarding no data makes none. */
static bool measure(struct batch *batch) {
    bool is_needed = false;
    MT_EACH (entry, batch->pieces) {
        struct mt_piece *piece = *entry;
        struct mt_extent extent = {.owner = piece->owner,
                                   .is_forwarded = piece->stream >= MT_STREAM_FORWARD};
        struct mt_error error;
        if (piece->is_claim) {
            measure_claim(batch->path, &extent);
        } else if (!read_piece(batch->reader, piece, add_to_extent, &extent, &error)) {
            piece->failure = mt_strdup(error.text);
            extent.size = 0;
        }
        is_needed |= extent.size > 0 || !extent.is_forwarded;
        MT_PUSH(batch->extents, extent);
    }
    return is_needed;
}

static bool fail_to_append(const struct batch *batch, int cause, struct mt_error *error) {
    return mt_fail(error, "cannot append to \"%s\": %s", batch->path, strerror(cause));
}

struct guarded_copy {
    struct mt_shared_files *files;
    struct mt_output_copy copy;
};

static void copy_if_allowed(void *context, struct mt_reader data) {
    struct guarded_copy *guarded = context;
    if (guarded->copy.failure == 0 && !mt_shared_files_may_change(guarded->files))
        guarded->copy.failure = errno;
    mt_output_copy(&guarded->copy, data);
}

static bool write_pieces(struct batch *batch, struct mt_error *error) {
    struct guarded_copy out = {batch->files, {.fd = batch->fd}};
    for (size_t i = 0; i < batch->pieces.count && out.copy.failure == 0; i++)
        if (batch->extents.at[i].size > 0 && !batch->pieces.at[i]->is_claim &&
            !read_piece(batch->reader, batch->pieces.at[i], copy_if_allowed, &out, error))
            return false;
    if (out.copy.failure == 0 && !mt_sync_file(batch->fd))
        out.copy.failure = errno;
    return out.copy.failure == 0 || fail_to_append(batch, out.copy.failure, error);
}

static bool announce(struct batch *batch, uint64_t file_size, struct mt_error *error) {
    mt_extents planned = {0};
    uint64_t end = file_size;
    for (size_t i = 0; i < batch->pieces.count; i++) {
        struct mt_extent extent = batch->extents.at[i];
        if (!batch->pieces.at[i]->is_claim) {
            extent.offset = end;
            end += extent.size;
        }
        if (extent.size > 0)
            MT_PUSH(planned, extent);
    }
    mt_buf records = {0};
    mt_ledger_put(&records, batch->path, file_size, planned.at, planned.count);
    bool is_noted = planned.count == 0 || mt_shared_files_note(batch->files, &records, true, error);
    MT_RELEASE(records);
    MT_RELEASE(planned);
    return is_noted;
}

/* On NFS, the lock is also what makes this host see the file's true end. */
static bool append_to_regular_file(struct batch *batch, struct mt_error *error) {
    if (!mt_shared_file_lock(batch->files, batch->fd))
        return fail_to_append(batch, errno, error);
    off_t size = lseek(batch->fd, 0, SEEK_END);
    if (!announce(batch, (uint64_t)size, error))
        return false;
    bool is_written = write_pieces(batch, error);
    mt_buf records = {0};
    struct mt_error ignored;
    if (is_written)
        mt_ledger_put_written(&records, batch->path);
    else if (mt_shared_files_may_change(batch->files) && ftruncate(batch->fd, size) == 0)
        mt_ledger_put(&records, batch->path, (uint64_t)size, NULL, 0);
    mt_shared_files_note(batch->files, &records, false, &ignored);
    MT_RELEASE(records);
    if (size == 0)
        mt_sync_parent_folder(batch->path);
    return is_written;
}

static bool append_batch(struct batch *batch, struct mt_error *error) {
    if (!mt_shared_file_take_up(batch->files, batch->path, error))
        return false;
    if (!measure(batch))
        return true;
    uint64_t key = mt_hash_text(batch->path);
    bool empties = mt_map_get(&batch->files->in_use, key) == MT_NONE;
    MT_EACH (piece, batch->pieces)
        empties &= (*piece)->may_empty;
    if (!mt_shared_files_may_change(batch->files))
        return fail_to_append(batch, errno, error);
    struct stat status;
    if ((batch->fd = mt_open_for_appending(batch->path, empties, error)) < 0)
        return false;
    mt_map_put(&batch->files->in_use, key, 0);
    bool is_appended = fstat(batch->fd, &status) == 0 && S_ISREG(status.st_mode)
                           ? append_to_regular_file(batch, error)
                           : write_pieces(batch, error);
    if (close(batch->fd) != 0 && is_appended)
        is_appended = fail_to_append(batch, errno, error);
    return is_appended;
}

static int compare_pieces(const void *a, const void *b) {
    const struct mt_piece *one = *(struct mt_piece *const *)a,
                          *other = *(struct mt_piece *const *)b;
    int order = strcmp(one->path, other->path);
    return order != 0 ? order : MT_COMPARE(one, other);
}

static void fail_piece(struct mt_piece *piece, const char *why) {
    if (!piece->failure)
        piece->failure = mt_strdup(why);
}

static void append_by_file(struct mt_shared_files *files, mt_pieces *pieces) {
    struct mt_output_reader reader = {.run_dir = files->run_dir};
    struct batch batch = {.files = files, .reader = &reader};
    struct mt_piece **sorted = (struct mt_piece **)mt_alloc(pieces->count, sizeof *sorted);
    for (size_t i = 0; i < pieces->count; i++)
        sorted[i] = &pieces->at[i];
    mt_sort((void *)sorted, pieces->count, sizeof *sorted, compare_pieces);
    for (size_t i = 0; i < pieces->count;) {
        batch.path = sorted[i]->path;
        batch.pieces.count = batch.extents.count = 0;
        while (i < pieces->count && strcmp(sorted[i]->path, batch.path) == 0)
            MT_PUSH(batch.pieces, sorted[i++]);
        struct mt_error error;
        if (!append_batch(&batch, &error))
            MT_EACH (piece, batch.pieces)
                fail_piece(*piece, error.text);
    }
    mt_output_reader_close(&reader);
    MT_RELEASE(batch.pieces);
    MT_RELEASE(batch.extents);
    free((void *)sorted);
}

/* If this fails, the next start does it, since these tasks have failed. */
static void take_back_partial(struct mt_shared_files *files, const mt_pieces *pieces) {
    struct mt_map failed = {0}, partial = {0};
    MT_EACH (piece, *pieces)
        if (piece->failure && !piece->is_claim)
            mt_map_put(&failed, piece->owner, 0);
    MT_EACH (piece, *pieces)
        if (!piece->failure && mt_map_get(&failed, piece->owner) != MT_NONE)
            mt_map_put(&partial, piece->owner, 0);
    struct mt_error ignored;
    if (partial.count > 0)
        mt_shared_files_cut(files, &partial, &ignored);
    mt_map_release(&failed);
    mt_map_release(&partial);
}

bool mt_shared_files_append(struct mt_shared_files *files, mt_pieces *pieces,
                            const struct mt_map *replaced, struct mt_error *error) {
    if (replaced->count > 0 && !mt_shared_files_cut(files, replaced, error)) {
        MT_EACH (piece, *pieces)
            fail_piece(piece, error->text);
        return false;
    }
    append_by_file(files, pieces);
    take_back_partial(files, pieces);
    return true;
}
