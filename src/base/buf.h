/* A growable byte buffer, and the one binary encoding that messages and the journal share:
 * LEB128 integers, little-endian fixed words, and length-prefixed strings that keep their NUL. */
#ifndef MT_BASE_BUF_H
#define MT_BASE_BUF_H

#include "base/mem.h"

#include <endian.h>
#include <string.h>

typedef MT_VEC(uint8_t) mt_buf;

void mt_buf_add(mt_buf *buf, const void *data, size_t size);
void mt_buf_add_text(mt_buf *buf, const char *text);
void mt_buf_printf(mt_buf *buf, const char *format, ...) MT_PRINTF(2, 3);
/* The contents as a C string, valid until the buffer changes. */
char *mt_buf_text(mt_buf *buf);
void mt_buf_drop_front(mt_buf *buf, size_t size);

enum { MT_VARINT_MAX_BYTES = 10 };

/* Integers are inline, since rank 0 writes and reads about a hundred for each task. */
static inline void mt_put_uint(mt_buf *buf, uint64_t value) {
    MT_RESERVE(*buf, buf->count + MT_VARINT_MAX_BYTES);
    uint8_t *start = buf->at;
    size_t count = buf->count;
    for (; value >= 0x80; value >>= 7)
        start[count++] = (uint8_t)(value | 0x80);
    start[count] = (uint8_t)value;
    buf->count = count + 1;
}

static inline void mt_put_int(mt_buf *buf, int64_t value) {
    mt_put_uint(buf, value < 0 ? ~((uint64_t)value << 1) : (uint64_t)value << 1);
}

static inline void mt_put_fixed(mt_buf *buf, uint64_t value, size_t size) {
    MT_RESERVE(*buf, buf->count + sizeof value);
    value = htole64(value);
    memcpy(buf->at + buf->count, &value, sizeof value);
    buf->count += size;
}

void mt_put_bytes(mt_buf *buf, const void *data, size_t size);
void mt_put_text(mt_buf *buf, const char *text); /* NULL is kept apart from "" */

/* Reading past the end or a malformed value sets `bad` and yields zeros, so a caller need only
 * check `bad` once, after its last read. */
struct mt_reader {
    const uint8_t *at;
    size_t left;
    bool bad;
};

static inline struct mt_reader mt_reader_of(const void *data, size_t size) {
    return (struct mt_reader){.at = data, .left = size};
}

uint64_t mt_get_long_uint(struct mt_reader *in); /* only for mt_get_uint */

static inline uint64_t mt_get_uint(struct mt_reader *in) {
    if (in->left == 0 || *in->at >= 0x80)
        return mt_get_long_uint(in);
    in->left--;
    return *in->at++;
}

static inline int64_t mt_get_int(struct mt_reader *in) {
    uint64_t value = mt_get_uint(in);
    return (int64_t)(value & 1 ? ~(value >> 1) : value >> 1);
}

uint64_t mt_get_at_most(struct mt_reader *in, uint64_t limit);
uint32_t mt_get_u32(struct mt_reader *in);
uint64_t mt_get_fixed(struct mt_reader *in, size_t size);
/* These point into the reader's data. */
struct mt_reader mt_get_bytes(struct mt_reader *in);
const char *mt_get_optional_text(struct mt_reader *in);
const char *mt_get_text(struct mt_reader *in); /* never NULL */

/* Frames cut a byte stream into typed messages: a 32-bit size, a type byte, then the body. */
size_t mt_frame_begin(mt_buf *buf, uint8_t type);
void mt_frame_end(mt_buf *buf, size_t begun_at);
/* False, consuming nothing, while the next frame is incomplete. */
bool mt_frame_next(struct mt_reader *stream, uint8_t *type, struct mt_reader *body);

#endif
