#include "rundir/extent_search.h"

#include <string.h>

#define NOT_FOUND UINT64_MAX

/* These bound the search time. Beyond them an extent counts as missing, and has_pieces decides. */
enum { MOST_FAILED_SEARCHES = 64, MOST_CANDIDATES = 1000 };

bool mt_extent_stands_at(const struct mt_extent *extent, struct mt_reader content,
                         uint64_t offset) {
    struct mt_extent found = {0};
    if (offset <= content.left && extent->size <= content.left - offset)
        mt_extent_add(&found, mt_reader_of(content.at + offset, extent->size));
    return found.size == extent->size && found.hash == extent->hash;
}

static size_t head_bytes(const struct mt_extent *extent) {
    return MT_MIN(extent->size, MT_EXTENT_HEAD_BYTES);
}

/* Only the starts of lines count, so that "5\n" is not found in "15\n". */
static uint64_t search(const struct mt_extent *extent, struct mt_reader content, uint64_t from) {
    uint64_t offset = from;
    for (int tried = 0; tried < MOST_CANDIDATES && offset < content.left; offset++) {
        const uint8_t *at =
            memmem(content.at + offset, content.left - offset, extent->head, head_bytes(extent));
        if (!at)
            break;
        offset = (uint64_t)(at - content.at);
        if (offset > from && at[-1] != '\n')
            continue;
        if (mt_extent_stands_at(extent, content, offset))
            return offset;
        tried++;
    }
    return NOT_FOUND;
}

/* An append that a crash cut short leaves the first of its bytes at the end of the file. */
static bool is_cut_short(const struct mt_extent *extent, struct mt_reader content,
                         uint64_t offset) {
    return !extent->is_certain && offset < content.left && content.left - offset < extent->size &&
           memcmp(content.at + offset, extent->head,
                  MT_MIN(content.left - offset, MT_EXTENT_HEAD_BYTES)) == 0;
}

/* Hashes the first line of `text`, up to the length of an extent's head. */
static uint64_t first_line_key(struct mt_reader text) {
    struct mt_extent line = {0};
    size_t size = MT_MIN(text.left, MT_EXTENT_HEAD_BYTES);
    const uint8_t *end = memchr(text.at, '\n', size);
    mt_extent_add(&line, mt_reader_of(text.at, end ? (size_t)(end + 1 - text.at) : size));
    return line.hash;
}

/* Whether a line outside the located extents begins as one of the missing extents does. */
static bool has_pieces(struct mt_reader content, const mt_extents *located,
                       const struct mt_map *missing) {
    size_t next = 0;
    for (uint64_t offset = 0; offset < content.left;) {
        if (next < located->count && offset >= located->at[next].offset) {
            offset = MT_MAX(offset, located->at[next].offset + located->at[next].size);
            next++;
            continue;
        }
        struct mt_reader rest = mt_reader_of(content.at + offset, content.left - offset);
        if (mt_map_get(missing, first_line_key(rest)) != MT_NONE)
            return true;
        const uint8_t *end = memchr(rest.at, '\n', rest.left);
        offset += end ? (uint64_t)(end + 1 - rest.at) : rest.left;
    }
    return false;
}

bool mt_extents_locate(const mt_extents *extents, struct mt_reader content, mt_extents *located) {
    struct mt_map missing = {0};
    uint64_t old_end = 0, new_end = 0; /* where the last extent found ended, then and now */
    size_t failed_searches = 0;
    MT_EACH (extent, *extents) {
        struct mt_extent now = *extent;
        now.offset = new_end + (extent->offset - old_end);
        if (is_cut_short(extent, content, now.offset)) {
            now = (struct mt_extent){.owner = now.owner, .offset = now.offset};
            mt_extent_add(&now, mt_reader_of(content.at + now.offset, content.left - now.offset));
        } else if (!mt_extent_stands_at(extent, content, now.offset)) {
            bool may_search = extent->is_certain && failed_searches < MOST_FAILED_SEARCHES;
            now.offset = may_search ? search(extent, content, new_end) : NOT_FOUND;
        }
        if (now.offset != NOT_FOUND) {
            MT_PUSH(*located, now);
            old_end = extent->offset + extent->size;
            new_end = now.offset + now.size;
        } else if (extent->is_certain) {
            failed_searches++;
            mt_map_put(&missing, first_line_key(mt_reader_of(extent->head, head_bytes(extent))), 0);
        }
    }
    bool is_rearranged = missing.count > 0 && has_pieces(content, located, &missing);
    mt_map_release(&missing);
    return !is_rearranged;
}
