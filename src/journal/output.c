#include "journal/output.h"

#include "base/text.h"
#include "journal/run_dir.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { HEAD_BYTES = 13, LARGEST_CHUNK = 1 << 20, TAIL_BYTES = 2000 };

bool mt_output_append(struct mt_output_file *file, const struct mt_output_chunk *chunk) {
    if (file->fd < 0)
        file->fd = mt_run_dir_create_output(file->path);
    if (file->fd < 0)
        return false;
    MT_ASSERT(chunk->data.left <= LARGEST_CHUNK);
    file->scratch.count = 0;
    mt_put_fixed(&file->scratch, chunk->key, 4);
    mt_put_fixed(&file->scratch, chunk->attempt, 4);
    mt_put_fixed(&file->scratch, chunk->data.left, 4);
    mt_put_fixed(&file->scratch, chunk->stream, 1);
    mt_buf_add(&file->scratch, chunk->data.at, chunk->data.left);
    if (mt_write_all(file->fd, file->scratch.at, file->scratch.count)) {
        file->size += file->scratch.count;
        return true;
    }
    int cause = errno;
    if (ftruncate(file->fd, (off_t)file->size) == 0)
        lseek(file->fd, (off_t)file->size, SEEK_SET);
    errno = cause;
    return false;
}

void mt_output_close(struct mt_output_file *file) {
    mt_close(&file->fd);
    MT_RELEASE(file->scratch);
    free(file->path);
    file->path = NULL;
}

static void read_chunks(FILE *file, const struct mt_attempt_record *attempt, enum mt_stream stream,
                        uint64_t bytes, mt_output_fn *take, void *context) {
    uint8_t head[HEAD_BYTES];
    mt_buf data = {0};
    for (uint64_t passed = 0; passed < bytes && fread(head, sizeof head, 1, file) == 1;) {
        struct mt_reader in = mt_reader_of(head, sizeof head);
        bool is_wanted = mt_get_fixed(&in, 4) == attempt->output_key;
        is_wanted &= mt_get_fixed(&in, 4) == attempt->attempt;
        size_t size = mt_get_fixed(&in, 4);
        is_wanted &= mt_get_fixed(&in, 1) == stream;
        if (size > LARGEST_CHUNK || (!is_wanted && fseeko(file, (off_t)size, SEEK_CUR) != 0))
            break;
        if (is_wanted) {
            MT_RESERVE(data, size + 1);
            take(context, mt_reader_of(data.at, fread(data.at, 1, size, file)));
        }
        passed += sizeof head + size;
    }
    MT_RELEASE(data);
}

bool mt_output_read(const char *run_dir, const struct mt_attempt_record *attempt,
                    enum mt_stream stream, mt_output_fn *take, void *context,
                    struct mt_error *error) {
    bool is_whole = true;
    for (struct mt_reader sites = attempt->sites; sites.left > 0;) {
        struct mt_site site = mt_get_site(&sites);
        if (site.output_bytes == 0)
            continue;
        char *path = mt_run_dir_output(run_dir, attempt->session, site.rank);
        FILE *file = fopen(path, "re");
        if (file && fseeko(file, (off_t)site.output_offset, SEEK_SET) == 0)
            read_chunks(file, attempt, stream, site.output_bytes, take, context);
        else if (errno != ENOENT || site.output_bytes != MT_OUTPUT_TO_END)
            is_whole = mt_fail(error, "cannot read %s: %s", path, strerror(errno));
        if (file)
            fclose(file);
        free(path);
    }
    return is_whole;
}

static void keep_tail(void *context, struct mt_reader data) {
    mt_buf *tail = context;
    mt_buf_add(tail, data.at, data.left);
    if (tail->count > TAIL_BYTES)
        mt_buf_drop_front(tail, tail->count - TAIL_BYTES);
}

mt_strings mt_output_last_errors(const char *run_dir, const struct mt_attempt_record *attempt,
                                 size_t most_lines) {
    mt_buf tail = {0};
    struct mt_error ignored;
    mt_output_read(run_dir, attempt, MT_STDERR, keep_tail, &tail, &ignored);
    MT_EACH (byte, tail)
        *byte = *byte ? *byte : ' ';
    mt_strings lines = {0};
    char *rest = mt_buf_text(&tail);
    for (const char *line; (line = mt_text_next_line(&rest));) {
        if (*line == '\0')
            continue;
        MT_PUSH(lines, mt_strdup(line));
        if (lines.count > most_lines) {
            free(lines.at[0]);
            memmove((void *)lines.at, (void *)(lines.at + 1), --lines.count * sizeof *lines.at);
        }
    }
    MT_RELEASE(tail);
    return lines;
}
