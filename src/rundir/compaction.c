#include "rundir/compaction.h"

#include "base/hash.h"
#include "os/files.h"
#include "rundir/output.h"
#include "rundir/run_dir.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FEWEST_DEAD_BYTES = 4096, BYTES_PER_DEAD_BYTE = 4 };

typedef void site_fn(void *context, const struct mt_attempt_record *attempt, struct mt_site site);

static void visit_attempt(struct mt_attempt_record attempt, site_fn *visit, void *context) {
    for (struct mt_reader sites = attempt.sites; sites.left > 0 && !sites.bad;) {
        struct mt_site site = mt_get_site(&sites);
        if (site.output_bytes > 0)
            visit(context, &attempt, site);
    }
}

static void visit_sites(const struct mt_history *history, site_fn *visit, void *context) {
    struct mt_attempt_record last;
    for (uint32_t task = 0;
         mt_history_last_attempt(history, task = mt_history_next_recorded(history, task), &last);
         task++)
        visit_attempt(last, visit, context);
    MT_EACH (earlier, history->earlier)
        visit_attempt(mt_history_attempt_at(history, earlier->offset), visit, context);
    MT_EACH (retired, history->retired)
        visit_attempt(mt_history_attempt_at(history, retired->offset), visit, context);
}

static uint64_t file_key(uint32_t session, uint32_t rank) {
    return (uint64_t)session << 32 | rank;
}

static void add_claim(void *context, const struct mt_attempt_record *attempt, struct mt_site site) {
    struct mt_output_claims *claims = context;
    uint64_t file = file_key(attempt->session, site.rank);
    uint32_t index = mt_map_get(&claims->by_file, file);
    if (index >= claims->files.count) {
        mt_map_put(&claims->by_file, file, index = (uint32_t)claims->files.count);
        MT_PUSH(claims->files, (struct mt_file_claim){0});
    }
    claims->files.at[index].attempts++;
    claims->files.at[index].bytes += site.output_bytes == MT_OUTPUT_TO_END ? 0 : site.output_bytes;
}

struct mt_output_claims mt_output_claims_of(const struct mt_history *history) {
    struct mt_output_claims claims = {0};
    visit_sites(history, add_claim, &claims);
    return claims;
}

void mt_output_claims_release(struct mt_output_claims *claims) {
    mt_map_release(&claims->by_file);
    MT_RELEASE(claims->files);
}

static struct mt_file_claim claim_on(const struct mt_output_claims *claims, uint64_t file) {
    uint32_t index = mt_map_get(&claims->by_file, file);
    return index < claims->files.count ? claims->files.at[index] : (struct mt_file_claim){0};
}

/* Two attempts with the same hash only keep more than is needed. */
static uint64_t attempt_hash(uint32_t session, uint32_t key, uint32_t attempt) {
    return mt_hash_pair((uint64_t)key << 32 | attempt, session);
}

static void add_attempt(void *attempts, const struct mt_attempt_record *attempt,
                        struct mt_site site) {
    (void)site;
    mt_map_put(attempts, attempt_hash(attempt->session, attempt->output_key, attempt->attempt), 0);
}

/* One pass over an output file. */
struct sifting {
    const struct mt_map *kept;
    uint32_t session;
    struct mt_output_reader reader;
    mt_buf data;
    uint64_t kept_bytes;

    FILE *copy;    /* NULL while it only measures */
    mt_buf pieces; /* the copy's table */
    uint64_t original_end;
};

static void add_piece(struct sifting *sifting, uint64_t original_offset) {
    mt_put_fixed(&sifting->pieces, original_offset, 8);
    mt_put_fixed(&sifting->pieces, MT_COMPACTED_HEAD_BYTES + sifting->kept_bytes, 8);
}

static bool copy_chunk(struct sifting *sifting, uint64_t original_offset, uint64_t size) {
    mt_buf *data = &sifting->data;
    if (sifting->pieces.count == 0 || original_offset != sifting->original_end)
        add_piece(sifting, original_offset);
    sifting->original_end = original_offset + size;
    MT_RESERVE(*data, size);
    size_t rest = size - MT_CHUNK_HEAD_BYTES;
    return fread(data->at + MT_CHUNK_HEAD_BYTES, 1, rest, sifting->reader.file) == rest &&
           fwrite(data->at, size, 1, sifting->copy) == 1;
}

/* The chunks lie from `at` up to `end`, and began at `original_offset` in the file as written. */
static bool sift_piece(struct sifting *sifting, uint64_t original_offset, uint64_t at,
                       uint64_t end) {
    FILE *file = sifting->reader.file;
    mt_buf *data = &sifting->data;
    MT_RESERVE(*data, MT_CHUNK_HEAD_BYTES);
    if (fseeko(file, (off_t)at, SEEK_SET) != 0)
        return false;
    for (uint64_t size; end - at >= MT_CHUNK_HEAD_BYTES; at += size, original_offset += size) {
        struct mt_output_chunk chunk;
        if (fread(data->at, MT_CHUNK_HEAD_BYTES, 1, file) != 1 ||
            !mt_output_parse_head(data->at, &chunk))
            return false;
        /* An agent that was killed may have left half a chunk at the end. */
        size = MT_MIN(MT_CHUNK_HEAD_BYTES + chunk.data.left, end - at);
        bool is_kept = mt_map_get(sifting->kept, attempt_hash(sifting->session, chunk.key,
                                                              chunk.attempt)) != MT_NONE;
        /* Attempts count from 1, so this is damage, behind which chunks cannot be told apart. */
        if (chunk.attempt == 0)
            return false;
        if (is_kept && sifting->copy ? !copy_chunk(sifting, original_offset, size)
                                     : !mt_output_skip(file, size - MT_CHUNK_HEAD_BYTES))
            return false;
        sifting->kept_bytes += is_kept ? size : 0;
    }
    return true;
}

