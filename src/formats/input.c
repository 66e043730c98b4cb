#include "formats/input.h"

#include "base/text.h"
#include "os/files.h"

#include <string.h>

bool mt_is_stdin(const char *file) {
    return strcmp(file, "-") == 0;
}

const char *mt_input_name(const char *file) {
    return mt_is_stdin(file) ? MT_STDIN_NAME : file;
}

bool mt_read_input(const char *file, mt_buf *content, struct mt_error *error) {
    if (!mt_is_stdin(file))
        return mt_read_text_file(file, content, error);
    return (mt_read_stdin(content, error) && mt_text_decode(content, error)) ||
           mt_fail_in(error, MT_STDIN_NAME ": ");
}
