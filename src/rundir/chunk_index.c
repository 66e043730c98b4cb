#include "rundir/chunk_index.h"

#include "base/map.h"

#include <unistd.h>

/* A chunk up to SMALL_BYTES is kept with its data, since reading it again would be a system call.
 */
enum { SMALL_BYTES = 512, MOST_BYTES = 256 << 20 };

/* One chunk. Its data follows it if `is_kept`. */
struct entry {
    uint64_t offset;
    uint32_t size;
    uint16_t stream;
    bool is_kept;
};

struct list {
    struct mt_output_chunk owner; /* only its key and attempt */
    mt_buf entries;               /* in the file's order */
};

struct mt_chunk_index {
    size_t *all_bytes, bytes;
    uint64_t start, end; /* all chunks between these are known */
    struct mt_map list_of_attempt;
    MT_VEC(struct list) lists;
    mt_buf data;
};

struct mt_chunk_index *mt_chunk_index_create(size_t *all_bytes) {
    struct mt_chunk_index *index = mt_alloc(1, sizeof *index);
    index->all_bytes = all_bytes;
    return index;
}

static void forget_all(struct mt_chunk_index *index, uint64_t offset) {
    MT_EACH (list, index->lists)
        MT_RELEASE(list->entries);
    MT_RELEASE(index->lists);
    mt_map_release(&index->list_of_attempt);
    *index->all_bytes -= index->bytes;
    index->bytes = 0;
    index->start = index->end = offset;
}

void mt_chunk_index_destroy(struct mt_chunk_index *index) {
    forget_all(index, 0);
    MT_RELEASE(index->data);
    free(index);
}

static mt_buf *list_of(struct mt_chunk_index *index, const struct mt_output_chunk *chunk) {
    uint64_t key = (uint64_t)chunk->key << 32 | chunk->attempt;
    uint32_t place = mt_map_get(&index->list_of_attempt, key);
    if (place == MT_NONE) {
        mt_map_put(&index->list_of_attempt, key, place = (uint32_t)index->lists.count);
        MT_PUSH(index->lists, (struct list){.owner = *chunk});
    }
    return &index->lists.at[place].entries;
}

static struct entry entry_at(const mt_buf *list, size_t at) {
    struct entry entry;
    memcpy(&entry, list->at + at, sizeof entry);
    return entry;
}

struct reading {
    FILE *file;
    const struct mt_output_chunk *wanted;
    uint64_t start, end;
    mt_output_fn *take; /* NULL to index only */
    void *context;
};

/* `kept` is the chunk's data, or NULL. Returns false if some of it is missing. */
static bool hand_over(struct mt_chunk_index *index, const struct reading *reading,
                      struct entry entry, const uint8_t *kept) {
    uint64_t data_at = entry.offset + MT_CHUNK_HEAD_BYTES;
    if (!reading->take || entry.offset < reading->start || data_at > reading->end ||
        entry.stream != reading->wanted->stream)
        return true;
    /* A compacted file has its table behind a last chunk that was cut short. */
    size_t size = MT_MIN(entry.size, reading->end - data_at);
    if (!kept) {
        MT_RESERVE(index->data, size + 1);
        ssize_t got = pread(fileno(reading->file), index->data.at, size, (off_t)data_at);
        size = (size_t)MT_MAX(got, 0);
    }
    reading->take(reading->context, mt_reader_of(kept ? kept : index->data.at, size));
    return size == entry.size;
}

static void remember(struct mt_chunk_index *index, const struct mt_output_chunk *chunk,
                     struct entry entry, const uint8_t *data) {
    mt_buf *list = list_of(index, chunk);
    size_t before = list->capacity;
    mt_buf_add(list, &entry, sizeof entry);
    mt_buf_add(list, data, entry.is_kept ? entry.size : 0);
    size_t added = list->capacity - before + (before == 0 ? 2 * sizeof(struct list) : 0);
    index->bytes += added;
    *index->all_bytes += added;
    index->end = entry.offset + MT_CHUNK_HEAD_BYTES + entry.size;
}

/* Goes on through the file from the index's end. Once the index is full, it only searches. */
static bool search(struct mt_chunk_index *index, const struct reading *reading) {
    uint8_t head[MT_CHUNK_HEAD_BYTES], data[SMALL_BYTES];
    struct mt_output_chunk chunk;
    uint64_t offset = index->end;
    if (offset < reading->end && fseeko(reading->file, (off_t)offset, SEEK_SET) != 0)
        return false;
    while (offset + sizeof head <= reading->end &&
           fread(head, sizeof head, 1, reading->file) == 1 && mt_output_parse_head(head, &chunk)) {
        struct entry entry = {offset, (uint32_t)chunk.data.left, (uint16_t)chunk.stream, false};
        entry.is_kept =
            entry.size <= SMALL_BYTES && fread(data, 1, entry.size, reading->file) == entry.size;
        bool is_passed = entry.is_kept ||
                         (entry.size > SMALL_BYTES && mt_output_skip(reading->file, entry.size));
        if (is_passed && offset == index->end && *index->all_bytes < MOST_BYTES)
            remember(index, &chunk, entry, data);
        bool is_own =
            chunk.key == reading->wanted->key && chunk.attempt == reading->wanted->attempt;
        if ((is_own && !hand_over(index, reading, entry, entry.is_kept ? data : NULL)) ||
            !is_passed)
            break;
        offset += sizeof head + entry.size;
    }
    return offset >= reading->end;
}

/* Tasks do not write their first lines in the order of their numbers, so a stretch may begin a
 * little before the index does. */
static void extend_back(struct mt_chunk_index *index, FILE *file, uint64_t start) {
    struct mt_chunk_index *front = mt_chunk_index_create(index->all_bytes);
    front->start = front->end = start;
    search(front, &(struct reading){.file = file,
                                    .wanted = &(struct mt_output_chunk){0},
                                    .start = start,
                                    .end = index->start});
    if (front->end == index->start) {
        MT_EACH (list, front->lists) {
            mt_buf *entries = list_of(index, &list->owner), later = *entries;
            mt_buf_add(&list->entries, later.at, later.count);
            *entries = list->entries;
            list->entries = later;
        }
        index->start = start;
        index->bytes += front->bytes;
        front->bytes = 0;
    }
    mt_chunk_index_destroy(front);
}

/* Only if the attempt's first chunk stands at its place: damage before it may have misled a search.
 */
static bool can_serve(struct mt_chunk_index *index, const struct reading *reading) {
    if (reading->start == index->start)
        return true;
    if (*index->all_bytes >= MOST_BYTES && reading->start > (index->start + index->end) / 2)
        return false;
    const mt_buf *list = list_of(index, reading->wanted);
    return list->count > 0 && entry_at(list, 0).offset == reading->start;
}

bool mt_chunk_index_read(struct mt_chunk_index *index, FILE *file,
                         const struct mt_output_chunk *wanted, uint64_t start, uint64_t end,
                         mt_output_fn *take, void *context) {
    struct reading reading = {file, wanted, start, end, take, context};
    if (start < index->start && end > index->start)
        extend_back(index, file, start);
    if (!can_serve(index, &reading))
        forget_all(index, start);
    const mt_buf *list = list_of(index, wanted);
    for (size_t at = 0; at < list->count;) {
        struct entry entry = entry_at(list, at);
        at += sizeof entry;
        if (!hand_over(index, &reading, entry, entry.is_kept ? list->at + at : NULL))
            return false;
        at += entry.is_kept ? entry.size : 0;
    }
    return search(index, &reading);
}
