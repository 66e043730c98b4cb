/* Writes and reads captured output. Each agent appends chunks to one file per session.
 *
 * A file of an earlier session may have been compacted. It then starts with three 64-bit words: a
 * mark, the offset of its table, and the number of pieces in that. The chunks that were kept
 * follow, and then the table. It says where each piece, a run of chunks, stood in the file as it
 * was written, since the journal's offsets count from that. Its last piece is empty. */
#ifndef MT_RUNDIR_OUTPUT_H
#define MT_RUNDIR_OUTPUT_H

#include "base/error.h"
#include "base/map.h"
#include "journal/records.h"
#include "rundir/chunk.h"

enum mt_stream { MT_STDOUT, MT_STDERR, MT_STREAM_COUNT };

/* Chunks have two more kinds of stream. */
enum {
    MT_STREAM_PATH = 2,    /* plus an mt_stream: names the file that this stream went to instead */
    MT_STREAM_FORWARD = 4, /* plus the place among the command's forwards, pipes first */
};

enum { MT_COMPACTED_HEAD_BYTES = 24, MT_PIECE_BYTES = 16 };
#define MT_COMPACTED_MARK UINT64_MAX /* no chunk has such a key */

struct mt_output_piece {
    uint64_t original_offset, offset;
};

/* The file is made when the first chunk comes. Start with `fd` at -1. */
struct mt_output_file {
    char *path;
    int fd;
    uint64_t size;
    mt_buf scratch;
};

/* On failure errno has the cause, and the file stays readable. */
bool mt_output_append(struct mt_output_file *file, const struct mt_output_chunk *chunk);

/* Keeps the last file open between attempts. Start with all but `run_dir` zeroed. */
struct mt_output_reader {
    const char *run_dir;
    FILE *file;
    uint32_t session, rank;
    uint64_t table_offset, piece_count; /* 0 unless the file is compacted */
    MT_VEC(struct mt_chunk_index *) indexes;
    struct mt_map index_of_file;
    size_t indexed_bytes;
};

/* These are for reading a whole file. */
bool mt_output_open(struct mt_output_reader *reader, uint32_t session, uint32_t rank);
bool mt_output_piece_at(const struct mt_output_reader *reader, uint64_t index,
                        struct mt_output_piece *piece);

/* Hands over what an attempt wrote, agent by agent. Fails if some of that is missing. */
bool mt_output_read(struct mt_output_reader *reader, const struct mt_attempt_record *attempt,
                    uint32_t stream, mt_output_fn *take, void *context, struct mt_error *error);
/* The reader may be used again after this. */
void mt_output_reader_close(struct mt_output_reader *reader);

/* For mt_output_read: writes to `fd` until that fails, and counts the bytes. */
struct mt_output_copy {
    int fd;      /* -1: only counts */
    int failure; /* an errno, or 0 */
    uint64_t bytes;
};

void mt_output_copy(void *copy, struct mt_reader data);

/* The last few lines of an attempt's stderr, for mt_strings_release. */
mt_strings mt_output_last_errors(const char *run_dir, const struct mt_attempt_record *attempt,
                                 size_t most_lines);

#endif
