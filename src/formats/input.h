/* A FILE on the command line may be "-", for standard input. */
#ifndef MT_FORMATS_INPUT_H
#define MT_FORMATS_INPUT_H

#include "base/buf.h"
#include "base/error.h"

#define MT_STDIN_NAME "stdin"

bool mt_is_stdin(const char *file);
/* What messages and the run directory call the file. */
const char *mt_input_name(const char *file);
/* Reads it as UTF-8 text. The error starts with its name. */
bool mt_read_input(const char *file, mt_buf *content, struct mt_error *error);

#endif
