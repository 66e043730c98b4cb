/* Tagged fields: a tag, a length, and that many bytes. A reader can step over a field that it does
 * not know, so a new field needs no new format. */
#ifndef MT_BASE_FIELDS_H
#define MT_BASE_FIELDS_H

#include "base/buf.h"

struct mt_field {
    uint32_t tag;
    struct mt_reader value;
};

void mt_put_field(mt_buf *out, uint32_t tag, const void *data, size_t size);
void mt_put_number_field(mt_buf *out, uint32_t tag, int64_t number);
void mt_put_text_field(mt_buf *out, uint32_t tag, const char *text); /* nothing for NULL */
/* What is added to `out` between these two calls becomes the field's value. */
size_t mt_field_begin(mt_buf *out, uint32_t tag);
void mt_field_end(mt_buf *out, size_t begun_at);

/* Returns false at the end, and also at a malformed field, which sets `in->bad`. */
bool mt_next_field(struct mt_reader *in, struct mt_field *field);
int64_t mt_field_number(struct mt_field field);
const char *mt_field_text(struct mt_field field); /* NULL unless it ends in a NUL */

#endif
