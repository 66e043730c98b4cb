#include "rundir/output.h"

#include "base/hash.h"
#include "base/text.h"
#include "os/files.h"
#include "rundir/chunk_index.h"
#include "rundir/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { TAIL_BYTES = 2000 };

bool mt_output_append(struct mt_output_file *file, const struct mt_output_chunk *chunk) {
    if (file->fd < 0)
        file->fd = mt_run_dir_create_output(file->path);
    if (file->fd < 0)
        return false;
    file->scratch.count = 0;
    mt_put_chunk(&file->scratch, chunk);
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

static void read_compacted_head(struct mt_output_reader *reader) {
    uint8_t head[MT_COMPACTED_HEAD_BYTES] = {0};
    struct mt_reader in = mt_reader_of(head, sizeof head);
    bool is_compacted = pread(fileno(reader->file), head, sizeof head, 0) == sizeof head &&
                        mt_get_fixed(&in, 8) == MT_COMPACTED_MARK;
    reader->table_offset = is_compacted ? mt_get_fixed(&in, 8) : 0;
    reader->piece_count = is_compacted ? mt_get_fixed(&in, 8) : 0;
}

bool mt_output_open(struct mt_output_reader *reader, uint32_t session, uint32_t rank) {
    if (reader->file && reader->session == session && reader->rank == rank)
        return true;
    if (reader->file)
        fclose(reader->file);
    char *path = mt_run_dir_output(reader->run_dir, session, rank);
    reader->file = fopen(path, "re");
    if (!reader->file && errno == ENOENT) {
        mt_refresh_path(path);
        reader->file = fopen(path, "re");
    }
    reader->session = session;
    reader->rank = rank;
    free(path);
    if (reader->file)
        read_compacted_head(reader);
    return reader->file != NULL;
}

bool mt_output_piece_at(const struct mt_output_reader *reader, uint64_t index,
                        struct mt_output_piece *piece) {
    uint8_t entry[MT_PIECE_BYTES] = {0};
    bool is_read = pread(fileno(reader->file), entry, sizeof entry,
                         (off_t)(reader->table_offset + index * sizeof entry)) == sizeof entry;
    struct mt_reader in = mt_reader_of(entry, sizeof entry);
    piece->original_offset = mt_get_fixed(&in, 8);
    piece->offset = mt_get_fixed(&in, 8);
    return is_read;
}

/* Turns an offset in the file as it was written into that of the next byte that was kept. */
static bool find_kept(const struct mt_output_reader *reader, uint64_t *offset) {
    struct mt_output_piece before = {*offset, MT_COMPACTED_HEAD_BYTES};
    uint64_t low = 0, high = reader->piece_count, next_offset = reader->table_offset;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        struct mt_output_piece piece;
        if (!mt_output_piece_at(reader, middle, &piece))
            return false;
        if (piece.original_offset <= *offset) {
            before = piece;
            low = middle + 1;
        } else {
            next_offset = piece.offset;
            high = middle;
        }
    }
    *offset = before.offset + MT_MIN(*offset - before.original_offset, next_offset - before.offset);
    return true;
}

static struct mt_chunk_index *index_of(struct mt_output_reader *reader) {
    /* A file that has been compacted meanwhile is another. */
    uint64_t key =
        mt_hash_pair((uint64_t)reader->session << 32 | reader->rank, reader->table_offset);
    if (mt_map_get(&reader->index_of_file, key) == MT_NONE) {
        mt_map_put(&reader->index_of_file, key, (uint32_t)reader->indexes.count);
        MT_PUSH(reader->indexes, mt_chunk_index_create(&reader->indexed_bytes));
    }
    MT_ASSERT(reader->indexes.at);
    return reader->indexes.at[mt_map_get(&reader->index_of_file, key)];
}

/* Returns false if some of the site's stretch is missing. */
static bool read_site(struct mt_output_reader *reader, const struct mt_attempt_record *attempt,
                      struct mt_site site, uint32_t stream, mt_output_fn *take, void *context) {
    uint64_t start = site.output_offset;
    uint64_t end = start + MT_MIN(site.output_bytes, UINT64_MAX - start);
    if (reader->piece_count > 0 && !(find_kept(reader, &start) && find_kept(reader, &end)))
        return false;
    return start < end &&
           mt_chunk_index_read(
               index_of(reader), reader->file,
               &(struct mt_output_chunk){attempt->output_key, attempt->attempt, stream, {0}}, start,
               end, take, context);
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
        if (!mt_output_open(reader, attempt->session, site.rank))
            cause = errno != ENOENT || has_known_end ? strerror(errno) : NULL;
        else if (!read_site(reader, attempt, site, stream, take, context))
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
    MT_EACH (index, reader->indexes)
        mt_chunk_index_destroy(*index);
    MT_RELEASE(reader->indexes);
    mt_map_release(&reader->index_of_file);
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
