#include "os/printer.h"

#include "base/text.h"
#include "base/units.h"
#include "os/worker.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

static struct {
    int caught_up;        /* wakes whoever waits for the thread */
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    mt_buf queue; /* frames whose type is the descriptor */
    size_t pending_bytes;
    int failure;
} printer = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

/* Returns an errno, or 0. Another process may have made the shared descriptor non-blocking. */
static int write_patiently(int fd, struct mt_reader data) {
    while (data.left > 0) {
        ssize_t written = write(fd, data.at, data.left);
        if (written >= 0)
            data = mt_reader_of(data.at + written, data.left - (size_t)written);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

static void print_batch(const mt_buf *batch) {
    struct mt_reader rest = mt_reader_of(batch->at, batch->count), text;
    for (uint8_t fd; mt_frame_next(&rest, &fd, &text);) {
        int failure = write_patiently(fd, text);
        pthread_mutex_lock(&printer.lock);
        if (!printer.failure && fd == STDOUT_FILENO)
            printer.failure = failure;
        printer.pending_bytes -= text.left;
        pthread_mutex_unlock(&printer.lock);
    }
}

static void *print_for_ever(void *unused) {
    for (;;) {
        pthread_mutex_lock(&printer.lock);
        while (printer.queue.count == 0)
            pthread_cond_wait(&printer.changed, &printer.lock);
        mt_buf batch = printer.queue;
        printer.queue = (mt_buf){0};
        pthread_mutex_unlock(&printer.lock);
        print_batch(&batch);
        MT_RELEASE(batch);
        mt_wakeup_send(printer.caught_up);
    }
    return unused;
}

void mt_printer_write(int fd, const void *data, size_t size) {
    pthread_mutex_lock(&printer.lock);
    size_t begun_at = mt_frame_begin(&printer.queue, (uint8_t)fd);
    mt_buf_add(&printer.queue, data, size);
    mt_frame_end(&printer.queue, begun_at);
    printer.pending_bytes += size;
    pthread_cond_signal(&printer.changed);
    pthread_mutex_unlock(&printer.lock);
}

void mt_printer_start(void) {
    printer.caught_up = mt_wakeup_open();
    pthread_detach(mt_thread_start(print_for_ever, NULL, MT_SMALL_STACK_BYTES));
    mt_print_divert(mt_printer_write);
}

size_t mt_printer_pending_bytes(void) {
    pthread_mutex_lock(&printer.lock);
    size_t bytes = printer.pending_bytes;
    pthread_mutex_unlock(&printer.lock);
    return bytes;
}

bool mt_printer_await(int64_t until_us, int interruption) {
    enum { LONGEST_POLL_MS = 60000 };
    while (mt_printer_pending_bytes() > 0) {
        struct pollfd events[] = {{.fd = printer.caught_up, .events = POLLIN},
                                  {.fd = interruption, .events = POLLIN}};
        int64_t left_ms = (until_us - mt_now_us()) / MT_MILLISECOND_US;
        if (left_ms <= 0)
            return false;
        poll(events, MT_COUNT_OF(events), (int)MT_MIN(left_ms, LONGEST_POLL_MS));
        if (events[1].revents)
            return false;
        mt_wakeup_clear(printer.caught_up);
    }
    return true;
}

int mt_printer_failure(void) {
    pthread_mutex_lock(&printer.lock);
    int failure = printer.failure;
    pthread_mutex_unlock(&printer.lock);
    return failure;
}
