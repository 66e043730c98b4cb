/* Reads the stdin of `mtsched exec` for its task, and takes nothing from it until the task has read
 * something. So `exec` neither eats the list of a `while read` loop, nor waits for a pipe that
 * nobody closes. exec/child_input.c is the other end. */
#ifndef MT_CLI_EXEC_INPUT_H
#define MT_CLI_EXEC_INPUT_H

#include "base/buf.h"
#include "base/error.h"

#include <sys/types.h>

struct mt_exec_input {
    mode_t type;
    off_t start;     /* -1 if it cannot seek */
    int own_pipe[2]; /* through which a pipe is read without blocking */
    bool is_first;   /* the next piece */
    size_t shown;    /* bytes that the task has got, and stdin still holds */
    bool has_taken;
};

/* Returns false if there is nothing to pass on: stdin is a terminal, or /dev/null. */
bool mt_exec_input_open(struct mt_exec_input *input);
/* The task wants a piece. It fails if that is an attempt's first, and cannot be read again. */
bool mt_exec_input_expect(struct mt_exec_input *input, bool is_first, struct mt_error *error);
/* Appends that piece, and returns its size: 0 at the end, and -1 with errno, which may be EAGAIN.
 */
ssize_t mt_exec_input_read(struct mt_exec_input *input, mt_buf *out);

#endif
