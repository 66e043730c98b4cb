#include "cli/map_output.h"

#include "base/text.h"
#include "base/units.h"
#include "os/files.h"
#include "os/worker.h"
#include "report/task_text.h"
#include "rundir/output.h"
#include "rundir/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { SHORTEST_REST_MS = 10, LONGEST_REST_MS = 250, PIECE_BYTES = 1 << 18 };

/* Where a task's last END record is. A task that ended without one has a size of 0. */
struct ending {
    uint64_t offset;
    uint32_t size;
    bool has_ended;
};

struct mt_map_output {
    char *run_dir;
    struct mt_map_streams streams;
    struct mt_worker *worker;
    int hurry; /* wakes the thread */
    atomic_bool is_journal_complete;

    /* The rest belongs to the thread. */
    int journal;
    mt_buf unread;
    uint64_t unread_offset;
    struct ending *endings;
    uint32_t next_task;
    mt_buf record, pending;
    int pending_fd;
    struct mt_output_reader reader;
    struct mt_history *history; /* for items and earlier attempts; opened when first needed */
    struct mt_task_text text;
    struct mt_map_tally tally;
};

static void flush(struct mt_map_output *output) {
    struct mt_reader rest = mt_reader_of(output->pending.at, output->pending.count);
    output->pending.count = 0;
    while (rest.left > 0 && output->tally.write_failure == 0) {
        ssize_t written = write(output->pending_fd, rest.at, rest.left);
        if (written >= 0)
            rest = mt_reader_of(rest.at + written, rest.left - (size_t)written);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = output->pending_fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR && output->pending_fd == STDERR_FILENO)
            return;
        else if (errno != EINTR)
            output->tally.write_failure = errno;
    }
}

static void add(struct mt_map_output *output, int fd, struct mt_reader data) {
    if (fd != output->pending_fd || output->pending.count >= PIECE_BYTES)
        flush(output);
    output->pending_fd = fd;
    mt_buf_add(&output->pending, data.at, data.left);
}

static void add_output(void *context, struct mt_reader data) {
    struct mt_map_output *output = context;
    add(output, output->streams.output, data);
}

static void add_errors(void *output, struct mt_reader data) {
    add(output, STDERR_FILENO, data);
}

static void open_history(struct mt_map_output *output) {
    struct mt_error unused;
    mt_task_text_release(&output->text);
    output->text = (struct mt_task_text){0};
    mt_history_destroy(output->history);
    output->history = mt_history_open(output->run_dir, false, &unused);
}

static void complain(struct mt_map_output *output, uint32_t task, const char *what,
                     const char *cause) {
    if (!output->history)
        open_history(output);
    if (output->history)
        mt_task_text_read(&output->text, output->history, task);
    char *text = mt_format("mtsched: %s %s%s%s",
                           output->history ? mt_task_text_label(&output->text) : "a task", what,
                           cause ? ": " : "", cause ? cause : "");
    mt_buf line = {0};
    mt_text_add_printable(&line, text);
    MT_PUSH(line, '\n');
    add_errors(output, mt_reader_of(line.at, line.count));
    MT_RELEASE(line);
    free(text);
}

static bool print_attempt(struct mt_map_output *output, const struct mt_attempt_record *attempt,
                          struct mt_error *error) {
    return (output->streams.skips_stdout ||
            mt_output_read(&output->reader, attempt, MT_STDOUT, add_output, output, error)) &&
           (output->streams.skips_stderr ||
            mt_output_read(&output->reader, attempt, MT_STDERR, add_errors, output, error));
}

/* A task that checkpoints goes on with the output of its earlier attempts. */
static bool print_earlier_parts(struct mt_map_output *output, const struct mt_attempt_record *last,
                                struct mt_error *error) {
    struct mt_attempt_record known;
    if (!output->history || !mt_history_last_attempt(output->history, last->task, &known) ||
        known.attempt < last->attempt)
        open_history(output);
    const struct mt_history *history = output->history;
    if (!history)
        return mt_fail(error, "the journal cannot be read");
    for (size_t end, at = mt_history_earlier_of(history, last->task, &end); at < end; at++) {
        struct mt_attempt_record part =
            mt_history_attempt_at(history, history->earlier.at[at].offset);
        if (part.attempt >= last->first_part && !print_attempt(output, &part, error))
            return false;
    }
    return true;
}

static void print_task(struct mt_map_output *output, uint32_t task) {
    struct ending ending = output->endings[task];
    struct mt_error error;
    enum mt_record_type type;
    struct mt_reader body;
    if (ending.size == 0) {
        output->tally.unfinished++;
        return;
    }
    MT_RESERVE(output->record, ending.size);
    bool is_whole =
        (pread(output->journal, output->record.at, ending.size, (off_t)ending.offset) ==
             (ssize_t)ending.size &&
         mt_record_parse(mt_reader_of(output->record.at, ending.size), &type, &body) > 0) ||
        mt_fail(&error, "the journal cannot be read");
    if (is_whole) {
        struct mt_attempt_record last = mt_get_attempt(&body, type);
        is_whole = (last.first_part == 0 || print_earlier_parts(output, &last, &error)) &&
                   print_attempt(output, &last, &error);
        if (last.state != MT_SUCCEEDED)
            complain(output, task, last.state == MT_FAILED ? "failed" : "was cancelled",
                     last.state == MT_FAILED ? last.reason : NULL);
        output->tally.failed += last.state == MT_FAILED;
        output->tally.unfinished += last.state != MT_FAILED && last.state != MT_SUCCEEDED;
    }
    if (!is_whole) {
        output->tally.unreadable++;
        complain(output, task, "has lost output", error.text);
    }
}

