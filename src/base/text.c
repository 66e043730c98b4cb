#include "base/text.h"

#include <ctype.h>
#include <iconv.h>
#include <stdarg.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_SUGGESTED = 64, MOST_TYPOS = 3, SHORTEST_ABBREVIATION = 3 };

/* iconv takes the byte order from the mark, and drops the mark. */
static bool convert_utf16(mt_buf *content, struct mt_error *error) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (converter == (iconv_t)-1)
        return mt_fail(error, "is UTF-16, which this system cannot convert; save it as UTF-8");
    mt_buf converted = {0};
    MT_RESERVE(converted, content->count / 2 * 3);
    char *in = (char *)content->at, *out = (char *)converted.at;
    size_t in_left = content->count, out_left = converted.capacity;
    bool valid = iconv(converter, &in, &in_left, &out, &out_left) != (size_t)-1 ||
                 mt_fail(error, "starts like UTF-16 text but is not valid UTF-16 at byte %zu",
                         content->count - in_left + 1);
    iconv_close(converter);
    converted.count = converted.capacity - out_left;
    MT_RELEASE(*content);
    *content = converted;
    return valid;
}

static bool check_not_packed(const char *start, struct mt_error *error) {
    static const char *const kinds[][2] = {
        {"\x1f\x8b", "is compressed with gzip; unpack it with gunzip"},
        {"\xfd\x37zXZ", "is compressed with xz; unpack it with unxz"},
        {"\x28\xb5\x2f\xfd", "is compressed with zstd; unpack it with unzstd"},
        {"BZh91AY&SY", "is compressed with bzip2; unpack it with bunzip2"},
        {"PK\x03\x04",
         "is a zip archive or an Office document; unpack it, or save it as text or CSV"},
        {"\xd0\xcf\x11\xe0", "is an Office document; save it as text or CSV"},
        {"\177ELF", "is a program, not text"}};
    for (size_t i = 0; i < MT_COUNT_OF(kinds); i++)
        if (mt_text_starts_with(start, kinds[i][0]))
            return mt_fail(error, "%s", kinds[i][1]);
    return true;
}

bool mt_text_decode(mt_buf *content, struct mt_error *error) {
    const char *start = mt_buf_text(content);
    if (!check_not_packed(start, error))
        return false;
    if (mt_text_starts_with(start, "\xef\xbb\xbf"))
        mt_buf_drop_front(content, 3);
    else if ((mt_text_starts_with(start, "\xff\xfe") || mt_text_starts_with(start, "\xfe\xff")) &&
             !convert_utf16(content, error))
        return false;
    size_t length = strlen(mt_buf_text(content));
    return length == content->count ||
           mt_fail(error,
                   "byte %zu is NUL, so the file is binary, UTF-32, or UTF-16 without a "
                   "byte-order mark; save text as UTF-8",
                   length + 1);
}

bool mt_text_check_no_fence(const char *text, struct mt_error *error) {
    const char *fence = mt_text_starts_with(text, "```") ? text : strstr(text, "\n```");
    if (!fence)
        return true;
    uint32_t line = 1;
    for (; text <= fence; text++)
        line += *text == '\n';
    return mt_fail(error, "%u: ``` is a Markdown fence; keep only what stands between the fences",
                   line);
}

char *mt_text_next_line(char **rest) {
    char *line = *rest;
    if (*line == '\0')
        return NULL;
    char *end = line + strcspn(line, "\r\n");
    *rest = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
    *end = '\0';
    return line;
}

const char *mt_text_skip_comments(const char *text) {
    while (*(text += strspn(text, " \t\r\n")) == '#')
        text += strcspn(text, "\r\n");
    return text;
}

size_t mt_text_character_length(const char *text) {
    static const uint32_t least_code[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    size_t length = 2U + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code < 0xe000;
    return code < least_code[length] || code > 0x10ffff || surrogate ? 0 : length;
}

bool mt_text_is_utf8(const char *text) {
    for (size_t length; *text; text += length)
        if ((length = mt_text_character_length(text)) == 0)
            return false;
    return true;
}

static bool starts_with_control(const char *text) {
    const uint8_t *bytes = (const uint8_t *)text;
    return bytes[0] < 0x20 || bytes[0] == 0x7f || (bytes[0] == 0xc2 && (bytes[1] & 0xe0) == 0x80);
}

bool mt_text_has_control(const char *text) {
    for (; *text; text++)
        if (starts_with_control(text))
            return true;
    return false;
}

bool mt_text_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool mt_text_has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot + 1, extension) == 0;
}

void mt_text_add_printable(mt_buf *out, const char *text) {
    while (*text) {
        size_t length = mt_text_character_length(text);
        if (length == 0 || (starts_with_control(text) && *text != '\t')) {
            mt_buf_printf(out, "\\x%02x", (uint8_t)*text++);
        } else {
            mt_buf_add(out, text, length);
            text += length;
        }
    }
}

void mt_text_add_json(mt_buf *out, const char *text) {
    MT_PUSH(*out, '"');
    while (*text) {
        size_t length = mt_text_character_length(text);
        if (length == 0)
            mt_buf_add_text(out, "\\ufffd");
        else if (starts_with_control(text))
            mt_buf_printf(out, "\\u%04x", (uint8_t)text[length - 1]);
        else if (*text == '"' || *text == '\\')
            mt_buf_printf(out, "\\%c", *text);
        else
            mt_buf_add(out, text, length);
        text += MT_MAX(length, 1);
    }
    MT_PUSH(*out, '"');
}

static void (*diverted_print)(int fd, const void *data, size_t size);

void mt_print_divert(void (*print)(int fd, const void *data, size_t size)) {
    diverted_print = print;
}

void mt_print_line(FILE *stream, const char *format, ...) {
    char raw[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof raw, format, args);
    va_end(args);
    mt_buf line = {0};
    mt_text_add_printable(&line, raw);
    MT_PUSH(line, '\n');
    if (diverted_print && (stream == stdout || stream == stderr))
        diverted_print(fileno(stream), line.at, line.count);
    else
        fwrite(line.at, 1, line.count, stream);
    MT_RELEASE(line);
}

/* Insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    uint8_t cost[LONGEST_SUGGESTED + 1][LONGEST_SUGGESTED + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            int best = (int)(i + j);
            if (i > 0 && j > 0) {
                bool differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
                best = MT_MIN(MT_MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
                              cost[i - 1][j - 1] + differs);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MT_MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a_length][b_length];
}

void mt_suggestion_consider(struct mt_suggestion *suggestion, const char *known) {
    size_t typed_length = strlen(suggestion->typed);
    size_t known_length = strlen(known);
    size_t longer = MT_MAX(typed_length, known_length);
    if (longer > LONGEST_SUGGESTED)
        return;
    size_t distance = edit_distance(suggestion->typed, typed_length, known, known_length);
    /* A wrong suggestion is worse than none, so only a small typo or an abbreviation gets one. */
    bool is_near = (distance <= MOST_TYPOS && distance * 3 <= longer) ||
                   (typed_length >= SHORTEST_ABBREVIATION &&
                    strncasecmp(suggestion->typed, known, typed_length) == 0);
    if (is_near && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = known;
        suggestion->distance = distance;
    }
}

void mt_error_set_unknown(struct mt_error *error, const char *kind,
                          const struct mt_suggestion *near) {
    if (near->best)
        mt_error_set(error, "unknown %s \"%.200s\"; did you mean \"%s\"?", kind, near->typed,
                     near->best);
    else
        mt_error_set(error, "unknown %s \"%.200s\"", kind, near->typed);
}
