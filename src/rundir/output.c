#include "rundir/output.h"

#include "base/text.h"
#include "os/files.h"
#include "rundir/run_dir.h"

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
    mt_put_fixed(&file->scratch, chunk->data.left, 3);
    mt_put_fixed(&file->scratch, chunk->stream >> 8, 1);
    mt_put_fixed(&file->scratch, chunk->stream & 0xff, 1);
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

/* Returns how many bytes of the file it got through. */
static uint64_t read_chunks(struct mt_output_reader *reader,
                            const struct mt_attempt_record *attempt, uint32_t stream,
                            uint64_t bytes, mt_output_fn *take, void *context) {
    uint8_t head[HEAD_BYTES];
    uint64_t passed = 0;
    while (passed < bytes && fread(head, sizeof head, 1, reader->file) == 1) {
        struct mt_reader in = mt_reader_of(head, sizeof head);
        bool is_wanted = mt_get_fixed(&in, 4) == attempt->output_key;
        is_wanted &= mt_get_fixed(&in, 4) == attempt->attempt;
        size_t size = mt_get_fixed(&in, 3);
        is_wanted &= mt_get_fixed(&in, 1) == stream >> 8;
        is_wanted &= mt_get_fixed(&in, 1) == (stream & 0xff);
        if (size > LARGEST_CHUNK ||
            (!is_wanted && fseeko(reader->file, (off_t)size, SEEK_CUR) != 0))
            break;
        if (is_wanted) {
            MT_RESERVE(reader->data, size + 1);
            size_t got = fread(reader->data.at, 1, size, reader->file);
            take(context, mt_reader_of(reader->data.at, got));
            if (got < size)
                break;
        }
        passed += sizeof head + size;
    }
    return passed;
}

static bool open_site(struct mt_output_reader *reader, uint32_t session, struct mt_site site) {
    if (!reader->file || reader->session != session || reader->rank != site.rank) {
        mt_output_reader_close(reader);
        char *path = mt_run_dir_output(reader->run_dir, session, site.rank);
        reader->file = fopen(path, "re");
        if (!reader->file && errno == ENOENT) {
            mt_refresh_path(path);
            reader->file = fopen(path, "re");
        }
        reader->session = session;
        reader->rank = site.rank;
        free(path);
    }
    return reader->file && fseeko(reader->file, (off_t)site.output_offset, SEEK_SET) == 0;
}

bool mt_output_read(struct mt_output_reader *reader, const struct mt_attempt_record *attempt,
                    uint32_t stream, mt_output_fn *take, void *context, struct mt_error *error) {
    bool is_whole = true;
    for (struct mt_reader sites = attempt->sites; sites.left > 0;) {
        struct mt_site site = mt_get_site(&sites);
        if (site.output_bytes == 0)
            continue;
        const char *cause = NULL;
        bool has_known_end = site.output_bytes != MT_OUTPUT_TO_END;
        if (!open_site(reader, attempt->session, site))
            cause = errno != ENOENT || has_known_end ? strerror(errno) : NULL;
        else if (read_chunks(reader, attempt, stream, site.output_bytes, take, context) <
                 site.output_bytes)
            cause = has_known_end ? "it is cut short or damaged" : NULL;
        if (cause) {
            char *path = mt_run_dir_output(reader->run_dir, attempt->session, site.rank);
            is_whole = mt_fail(error, "cannot read %s: %s", path, cause);
            free(path);
        }
    }
    return is_whole;
}

void mt_output_reader_close(struct mt_output_reader *reader) {
    if (reader->file)
        fclose(reader->file);
    reader->file = NULL;
    MT_RELEASE(reader->data);
}

void mt_output_copy(void *context, struct mt_reader data) {
    struct mt_output_copy *copy = context;
    if (copy->fd >= 0 && copy->failure == 0 && !mt_write_all(copy->fd, data.at, data.left))
        copy->failure = errno;
    copy->bytes += data.left;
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
    struct mt_output_reader reader = {.run_dir = run_dir};
    mt_output_read(&reader, attempt, MT_STDERR, keep_tail, &tail, &ignored);
    mt_output_reader_close(&reader);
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