static bool sift(struct sifting *sifting, uint64_t file_bytes) {
    const struct mt_output_reader *reader = &sifting->reader;
    sifting->kept_bytes = 0;
    if (reader->piece_count == 0)
        return sift_piece(sifting, 0, 0, file_bytes);
    for (uint64_t i = 0; i + 1 < reader->piece_count; i++) {
        struct mt_output_piece piece, next;
        if (!mt_output_piece_at(reader, i, &piece) || !mt_output_piece_at(reader, i + 1, &next) ||
            next.offset < piece.offset ||
            !sift_piece(sifting, piece.original_offset, piece.offset, next.offset))
            return false;
    }
    return true;
}

static bool write_copy(struct sifting *sifting, uint64_t file_bytes) {
    uint64_t kept_bytes = sifting->kept_bytes;
    if (fseeko(sifting->copy, MT_COMPACTED_HEAD_BYTES, SEEK_SET) != 0 ||
        !sift(sifting, file_bytes) || sifting->kept_bytes != kept_bytes)
        return false;
    add_piece(sifting, sifting->original_end);
    mt_buf head = {0};
    mt_put_fixed(&head, MT_COMPACTED_MARK, 8);
    mt_put_fixed(&head, MT_COMPACTED_HEAD_BYTES + kept_bytes, 8);
    mt_put_fixed(&head, sifting->pieces.count / MT_PIECE_BYTES, 8);
    bool is_written = fwrite(sifting->pieces.at, sifting->pieces.count, 1, sifting->copy) == 1 &&
                      fseeko(sifting->copy, 0, SEEK_SET) == 0 &&
                      fwrite(head.at, head.count, 1, sifting->copy) == 1 &&
                      fflush(sifting->copy) == 0 && mt_sync_file(fileno(sifting->copy));
    MT_RELEASE(head);
    return is_written;
}

static void replace_file(struct sifting *sifting, const char *path, uint64_t file_bytes) {
    /* There is no session 0, so a copy that a crash leaves behind is removed the next time. */
    char *draft_path = mt_run_dir_output(sifting->reader.run_dir, 0, 0);
    int fd = mt_run_dir_create_output(draft_path);
    if (fd >= 0) {
        sifting->copy = fdopen(fd, "w");
        MT_ASSERT(sifting->copy);
        bool is_written = write_copy(sifting, file_bytes);
        if (fclose(sifting->copy) != 0 || !is_written || rename(draft_path, path) != 0)
            unlink(draft_path);
    }
    free(draft_path);
}

struct freeing {
    const char *run_dir;
    const struct mt_history *history;
    const struct mt_output_claims *before;
    struct mt_output_claims now;
    struct mt_map kept; /* by attempt_hash; filled when it is first needed */
};

static void compact(struct freeing *freeing, const char *path, uint32_t session, uint32_t rank,
                    uint64_t file_bytes) {
    if (freeing->kept.count == 0)
        visit_sites(freeing->history, add_attempt, &freeing->kept);
    struct sifting sifting = {
        .kept = &freeing->kept, .session = session, .reader.run_dir = freeing->run_dir};
    if (mt_output_open(&sifting.reader, session, rank) && sift(&sifting, file_bytes) &&
        file_bytes - sifting.kept_bytes >=
            MT_MAX(file_bytes / BYTES_PER_DEAD_BYTE, FEWEST_DEAD_BYTES))
        replace_file(&sifting, path, file_bytes);
    mt_output_reader_close(&sifting.reader);
    MT_RELEASE(sifting.data);
    MT_RELEASE(sifting.pieces);
}

/* Stretches of tasks that ran side by side overlap, so claims only tell that reading may pay. */
static bool may_be_largely_dead(struct mt_file_claim before, struct mt_file_claim now,
                                uint64_t file_bytes) {
    uint64_t worth_freeing = file_bytes / BYTES_PER_DEAD_BYTE;
    return now.attempts < before.attempts &&
           (now.bytes <= file_bytes - worth_freeing || before.bytes >= now.bytes + worth_freeing);
}

static void free_file(struct freeing *freeing, const char *name) {
    char *rest;
    uint32_t session = (uint32_t)strtoul(name, &rest, 10);
    uint32_t rank = (uint32_t)strtoul(rest + (*rest == '-'), NULL, 10);
    char *path = mt_run_dir_output(freeing->run_dir, session, rank);
    struct mt_file_claim now = claim_on(&freeing->now, file_key(session, rank));
    struct stat file;
    /* The user may have files of their own in the folder. */
    if (strcmp(strrchr(path, '/') + 1, name) == 0 && session < freeing->history->run.session &&
        lstat(path, &file) == 0 && S_ISREG(file.st_mode)) {
        if (now.attempts == 0)
            unlink(path);
        else if (may_be_largely_dead(claim_on(freeing->before, file_key(session, rank)), now,
                                     (uint64_t)file.st_size))
            compact(freeing, path, session, rank, (uint64_t)file.st_size);
    }
    free(path);
}

void mt_free_output(const char *run_dir, const struct mt_history *kept,
                    const struct mt_output_claims *before) {
    if (!kept->has_run || kept->damaged_bytes > 0 || kept->has_cut_tail)
        return;
    struct freeing freeing = {run_dir, kept, before, mt_output_claims_of(kept), {0}};
    char *folder = mt_format("%s/output", run_dir);
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        free_file(&freeing, entries[i]->d_name);
        free(entries[i]);
    }
    free((void *)entries);
    free(folder);
    mt_output_claims_release(&freeing.now);
    mt_map_release(&freeing.kept);
}