static void note_record(struct mt_map_output *output, enum mt_record_type type,
                        struct mt_reader body, struct ending place) {
    if (type == MT_RECORD_DEF && !output->endings) {
        output->tally.tasks = mt_get_def(&body).task_count;
        output->endings = mt_alloc((size_t)output->tally.tasks + 1, sizeof *output->endings);
    } else if (type == MT_RECORD_END) {
        struct mt_attempt_record attempt = mt_get_attempt(&body, type);
        if (attempt.task < output->tally.tasks && attempt.state != MT_WAITING)
            output->endings[attempt.task] = place;
    } else if (type == MT_RECORD_MARK) {
        struct mt_mark_record mark = mt_get_mark(&body);
        uint32_t end = MT_MIN(mark.first_task + mark.count, output->tally.tasks);
        for (uint32_t task = mark.first_task; mark.state != MT_WAITING && task < end; task++)
            output->endings[task].has_ended = true;
    }
}

/* Returns whether the journal had grown. */
static bool read_journal(struct mt_map_output *output) {
    mt_buf *unread = &output->unread;
    MT_RESERVE(*unread, unread->count + PIECE_BYTES);
    ssize_t got = read(output->journal, unread->at + unread->count, PIECE_BYTES);
    if (got <= 0)
        return false;
    unread->count += (size_t)got;
    const uint8_t *line_end = memchr(unread->at, '\n', unread->count);
    size_t used = output->unread_offset == 0 && line_end ? (size_t)(line_end + 1 - unread->at) : 0;
    enum mt_record_type type;
    struct mt_reader body;
    for (size_t size; (size = mt_record_parse(mt_reader_of(unread->at + used, unread->count - used),
                                              &type, &body)) > 0;
         used += size)
        note_record(output, type, body,
                    (struct ending){output->unread_offset + used, (uint32_t)size, true});
    mt_buf_drop_front(unread, used);
    output->unread_offset += used;
    return true;
}

/* The files are opened anew each time, since only then does NFS show what they have gained. */
static void print_due(struct mt_map_output *output, bool passes_gaps) {
    while (output->next_task < output->tally.tasks && output->tally.write_failure == 0 &&
           (passes_gaps || output->endings[output->next_task].has_ended))
        print_task(output, output->next_task++);
    flush(output);
    mt_output_reader_close(&output->reader);
}

static void follow(void *context) {
    struct mt_map_output *output = context;
    char *path = mt_run_dir_journal(output->run_dir);
    output->journal = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    bool is_last = false;
    for (int64_t news_us = mt_now_us(); !is_last && output->tally.write_failure == 0;) {
        is_last = atomic_load(&output->is_journal_complete);
        while (output->tally.write_failure == 0 && read_journal(output)) {
            print_due(output, false);
            news_us = mt_now_us();
        }
        int64_t rest_ms = (mt_now_us() - news_us) / 16 / MT_MILLISECOND_US;
        if (!is_last)
            poll(&(struct pollfd){.fd = output->hurry, .events = POLLIN}, 1,
                 (int)MT_MIN(MT_MAX(rest_ms, SHORTEST_REST_MS), LONGEST_REST_MS));
    }
    print_due(output, true);
    if (!output->endings) {
        output->tally.unreadable++;
        mt_say("cannot read the journal in %s", output->run_dir);
    }
    if (output->tally.write_failure == 0 || atomic_load(&output->is_journal_complete))
        return;
    /* Whoever closed the pipe has all that they want, and needs no word about the stop. */
    int nowhere =
        output->tally.write_failure == EPIPE ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;
    if (nowhere >= 0)
        dup2(nowhere, STDERR_FILENO);
    mt_close(&nowhere);
    kill(getpid(), SIGTERM);
}

static void on_followed(void *context) {
    (void)context;
}

struct mt_map_output *mt_map_output_start(struct mt_loop *loop, const char *run_dir,
                                          struct mt_map_streams streams) {
    struct mt_map_output *output = mt_alloc(1, sizeof *output);
    output->reader.run_dir = output->run_dir = mt_strdup(run_dir);
    output->streams = streams;
    output->hurry = mt_wakeup_open();
    output->worker = mt_worker_create(loop);
    mt_worker_submit(output->worker, follow, on_followed, output);
    return output;
}

bool mt_map_output_finish(struct mt_map_output *output) {
    if (!atomic_exchange(&output->is_journal_complete, true))
        mt_wakeup_send(output->hurry);
    return mt_worker_is_idle(output->worker);
}

bool mt_map_output_close(struct mt_map_output *output, struct mt_map_tally *tally) {
    if (!mt_worker_is_idle(output->worker))
        return false;
    *tally = output->tally;
    mt_worker_destroy(output->worker);
    mt_task_text_release(&output->text);
    mt_history_destroy(output->history);
    mt_close(&output->journal);
    mt_close(&output->hurry);
    MT_RELEASE(output->unread);
    MT_RELEASE(output->record);
    MT_RELEASE(output->pending);
    free(output->endings);
    free(output->run_dir);
    free(output);
    return true;
}
