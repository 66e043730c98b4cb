#include "cli/exec_input.h"

#include "comm/messages.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_PIECE_BYTES = 4096 };

bool mt_exec_input_open(struct mt_exec_input *input) {
    struct stat status;
    if (fstat(STDIN_FILENO, &status) != 0 || S_ISDIR(status.st_mode) || isatty(STDIN_FILENO) ||
        (fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) == O_WRONLY ||
        mt_is_same_file("/proc/self/fd/0", "/dev/null"))
        return false;
    *input =
        (struct mt_exec_input){.type = status.st_mode, .start = lseek(STDIN_FILENO, 0, SEEK_CUR)};
    if (S_ISFIFO(input->type) && pipe2(input->own_pipe, O_CLOEXEC) != 0)
        mt_exhausted("open a descriptor", errno);
    return true;
}

/* Other processes may read stdin too, so it must not block even after poll. */
static ssize_t fetch(const struct mt_exec_input *input, void *data, size_t most, bool takes) {
    if (S_ISSOCK(input->type))
        return recv(STDIN_FILENO, data, most, MSG_DONTWAIT | (takes ? 0 : MSG_PEEK));
    if (!S_ISFIFO(input->type))
        return takes || input->start < 0 ? read(STDIN_FILENO, data, most)
                                         : pread(STDIN_FILENO, data, most, input->start);
    ssize_t size =
        takes ? splice(STDIN_FILENO, NULL, input->own_pipe[1], NULL, most, SPLICE_F_NONBLOCK)
              : tee(STDIN_FILENO, input->own_pipe[1], most, SPLICE_F_NONBLOCK);
    return size > 0 ? read(input->own_pipe[0], data, (size_t)size) : size;
}

bool mt_exec_input_expect(struct mt_exec_input *input, bool is_first, struct mt_error *error) {
    char dropped[FIRST_PIECE_BYTES];
    input->is_first = is_first;
    if (is_first && input->has_taken &&
        (input->start < 0 || lseek(STDIN_FILENO, input->start, SEEK_SET) < 0))
        return mt_fail(error, "the task has started again, and what it had read from stdin is "
                              "gone; give its input as a file");
    input->has_taken = !is_first;
    for (ssize_t size;
         !is_first && input->shown > 0 && (size = fetch(input, dropped, input->shown, true)) > 0;)
        input->shown -= (size_t)size;
    input->shown = 0;
    return true;
}

ssize_t mt_exec_input_read(struct mt_exec_input *input, mt_buf *out) {
    bool can_show = S_ISFIFO(input->type) || S_ISSOCK(input->type) || input->start >= 0,
         takes = !input->is_first || !can_show;
    MT_RESERVE(*out, out->count + MT_INPUT_PIECE_BYTES);
    ssize_t size =
        fetch(input, out->at + out->count, takes ? MT_INPUT_PIECE_BYTES : FIRST_PIECE_BYTES, takes);
    out->count += (size_t)MT_MAX(size, 0);
    input->shown = takes ? 0 : (size_t)MT_MAX(size, 0);
    input->has_taken |= takes;
    return size;
}
