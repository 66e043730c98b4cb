#include "api/request_files.h"

#include "api/link.h"
#include "base/hash.h"
#include "os/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER "%s/requests"

enum { NAME_LENGTH = 16, CRC_BYTES = 4, LONGEST_PIECE_BYTES = 4 * MT_LINK_WINDOW_BYTES };

static const char *const suffixes[] = {".request", ".answer", ".last", ".draft"};

static char *path_of(const char *run_dir, struct mt_piece piece) {
    return mt_format(FOLDER "/%016" PRIx64 "-%u%s", run_dir, piece.name, piece.number,
                     suffixes[piece.kind]);
}

void mt_pieces_make_folder(const char *run_dir) {
    char *folder = mt_format(FOLDER, run_dir);
    mkdir(folder, S_IRWXU);
    free(folder);
}

static void list_one(const char *file, mt_pieces *pieces) {
    if (strspn(file, "0123456789abcdef") != NAME_LENGTH || file[NAME_LENGTH] != '-')
        return;
    char *suffix;
    uint32_t number = (uint32_t)strtoul(file + NAME_LENGTH + 1, &suffix, 10);
    for (enum mt_piece_kind kind = 0; kind < MT_COUNT_OF(suffixes); kind++)
        if (strcmp(suffix, suffixes[kind]) == 0)
            MT_PUSH(*pieces, (struct mt_piece){strtoull(file, NULL, 16), number, kind});
}

/* Opening the folder is also what makes NFS show changes in it. */
void mt_pieces_list(const char *run_dir, mt_pieces *pieces) {
    pieces->count = 0;
    char *folder = mt_format(FOLDER, run_dir);
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        list_one(entry->d_name, pieces);
    if (entries)
        closedir(entries);
    free(folder);
}

bool mt_piece_write(const char *run_dir, struct mt_piece piece, const void *data, size_t size) {
    /* The two ends may write at once, so their drafts differ. */
    char *path = path_of(run_dir, piece),
         *draft = path_of(run_dir, (struct mt_piece){piece.name, piece.kind, MT_PIECE_DRAFT});
    mt_buf content = {0};
    mt_buf_add(&content, data, size);
    mt_put_fixed(&content, mt_crc32c(data, size), CRC_BYTES);
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0644);
    bool is_written = fd >= 0 && mt_write_all(fd, content.at, content.count);
    is_written &= fd >= 0 && close(fd) == 0;
    is_written = is_written && rename(draft, path) == 0;
    int cause = errno;
    if (!is_written)
        unlink(draft);
    MT_RELEASE(content);
    free(draft);
    free(path);
    errno = cause;
    return is_written;
}

static const char *read_piece(const char *path, enum mt_piece_kind kind, mt_buf *data) {
    struct stat status;
    size_t start = data->count;
    /* A request runs commands as the run's user, so it must be that user's, or root's. */
    if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        (kind == MT_PIECE_REQUEST && status.st_uid != geteuid() && status.st_uid != 0))
        return "the run takes requests only from the user who started it, and from root";
    if (!mt_read_file(path, start + LONGEST_PIECE_BYTES, data))
        return errno == EACCES ? "the run may not read the request; loosen the umask"
                               : "a file in its folder of requests cannot be read";
    if (data->count < start + CRC_BYTES)
        return "a file in its folder of requests is cut off";
    data->count -= CRC_BYTES;
    struct mt_reader checksum = mt_reader_of(data->at + data->count, CRC_BYTES);
    return mt_get_fixed(&checksum, CRC_BYTES) == mt_crc32c(data->at + start, data->count - start)
               ? NULL
               : "a file in its folder of requests is damaged";
}

const char *mt_piece_take(const char *run_dir, struct mt_piece piece, mt_buf *data) {
    char *path = path_of(run_dir, piece);
    size_t start = data->count;
    const char *flaw = read_piece(path, piece.kind, data);
    if (flaw)
        data->count = start;
    unlink(path);
    free(path);
    return flaw;
}

void mt_piece_remove(const char *run_dir, struct mt_piece piece) {
    char *path = path_of(run_dir, piece);
    unlink(path);
    free(path);
}
