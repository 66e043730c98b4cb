#include "pmi/pmi_request.h"

#include "model/command.h"

#include <string.h>

enum { LONGEST_REQUEST_BYTES = 1 << 16 };

/* Whether the bytes that have come so far agree with `prefix`. */
static bool may_start_with(struct mt_reader stream, const char *prefix) {
    return memcmp(stream.at, prefix, MT_MIN(stream.left, strlen(prefix))) == 0;
}

static void add_word(mt_buf *fields, const uint8_t *text, size_t length) {
    mt_buf_add(fields, text, length);
    MT_PUSH(*fields, '\0');
}

/* A part without "=" is skipped: it is a further word of a message that has spaces in it. */
static void split_pmi1(struct mt_reader text, uint8_t separator, mt_buf *fields) {
    for (const uint8_t *at = text.at, *end = text.at + text.left; at < end;) {
        const uint8_t *stop = memchr(at, separator, (size_t)(end - at));
        stop = stop ? stop : end;
        const uint8_t *equals = memchr(at, '=', (size_t)(stop - at));
        if (equals) {
            add_word(fields, at, (size_t)(equals - at));
            add_word(fields, equals + 1, (size_t)(stop - equals - 1));
        }
        at = stop < end ? stop + 1 : end;
    }
}

static enum mt_pmi_parsed parse_pmi1(struct mt_reader stream, mt_buf *fields, size_t *size) {
    bool has_lines = may_start_with(stream, "mcmd=");
    if (!has_lines && !may_start_with(stream, "cmd="))
        return MT_PMI_MALFORMED;
    const char *ending = has_lines ? "\nendcmd\n" : "\n";
    const uint8_t *end = memmem(stream.at, stream.left, ending, strlen(ending));
    if (!end)
        return stream.left > LONGEST_REQUEST_BYTES ? MT_PMI_MALFORMED : MT_PMI_INCOMPLETE;
    const uint8_t *start = stream.at + has_lines; /* "mcmd" is read as "cmd" */
    split_pmi1(mt_reader_of(start, (size_t)(end - start)), has_lines ? '\n' : ' ', fields);
    *size = (size_t)(end - stream.at) + strlen(ending);
    return MT_PMI_COMPLETE;
}

static bool split_pmi2(struct mt_reader text, mt_buf *fields) {
    bool is_in_value = false;
    for (size_t i = 0; i < text.left; i++) {
        uint8_t byte = text.at[i];
        if (is_in_value && byte == ';' && i + 1 < text.left && text.at[i + 1] == ';') {
            i++;
        } else if (byte == (is_in_value ? ';' : '=')) {
            is_in_value = !is_in_value;
            byte = '\0';
        }
        MT_PUSH(*fields, byte);
    }
    return fields->count > 0 && MT_LAST(*fields) == '\0' && !is_in_value &&
           strcmp((const char *)fields->at, "cmd") == 0;
}

static enum mt_pmi_parsed parse_pmi2(struct mt_reader stream, mt_buf *fields, size_t *size) {
    char length_text[MT_PMI2_LENGTH_BYTES + 1] = {0};
    size_t known = MT_MIN(stream.left, MT_PMI2_LENGTH_BYTES);
    memcpy(length_text, stream.at, known);
    size_t length = strtoul(length_text, NULL, 10);
    if (strspn(length_text, " 0123456789") < known || length > LONGEST_REQUEST_BYTES)
        return MT_PMI_MALFORMED;
    *size = MT_PMI2_LENGTH_BYTES + length;
    if (stream.left < *size)
        return MT_PMI_INCOMPLETE;
    return split_pmi2(mt_reader_of(stream.at + MT_PMI2_LENGTH_BYTES, length), fields)
               ? MT_PMI_COMPLETE
               : MT_PMI_MALFORMED;
}

enum mt_pmi_parsed mt_pmi_parse(int version, struct mt_reader *stream, mt_buf *fields) {
    size_t size = 0;
    fields->count = 0;
    if (stream->left == 0)
        return MT_PMI_INCOMPLETE;
    enum mt_pmi_parsed parsed =
        version == 2 ? parse_pmi2(*stream, fields, &size) : parse_pmi1(*stream, fields, &size);
    if (parsed != MT_PMI_COMPLETE)
        return parsed;
    if (size > LONGEST_REQUEST_BYTES || memchr(stream->at, '\0', size))
        return MT_PMI_MALFORMED;
    *stream = mt_reader_of(stream->at + size, stream->left - size);
    return MT_PMI_COMPLETE;
}

const char *mt_pmi_field(const mt_buf *fields, const char *name) {
    struct mt_words rest = mt_words_of(fields);
    for (const char *found; (found = mt_words_next(&rest));) {
        const char *value = mt_words_next(&rest);
        if (strcmp(found, name) == 0)
            return value;
    }
    return "";
}
