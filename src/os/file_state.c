#include "os/file_state.h"

#include "base/hash.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define SECOND_NS INT64_C(1000000000)
/* Older kernel headers lack these two. */
#define XFS_MAGIC 0x58465342
#define OVERLAY_MAGIC 0x794c7630

static uint64_t quick_hash(int64_t size, int64_t seconds, int64_t nanoseconds) {
    return mt_hash_pair(mt_hash_pair((uint64_t)size, (uint64_t)seconds), (uint64_t)nanoseconds);
}

/* Returns 0 if the file cannot be read. */
static uint64_t content_hash(const char *path) {
    uint8_t piece[1 << 15];
    uint64_t hash = 1;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    ssize_t size = fd < 0 ? -1 : 1;
    for (size_t total = 0, filled = 0; size > 0 && total <= MT_LARGEST_COMPARED_BYTES;) {
        size = read(fd, piece + filled, sizeof piece - filled);
        filled += (size_t)MT_MAX(size, 0);
        if (size == 0 || filled == sizeof piece) {
            hash = mt_hash_pair(hash, mt_hash_bytes(piece, filled));
            total += filled;
            filled = 0;
        }
    }
    mt_close(&fd);
    return size == 0 ? hash : 0;
}

/* Hashes are summed, so that the order in which a folder lists its files means nothing. */
static uint64_t folder_hash(const char *path, bool reads, int64_t *size) {
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    uint64_t sum = 1;
    *size = 0;
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        /* Python fills this whenever it reads the folder's modules. */
        if (entry->fts_info == FTS_D && strcmp(entry->fts_name, "__pycache__") == 0)
            fts_set(walk, entry, FTS_SKIP);
        if (entry->fts_info != FTS_F)
            continue;
        const struct stat *status = entry->fts_statp;
        uint64_t hash = reads ? content_hash(entry->fts_path) : 0;
        if (hash == 0)
            hash = quick_hash(status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
        sum += mt_hash_pair(mt_hash_text(entry->fts_path), hash);
        *size += status->st_size;
    }
    if (walk)
        fts_close(walk);
    return sum;
}

static bool ask(const char *path, unsigned how, struct statx *status) {
    int flags = (how & MT_LOOK_AFRESH ? AT_STATX_FORCE_SYNC : 0) |
                (how & MT_LOOK_AT_LINK ? AT_SYMLINK_NOFOLLOW : 0);
    return statx(AT_FDCWD, path, flags, STATX_TYPE | STATX_SIZE | STATX_MTIME | STATX_CTIME,
                 status) == 0;
}

struct mt_file_state mt_file_look(const char *path, unsigned how) {
    struct statx status;
    bool is_there = ask(path, how, &status);
    if (!is_there && (how & MT_LOOK_EXPECTED)) {
        mt_refresh_path(path);
        is_there = ask(path, how, &status);
    }
    if (!is_there)
        return (struct mt_file_state){.failure = errno};
    struct mt_file_state state = {
        .kind = S_ISREG(status.stx_mode)   ? MT_FILE_REGULAR
                : S_ISDIR(status.stx_mode) ? MT_FILE_FOLDER
                                           : MT_FILE_SPECIAL,
        .device = (uint64_t)status.stx_dev_major << 32 | status.stx_dev_minor,
        .changed_ns =
            (int64_t)((uint64_t)status.stx_ctime.tv_sec * SECOND_NS + status.stx_ctime.tv_nsec)};
    if (state.kind == MT_FILE_REGULAR) {
        state.size = (int64_t)status.stx_size;
        state.quick = quick_hash(state.size, status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec);
    } else if (state.kind == MT_FILE_FOLDER && (how & MT_LOOK_INSIDE)) {
        state.quick = folder_hash(path, false, &state.size);
    }
    return state;
}

void mt_file_hash_content(const char *path, struct mt_file_state *state) {
    int64_t size;
    if (state->size > MT_LARGEST_COMPARED_BYTES || state->quick == 0)
        return;
    state->content =
        state->kind == MT_FILE_FOLDER ? folder_hash(path, true, &size) : content_hash(path);
}

bool mt_file_is_local(const char *path) {
    static const uint32_t local_types[] = {EXT4_SUPER_MAGIC, XFS_MAGIC,   BTRFS_SUPER_MAGIC,
                                           TMPFS_MAGIC,      RAMFS_MAGIC, SQUASHFS_MAGIC,
                                           OVERLAY_MAGIC};
    struct statfs status;
    if (statfs(path, &status) != 0)
        return false;
    for (size_t i = 0; i < MT_COUNT_OF(local_types); i++)
        if ((uint32_t)status.f_type == local_types[i])
            return true;
    return false;
}
