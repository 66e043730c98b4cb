#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { FRAME_SIZE_BYTES = 4, FRAME_HEADER_BYTES = 5 };

void mt_buf_add(mt_buf *buf, const void *data, size_t size) {
    if (size == 0)
        return;
    MT_RESERVE(*buf, buf->count + size);
    memcpy(buf->at + buf->count, data, size);
    buf->count += size;
}

void mt_buf_add_text(mt_buf *buf, const char *text) {
    mt_buf_add(buf, text, strlen(text));
}

void mt_buf_printf(mt_buf *buf, const char *format, ...) {
    size_t room = 128;
    for (;;) {
        MT_RESERVE(*buf, buf->count + room);
        va_list args;
        va_start(args, format);
        int length = vsnprintf((char *)buf->at + buf->count, room, format, args);
        va_end(args);
        MT_ASSERT(length >= 0);
        if ((size_t)length < room) {
            buf->count += (size_t)length;
            return;
        }
        room = (size_t)length + 1;
    }
}

char *mt_buf_text(mt_buf *buf) {
    MT_PUSH(*buf, 0);
    buf->count--;
    return (char *)buf->at;
}

void mt_buf_drop_front(mt_buf *buf, size_t size) {
    buf->count -= size;
    if (size > 0 && buf->count > 0)
        memmove(buf->at, buf->at + size, buf->count);
}

void mt_put_bytes(mt_buf *buf, const void *data, size_t size) {
    mt_put_uint(buf, size);
    mt_buf_add(buf, data, size);
}

void mt_put_text(mt_buf *buf, const char *text) {
    mt_put_bytes(buf, text, text ? strlen(text) + 1 : 0);
}

static uint64_t spoil(struct mt_reader *in) {
    in->bad = true;
    in->left = 0;
    return 0;
}

uint64_t mt_get_long_uint(struct mt_reader *in) {
    uint64_t value = 0;
    const uint8_t *at = in->at;
    for (size_t i = 0, most = MT_MIN(in->left, MT_VARINT_MAX_BYTES); i < most; i++) {
        value |= (uint64_t)(at[i] & 0x7f) << (7 * i);
        if (at[i] < 0x80) {
            in->at += i + 1;
            in->left -= i + 1;
            return value;
        }
    }
    return spoil(in);
}

uint64_t mt_get_at_most(struct mt_reader *in, uint64_t limit) {
    uint64_t value = mt_get_uint(in);
    return value <= limit ? value : spoil(in);
}

uint32_t mt_get_u32(struct mt_reader *in) {
    return (uint32_t)mt_get_at_most(in, UINT32_MAX);
}

static const uint8_t *take(struct mt_reader *in, size_t size) {
    const uint8_t *start = in->at;
    in->at += size;
    in->left -= size;
    return start;
}

uint64_t mt_get_fixed(struct mt_reader *in, size_t size) {
    if (in->left < size)
        return spoil(in);
    const uint8_t *bytes = take(in, size);
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}

struct mt_reader mt_get_bytes(struct mt_reader *in) {
    uint64_t size = mt_get_uint(in);
    if (size > in->left)
        size = spoil(in);
    return mt_reader_of(size > 0 ? take(in, size) : NULL, size);
}

const char *mt_get_optional_text(struct mt_reader *in) {
    struct mt_reader bytes = mt_get_bytes(in);
    if (bytes.left == 0)
        return NULL;
    if (bytes.at[bytes.left - 1] == '\0')
        return (const char *)bytes.at;
    spoil(in);
    return NULL;
}

const char *mt_get_text(struct mt_reader *in) {
    const char *text = mt_get_optional_text(in);
    return text ? text : "";
}

size_t mt_frame_begin(mt_buf *buf, uint8_t type) {
    size_t begun_at = buf->count;
    mt_put_fixed(buf, (uint64_t)type << (8 * FRAME_SIZE_BYTES), FRAME_HEADER_BYTES);
    return begun_at;
}

void mt_frame_end(mt_buf *buf, size_t begun_at) {
    size_t size = buf->count - begun_at - FRAME_HEADER_BYTES;
    MT_ASSERT(size <= UINT32_MAX);
    uint32_t word = htole32((uint32_t)size);
    memcpy(buf->at + begun_at, &word, FRAME_SIZE_BYTES);
}

bool mt_frame_next(struct mt_reader *stream, uint8_t *type, struct mt_reader *body) {
    struct mt_reader rest = *stream;
    size_t size = mt_get_fixed(&rest, FRAME_SIZE_BYTES);
    *type = (uint8_t)mt_get_fixed(&rest, 1);
    if (rest.bad || rest.left < size)
        return false;
    *body = mt_reader_of(take(&rest, size), size);
    *stream = rest;
    return true;
}
