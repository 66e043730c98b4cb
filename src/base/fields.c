#include "base/fields.h"

#include <string.h>

void mt_put_field(mt_buf *out, uint32_t tag, const void *data, size_t size) {
    mt_put_uint(out, tag);
    mt_put_bytes(out, data, size);
}

void mt_put_number_field(mt_buf *out, uint32_t tag, int64_t number) {
    size_t begun_at = mt_field_begin(out, tag);
    mt_put_int(out, number);
    mt_field_end(out, begun_at);
}

void mt_put_text_field(mt_buf *out, uint32_t tag, const char *text) {
    if (text)
        mt_put_field(out, tag, text, strlen(text) + 1);
}

size_t mt_field_begin(mt_buf *out, uint32_t tag) {
    mt_put_uint(out, tag);
    MT_PUSH(*out, 0);
    return out->count;
}

/* mt_field_begin left one byte for the length. If the length needs more, the value is moved. */
void mt_field_end(mt_buf *out, size_t begun_at) {
    size_t size = out->count - begun_at;
    if (size < 0x80) {
        out->at[begun_at - 1] = (uint8_t)size;
        return;
    }
    uint8_t length[10];
    mt_put_uint(out, size);
    size_t length_size = out->count - begun_at - size;
    memcpy(length, out->at + begun_at + size, length_size);
    memmove(out->at + begun_at - 1 + length_size, out->at + begun_at, size);
    memcpy(out->at + begun_at - 1, length, length_size);
    out->count--;
}

bool mt_next_field(struct mt_reader *in, struct mt_field *field) {
    if (in->left == 0)
        return false;
    field->tag = mt_get_u32(in);
    field->value = mt_get_bytes(in);
    return !in->bad;
}

int64_t mt_field_number(struct mt_field field) {
    return mt_get_int(&field.value);
}

const char *mt_field_text(struct mt_field field) {
    bool is_text = field.value.left > 0 && field.value.at[field.value.left - 1] == '\0';
    return is_text ? (const char *)field.value.at : NULL;
}
