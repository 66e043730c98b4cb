#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void mt_error_set(struct mt_error *error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(error->text, sizeof error->text, format, args);
    va_end(args);
}

void mt_error_prefix(struct mt_error *error, const char *format, ...) {
    struct mt_error cause = *error;
    va_list args;
    va_start(args, format);
    vsnprintf(error->text, sizeof error->text, format, args);
    va_end(args);
    size_t used = strlen(error->text);
    size_t length = strnlen(cause.text, sizeof error->text - used - 1);
    memcpy(error->text + used, cause.text, length);
    error->text[used + length] = '\0';
}
