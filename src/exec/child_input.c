/* Feeds a child what `mtsched exec` has on its stdin. It asks for one piece at a time, so nothing
 * piles up on the way.
 *
 * The first piece is only a copy, and the second is asked for once the task has read all of that.
 * So a task that reads nothing leaves the caller's input alone: see cli/exec_input.c. */
#include "exec/child_parts.h"
#include "os/files.h"

#include <fcntl.h>
#include <unistd.h>

static void ask(struct mt_child *child, uint8_t is_first) {
    mt_loop_want(child->owner->loop, child->process.input[1], false, false);
    child->owner->on_output(child->owner->context,
                            (struct mt_output_note){child->result.ticket, child->result.process, 0},
                            MT_WANTS_INPUT, mt_reader_of(&is_first, 1));
    child->is_asking = true;
}

/* The keeper holds the reading end too, so a write never meets a closed pipe. */
static void on_room(void *context, int fd) {
    struct mt_child *child = context;
    if (child->input.count > 0) {
        ssize_t size = write(fd, child->input.at, child->input.count);
        mt_buf_drop_front(&child->input, (size_t)MT_MAX(size, 0));
    } else if (!child->is_asking) {
        fcntl(fd, F_SETPIPE_SZ, 2 * MT_INPUT_PIECE_BYTES);
        ask(child, false);
    }
}

void mt_child_watch_input(struct mt_child *child) {
    int fd = child->process.input[1];
    if (fd < 0)
        return;
    /* A pipe of one page has room only when it is empty. */
    fcntl(fd, F_SETPIPE_SZ, 1);
    mt_loop_watch(child->owner->loop, fd, on_room, child);
    ask(child, true);
}

void mt_child_close_input(struct mt_child *child) {
    mt_loop_close(child->owner->loop, &child->process.input[1]);
    MT_RELEASE(child->input);
    child->is_asking = false;
}

void mt_children_take_input(struct mt_children *children, struct mt_reader body) {
    struct mt_output_note note = mt_get_output_note(&body);
    MT_EACH (entry, children->list) {
        struct mt_child *child = *entry;
        if (!child->is_asking || !mt_ticket_equal(child->result.ticket, note.ticket))
            continue;
        child->is_asking = false;
        if (body.left == 0) {
            mt_child_close_input(child);
            continue;
        }
        mt_buf_add(&child->input, body.at, body.left);
        mt_loop_want(children->loop, child->process.input[1], false, true);
    }
}
