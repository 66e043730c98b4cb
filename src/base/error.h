/* A function that can fail takes its caller's mt_error, writes the cause there, and returns false
 * or NULL. */
#ifndef MT_BASE_ERROR_H
#define MT_BASE_ERROR_H

#include "base/mem.h"

struct mt_error {
    char text[1024];
};

void mt_error_set(struct mt_error *error, const char *format, ...) MT_PRINTF(2, 3);
void mt_error_prefix(struct mt_error *error, const char *format, ...) MT_PRINTF(2, 3);

/* Both evaluate to false, for `return mt_fail(...)`. mt_fail_in puts a prefix, such as a path,
 * before the text of an earlier failure. */
#define mt_fail(error, ...) (mt_error_set(error, __VA_ARGS__), false)
#define mt_fail_in(error, ...) (mt_error_prefix(error, __VA_ARGS__), false)

#endif
