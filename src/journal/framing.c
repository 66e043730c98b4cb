/* Puts the frame of records.h around a record's body, and finds the intact records in a file. */
#include "base/hash.h"
#include "journal/records.h"

enum {
    MARKER = 0xff,
    LENGTH_BYTES = 3,
    HEAD_BYTES = 2 + LENGTH_BYTES,
    CRC_BYTES = 4,
    LONGEST_BODY = 1 << 23
};

void mt_journal_put_header(mt_buf *out) {
    mt_buf_printf(out, MT_JOURNAL_MAGIC "%d\n", MT_JOURNAL_VERSION);
}

size_t mt_record_begin(mt_buf *out, enum mt_record_type type) {
    size_t begun_at = out->count;
    mt_put_fixed(out, MARKER | (uint64_t)type << 8, HEAD_BYTES);
    return begun_at;
}

void mt_record_end(mt_buf *out, size_t begun_at) {
    size_t size = out->count - begun_at;
    MT_ASSERT(size - HEAD_BYTES <= LONGEST_BODY);
    for (size_t i = 0; i < LENGTH_BYTES; i++)
        out->at[begun_at + 2 + i] = (uint8_t)((size - HEAD_BYTES) >> (8 * i));
    mt_put_fixed(out, mt_crc32c(out->at + begun_at, size), CRC_BYTES);
}

size_t mt_record_parse(struct mt_reader data, enum mt_record_type *type, struct mt_reader *body) {
    const uint8_t *start = data.at;
    uint64_t head = mt_get_fixed(&data, HEAD_BYTES);
    size_t length = head >> 16;
    if ((head & 0xff) != MARKER || length > LONGEST_BODY || data.left < length + CRC_BYTES)
        return 0;
    struct mt_reader tail = mt_reader_of(data.at + length, CRC_BYTES);
    if (mt_get_fixed(&tail, CRC_BYTES) != mt_crc32c(start, HEAD_BYTES + length))
        return 0;
    *type = (enum mt_record_type)(head >> 8 & 0xff);
    *body = mt_reader_of(data.at, length);
    return HEAD_BYTES + length + CRC_BYTES;
}

size_t mt_record_find(struct mt_reader file, size_t *offset, enum mt_record_type *type,
                      struct mt_reader *body) {
    for (; *offset < file.left; ++*offset) {
        size_t size =
            mt_record_parse(mt_reader_of(file.at + *offset, file.left - *offset), type, body);
        if (size > 0)
            return size;
    }
    return 0;
}

struct mt_reader mt_record_at(const uint8_t *record, enum mt_record_type *type) {
    struct mt_reader length = mt_reader_of(record + 2, LENGTH_BYTES);
    *type = (enum mt_record_type)record[1];
    return mt_reader_of(record + HEAD_BYTES, mt_get_fixed(&length, LENGTH_BYTES));
}
