/* Captures what a child writes into the agent's output file. */
#include "exec/child_parts.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { READ_BYTES = 1 << 16, MOST_FINAL_READS = 32, LONGEST_TAIL_BYTES = 1 << 20 };
enum { MOST_UNTAKEN_BYTES = 256 << 10 };

void mt_child_fail_output(struct mt_child *child, char *reason) {
    /* A task whose output is incomplete must never count as a success later. */
    child->result.left_background = false;
    if (child->stop_reason && child->result.outcome != MT_OUTCOME_SUCCEEDED) {
        free(reason);
        return;
    }
    free(child->stop_reason);
    child->stop_reason = reason;
    child->result.outcome = MT_OUTCOME_FAILED;
    child->result.cause = MT_CAUSE_OUTPUT;
    child->kill_at_us = mt_child_now_us(child);
}

static void store(struct mt_child *child, uint32_t stream, struct mt_reader data) {
    struct mt_output_file *file = &child->owner->output;
    struct mt_result *result = &child->result;
    if (result->output_bytes == 0)
        result->output_offset = file->size;
    if (mt_output_append(file, &(struct mt_output_chunk){result->ticket.task,
                                                         result->ticket.attempt, stream, data}))
        result->output_bytes = file->size - result->output_offset;
    else
        mt_child_fail_output(child, mt_format("its output could not be saved in %s: %s", file->path,
                                              strerror(errno)));
}

/* A process whose client does not keep up finds its pipes full, as it would if it ran there. */
static void count_untaken(struct mt_child *child, int64_t change) {
    bool had_room = child->untaken_bytes < MOST_UNTAKEN_BYTES;
    child->untaken_bytes += change;
    bool has_room = child->untaken_bytes < MOST_UNTAKEN_BYTES;
    for (int stream = 0; has_room != had_room && stream < MT_STREAM_COUNT; stream++)
        if (child->process.pipes[stream][0] >= 0)
            mt_loop_want(child->owner->loop, child->process.pipes[stream][0], has_room, false);
}

void mt_children_note_output_taken(struct mt_children *children, struct mt_output_note note) {
    MT_EACH (child, children->list)
        if (mt_ticket_equal((*child)->result.ticket, note.ticket) &&
            (*child)->result.process == note.process)
            count_untaken(*child, -(int64_t)note.bytes);
}

static void pass_on(struct mt_child *child, uint32_t stream, struct mt_reader data) {
    child->owner->on_output(
        child->owner->context,
        (struct mt_output_note){child->result.ticket, child->result.process, (uint32_t)data.left},
        stream, data);
    count_untaken(child, (int64_t)data.left);
}

static ssize_t capture(struct mt_child *child, int fd, uint32_t stream) {
    static uint8_t data[READ_BYTES];
    ssize_t size = read(fd, data, sizeof data);
    if (size > 0)
        store(child, stream, mt_reader_of(data, (size_t)size));
    if (size > 0 && stream < MT_STREAM_COUNT && child->process.passes_on[stream] &&
        fd == child->process.pipes[stream][0])
        pass_on(child, stream, mt_reader_of(data, (size_t)size));
    return size;
}

static uint32_t stream_of(const struct mt_child *child, const struct mt_forward *forward) {
    return MT_STREAM_FORWARD + (uint32_t)(forward - child->process.forwards.at);
}

void mt_child_read_output(struct mt_child *child, int fd) {
    uint32_t stream = fd == child->process.pipes[MT_STDOUT][0] ? MT_STDOUT : MT_STDERR;
    MT_EACH (forward, child->process.forwards)
        if (forward->pipe[0] == fd)
            stream = stream_of(child, forward);
    capture(child, fd, stream);
}

static void on_output(void *child, int fd) {
    mt_child_read_output(child, fd);
}

void mt_child_drain_output(struct mt_child *child) {
    for (uint32_t stream = 0; stream < MT_STREAM_COUNT; stream++)
        for (int reads = 0; reads < MOST_FINAL_READS; reads++)
            if (capture(child, child->process.pipes[stream][0], stream) <= 0)
                break;
}

/* Tells `mtsched output` where to find a stream that is not captured. */
static void store_path(struct mt_child *child, uint32_t stream) {
    mt_buf note = {0};
    mt_put_uint(&note, (uint64_t)child->process.files[stream].size_before);
    mt_put_text(&note, child->process.files[stream].path);
    store(child, MT_STREAM_PATH + stream, mt_reader_of(note.at, note.count));
    MT_RELEASE(note);
}

void mt_child_watch_output(struct mt_child *child) {
    for (uint32_t stream = 0; stream < MT_STREAM_COUNT; stream++) {
        if (child->process.pipes[stream][0] >= 0)
            mt_loop_watch(child->owner->loop, child->process.pipes[stream][0], on_output, child);
        if (child->process.files[stream].path)
            store_path(child, stream);
    }
    MT_EACH (forward, child->process.forwards)
        if (forward->pipe[0] >= 0)
            mt_loop_watch(child->owner->loop, forward->pipe[0], on_output, child);
}

static bool close_pipe(struct mt_child *child, int ends[2], uint32_t stream) {
    if (ends[0] < 0)
        return false;
    mt_close(&ends[1]);
    ssize_t size = 1;
    for (int reads = 0; size > 0 && reads < MOST_FINAL_READS; reads++)
        size = capture(child, ends[0], stream);
    mt_loop_close(child->owner->loop, &ends[0]);
    return size != 0;
}

bool mt_child_close_pipes(struct mt_child *child) {
    bool is_held = false;
    for (uint32_t stream = 0; stream < MT_STREAM_COUNT; stream++)
        is_held |= close_pipe(child, child->process.pipes[stream], stream);
    MT_EACH (forward, child->process.forwards)
        is_held |= close_pipe(child, forward->pipe, stream_of(child, forward));
    return is_held;
}

void mt_child_capture_forwarded_files(struct mt_child *child) {
    MT_EACH (forward, child->process.forwards) {
        struct mt_error error;
        int fd = -1;
        if (forward->kind == MT_FORWARD_FILE && !mt_forward_open_source(forward, &fd, &error)) {
            mt_child_fail_output(child, mt_strdup(error.text));
            mt_close(&fd);
        }
        ssize_t size = fd >= 0;
        while (size > 0)
            size = capture(child, fd, stream_of(child, forward));
        if (size < 0)
            mt_child_fail_output(
                child, mt_format("cannot forward \"%s\": %s", forward->source, strerror(errno)));
        mt_close(&fd);
    }
}

static void capture_tail(struct mt_child *child, uint32_t stream) {
    const struct mt_task_file *file = &child->process.files[stream];
    int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    off_t end = lseek(fd, 0, SEEK_END), at = MT_MAX(end - LONGEST_TAIL_BYTES, file->size_before);
    if (at > file->size_before) {
        char *gap = mt_format("[mtsched kept only what follows the first %" PRId64 " bytes]\n",
                              (int64_t)(at - file->size_before));
        store(child, stream, mt_reader_of(gap, strlen(gap)));
        free(gap);
    }
    lseek(fd, at, SEEK_SET);
    for (ssize_t size; at < end && (size = capture(child, fd, stream)) > 0;)
        at += size;
    mt_close(&fd);
}

void mt_child_capture_file_tails(struct mt_child *child) {
    for (uint32_t stream = 0; stream < MT_STREAM_COUNT; stream++)
        if (child->process.files[stream].path)
            capture_tail(child, stream);
}
