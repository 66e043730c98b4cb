/* Handles UTF-8 text: decodes what editors save, splits lines, and shows users' text in such a way
 * that it cannot control a terminal. */
#ifndef MT_BASE_TEXT_H
#define MT_BASE_TEXT_H

#include "base/buf.h"
#include "base/error.h"

#include <stdio.h>

#define MT_NO_BREAK_SPACE "\xc2\xa0"

/* Drops a byte-order mark, and turns the UTF-16 that one declares into UTF-8. Fails for what
 * cannot be text: a compressed file, or one with NUL bytes. */
bool mt_text_decode(mt_buf *content, struct mt_error *error);
/* Refuses text that was copied from a chat or a README with its ```. The error starts "LINE: ". */
bool mt_text_check_no_fence(const char *text, struct mt_error *error);

/* Cuts the next line, ended by LF, CRLF or CR, out of `*rest` in place. NULL at the end. */
char *mt_text_next_line(char **rest);
/* Where the next line starts that is neither blank nor a # comment, past its indentation. */
const char *mt_text_skip_comments(const char *text);

/* The length of the valid UTF-8 character that `text` starts with, or 0. */
size_t mt_text_character_length(const char *text);
bool mt_text_is_utf8(const char *text);
bool mt_text_has_control(const char *text);
bool mt_text_starts_with(const char *text, const char *prefix);
/* Ignores case. `extension` has no dot. */
bool mt_text_has_extension(const char *path, const char *extension);

/* Appends `text` with control characters and invalid bytes as \xNN, so that it cannot drive a
 * terminal. */
void mt_text_add_printable(mt_buf *out, const char *text);
/* Appends `text` as a quoted JSON string; invalid bytes become U+FFFD. */
void mt_text_add_json(mt_buf *out, const char *text);
/* Writes one printable line. */
void mt_print_line(FILE *stream, const char *format, ...) MT_PRINTF(2, 3);
/* Hands lines for stdout and stderr to `print` from here on. */
void mt_print_divert(void (*print)(int fd, const void *data, size_t size));
#define mt_say(...) mt_print_line(stderr, "mtsched: " __VA_ARGS__)

/* Finds the known word nearest to a mistyped one. */
struct mt_suggestion {
    const char *typed;
    const char *best; /* NULL while nothing is near */
    size_t distance;
};

void mt_suggestion_consider(struct mt_suggestion *suggestion, const char *known);
/* unknown KIND "TYPED", and the suggestion if there is one. */
void mt_error_set_unknown(struct mt_error *error, const char *kind,
                          const struct mt_suggestion *near);
#define mt_fail_unknown(error, kind, near) (mt_error_set_unknown(error, kind, near), false)

#endif
