#include "rundir/ledger.h"

#include "journal/records.h"
#include "os/files.h"

#include <errno.h>
#include <string.h>

/* FNV-1a, since the result must not depend on how the data is cut into pieces. */
void mt_extent_add(struct mt_extent *extent, struct mt_reader data) {
    uint64_t hash = extent->size == 0 ? UINT64_C(0xcbf29ce484222325) : extent->hash;
    for (size_t i = 0; i < data.left; i++)
        hash = (hash ^ data.at[i]) * UINT64_C(0x100000001b3);
    for (size_t i = 0; i < data.left && extent->size + i < MT_EXTENT_HEAD_BYTES; i++)
        extent->head[extent->size + i] = data.at[i];
    extent->hash = hash;
    extent->size += data.left;
}

static void put_extent(mt_buf *out, const struct mt_extent *extent) {
    mt_put_fixed(out, extent->owner, 8);
    mt_put_uint(out, extent->offset);
    mt_put_uint(out, extent->size);
    mt_put_fixed(out, extent->hash, 8);
    mt_put_bytes(out, extent->head, MT_MIN(extent->size, MT_EXTENT_HEAD_BYTES));
    mt_put_uint(out, extent->is_claim ? 2 : extent->is_forwarded);
    mt_put_uint(out, extent->is_certain);
}

static struct mt_extent get_extent(struct mt_reader *in) {
    struct mt_extent extent = {.owner = mt_get_fixed(in, 8)};
    extent.offset = mt_get_at_most(in, INT64_MAX / 2);
    extent.size = mt_get_at_most(in, INT64_MAX / 2);
    extent.hash = mt_get_fixed(in, 8);
    struct mt_reader head = mt_get_bytes(in);
    for (size_t i = 0; i < MT_MIN(head.left, MT_EXTENT_HEAD_BYTES); i++)
        extent.head[i] = head.at[i];
    uint64_t kind = mt_get_at_most(in, 2);
    extent.is_forwarded = kind == 1;
    extent.is_claim = kind == 2;
    extent.is_certain = mt_get_at_most(in, 1);
    in->bad |= extent.size == 0;
    return extent;
}

void mt_ledger_put(mt_buf *out, const char *path, uint64_t offset, const struct mt_extent *extents,
                   size_t count) {
    size_t done = 0;
    do {
        size_t begun_at = mt_record_begin(out, MT_RECORD_EXTENTS);
        mt_put_text(out, path);
        mt_put_uint(out, done == 0 ? offset : extents[done].offset);
        for (size_t end = MT_MIN(count, done + MT_ENTRIES_PER_RECORD); done < end; done++)
            put_extent(out, &extents[done]);
        mt_record_end(out, begun_at);
    } while (done < count);
}

void mt_ledger_put_written(mt_buf *out, const char *path) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_WRITTEN);
    mt_put_text(out, path);
    mt_record_end(out, begun_at);
}

static void forget_after(mt_extents *extents, uint64_t offset) {
    while (extents->count > 0 && MT_LAST(*extents).offset + MT_LAST(*extents).size > offset)
        extents->count--;
}

static void read_record(struct mt_ledger *ledger, enum mt_record_type type, struct mt_reader in) {
    uint32_t id = mt_names_intern(&ledger->paths, mt_get_text(&in));
    if (id == ledger->files.count)
        MT_PUSH(ledger->files, (mt_extents){0});
    MT_ASSERT(id < ledger->files.count);
    mt_extents *extents = &ledger->files.at[id];
    if (type == MT_RECORD_WRITTEN) {
        for (size_t i = extents->count; i-- > 0 && !extents->at[i].is_certain;)
            extents->at[i].is_certain = true;
        return;
    }
    forget_after(extents, mt_get_uint(&in));
    while (in.left > 0 && !in.bad) {
        struct mt_extent extent = get_extent(&in);
        if (in.bad)
            break;
        forget_after(extents, extent.offset);
        MT_PUSH(*extents, extent);
    }
}

void mt_ledger_parse(struct mt_ledger *ledger, struct mt_reader content) {
    for (size_t at = 0; at < content.left;) {
        enum mt_record_type type;
        struct mt_reader body;
        size_t size =
            mt_record_parse(mt_reader_of(content.at + at, content.left - at), &type, &body);
        if (size > 0 && (type == MT_RECORD_EXTENTS || type == MT_RECORD_WRITTEN))
            read_record(ledger, type, body);
        at += MT_MAX(size, 1);
    }
}

bool mt_ledger_read(struct mt_ledger *ledger, const char *path, struct mt_error *error) {
    struct mt_reader content;
    if (!mt_map_file(path, &content))
        return errno == ENOENT || mt_fail(error, "cannot read %s: %s", path, strerror(errno));
    mt_ledger_parse(ledger, content);
    mt_unmap_file(content);
    return true;
}

void mt_ledger_release(struct mt_ledger *ledger) {
    MT_EACH (extents, ledger->files)
        MT_RELEASE(*extents);
    MT_RELEASE(ledger->files);
    mt_names_release(&ledger->paths);
}
