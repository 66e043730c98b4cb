#include "api/connection.h"

#include "api/address.h"
#include "api/bridge.h"
#include "base/text.h"
#include "base/units.h"
#include "os/files.h"
#include "os/loop.h"
#include "os/signals.h"
#include "os/worker.h"
#include "rundir/run_dir.h"
#include "site/batch.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAP_US (20 * MT_MILLISECOND_US)
#define SLOW_US (10 * MT_SECOND_US)

enum { READ_BYTES = 1 << 16 };

static volatile sig_atomic_t latest_signal;
static int signalled = -1; /* an eventfd */

static void on_signal(int number) {
    int cause = errno;
    latest_signal = number;
    mt_wakeup_send(signalled);
    errno = cause;
}

static void catch_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    if (signalled >= 0)
        return;
    signalled = mt_wakeup_open();
    for (size_t i = 0; i < MT_COUNT_OF(numbers); i++)
        if (!mt_signal_was_ignored(numbers[i]))
            sigaction(numbers[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
}

int mt_connection_signal(void) {
    return latest_signal;
}

const char *mt_own_task_in(const char *run_dir) {
    const char *own_run = getenv("MTSCHED_RUN");
    return own_run && mt_is_same_file(own_run, run_dir) ? getenv("MTSCHED_TASK_ID") : NULL;
}

/* `fd` may be -1. */
static enum mt_contact await(int fd, short events, bool awaits_stdin, int64_t until_us) {
    for (;;) {
        int64_t left_us = MT_MIN(until_us - mt_now_us(), 3600 * MT_SECOND_US);
        if (left_us <= 0)
            return MT_CONTACT_TIMED_OUT;
        struct pollfd fds[] = {
            {signalled, POLLIN, 0}, {fd, events, 0}, {awaits_stdin ? STDIN_FILENO : -1, POLLIN, 0}};
        poll(fds, MT_COUNT_OF(fds), (int)(left_us / MT_MILLISECOND_US) + 1);
        if (fds[0].revents) {
            mt_wakeup_clear(signalled);
            return MT_CONTACT_SIGNALLED;
        }
        if (fds[2].revents)
            return MT_CONTACT_INPUT;
        if (fds[1].revents)
            return MT_CONTACT_MADE;
    }
}

enum mt_contact mt_connection_send(struct mt_connection *connection, const mt_buf *frames) {
    for (size_t done = 0; done < frames->count;) {
        ssize_t size = send(connection->fd, frames->at + done, frames->count - done,
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        /* Reading finds that the other end has gone, after the refusal that may say why. */
        if (size < 0 && errno != EAGAIN && errno != EINTR)
            break;
        enum mt_contact contact =
            size < 0 ? await(connection->fd, POLLOUT, false, connection->deadline_us)
                     : MT_CONTACT_MADE;
        if (contact != MT_CONTACT_MADE)
            return contact;
        done += (size_t)MT_MAX(size, 0);
    }
    return MT_CONTACT_MADE;
}

static enum mt_contact next_by(struct mt_connection *connection, struct mt_frame *frame,
                               int64_t until_us) {
    mt_buf *in = &connection->in;
    for (;;) {
        MT_RESERVE(*in, in->count + READ_BYTES);
        struct mt_reader stream =
            mt_reader_of(in->at + connection->consumed, in->count - connection->consumed);
        enum mt_framing framing = mt_api_next(&stream, frame);
        connection->consumed = in->count - stream.left;
        if (framing != MT_FRAME_INCOMPLETE)
            return framing == MT_FRAME_WHOLE ? MT_CONTACT_MADE : MT_CONTACT_LOST;
        mt_buf_drop_front(in, connection->consumed);
        connection->consumed = 0;
        enum mt_contact contact = await(connection->fd, POLLIN, connection->awaits_stdin, until_us);
        if (contact != MT_CONTACT_MADE)
            return contact;
        ssize_t size = recv(connection->fd, in->at + in->count, READ_BYTES, MSG_DONTWAIT);
        if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
            return MT_CONTACT_LOST;
        in->count += (size_t)MT_MAX(size, 0);
    }
}

enum mt_contact mt_connection_next(struct mt_connection *connection, struct mt_frame *frame) {
    return next_by(connection, frame, connection->deadline_us);
}

void mt_connection_close(struct mt_connection *connection) {
    if (connection->is_open)
        close(connection->fd);
    if (connection->has_bridge)
        pthread_join(connection->bridge, NULL);
    connection->is_open = connection->has_bridge = connection->awaits_stdin = false;
    connection->consumed = 0;
    MT_RELEASE(connection->in);
}

static bool find_owner(const char *run_dir, uid_t *owner, struct mt_error *error) {
    struct stat status;
    char *lock = mt_run_dir_lock_file(run_dir);
    if (access(lock, F_OK) != 0)
        mt_refresh_path(lock);
    bool exists = stat(lock, &status) == 0, is_closed = !exists && errno == EACCES;
    free(lock);
    if (!exists && !is_closed)
        return mt_fail(error, "%s is not a run directory%s", run_dir,
                       access(run_dir, F_OK) == 0 ? "" : ": it does not exist");
    if (is_closed || (status.st_uid != geteuid() && geteuid() != 0))
        return mt_fail(error, "the run in %s is another user's", run_dir);
    *owner = status.st_uid;
    return true;
}

/* Any user may listen on a name that is free on this host, so the listener must be the owner. */
static bool dial(struct mt_connection *connection, uid_t owner) {
    const char *way = getenv("MTSCHED_CONNECT");
    struct mt_socket_name name = mt_address_read(connection->run_dir);
    if (!name.text[0] || (way && strcmp(way, "files") == 0))
        return false;
    struct sockaddr_un address;
    socklen_t size = mt_socket_address(name.text, &address);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, size) != 0 ||
        mt_socket_peer(fd) != owner)
        mt_close(&fd);
    connection->fd = fd;
    return connection->is_open = fd >= 0;
}

static void *run_bridge(void *context) {
    const struct mt_connection *connection = context;
    mt_bridge_serve(connection->run_dir, connection->bridge_fd);
    return NULL;
}

/* It has a thread, so that the run hears from a client that is waiting to write its output. */
static void start_bridge(struct mt_connection *connection) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        mt_exhausted("open a descriptor", errno);
    connection->fd = ends[0];
    connection->bridge_fd = ends[1];
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    connection->bridge = mt_thread_start(run_bridge, connection, MT_SMALL_STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    connection->is_open = connection->has_bridge = true;
}

static enum mt_contact greet(struct mt_connection *connection, struct mt_error *error) {
    const char *task = mt_own_task_in(connection->run_dir);
    mt_buf hello = {0};
    size_t begun_at = mt_api_begin(&hello, MT_REQUEST_HELLO, 0);
    mt_put_fixed(&hello, MT_API_VERSION, 2);
    mt_put_fixed(&hello, task ? (uint32_t)mt_env_number("MTSCHED_ATTEMPT") : 0, 4);
    mt_api_put_text(&hello, task);
    mt_frame_end(&hello, begun_at);
    connection->has_seen_run = true;
    enum mt_contact contact = mt_connection_send(connection, &hello);
    MT_RELEASE(hello);
    struct mt_frame frame;
    if (contact == MT_CONTACT_MADE)
        contact =
            next_by(connection, &frame, MT_MIN(connection->deadline_us, mt_now_us() + SLOW_US));
    if (contact == MT_CONTACT_TIMED_OUT && mt_now_us() < connection->deadline_us) {
        mt_say("still waiting for the run's answer; it may be starting, or its disk slow");
        contact = mt_connection_next(connection, &frame);
    }
    if (contact != MT_CONTACT_MADE || frame.kind == MT_REPLY_WELCOME)
        return contact;
    uint64_t cause = mt_get_fixed(&frame.body, 1);
    mt_error_set(error, "%s; nothing was done",
                 cause == MT_REFUSED_FILE ? mt_api_get_text(&frame.body)
                                          : "the run is of another version of mtsched");
    return MT_CONTACT_FAILED;
}

static enum mt_contact try_to_open(struct mt_connection *connection, struct mt_error *error) {
    const char *run_dir = connection->run_dir;
    uid_t owner;
    if (!find_owner(run_dir, &owner, error))
        return MT_CONTACT_FAILED;
    enum mt_contact contact = dial(connection, owner) ? greet(connection, error) : MT_CONTACT_LOST;
    if (contact != MT_CONTACT_LOST)
        return contact;
    mt_connection_close(connection);
    if (!mt_run_dir_is_live(run_dir))
        return mt_run_dir_is_launched(run_dir) ? MT_CONTACT_LOST : MT_CONTACT_NOT_LIVE;
    connection->has_seen_run = true;
    if (mt_run_dir_is_starting(run_dir))
        return MT_CONTACT_LOST;
    /* The run may have got through its start only just now. */
    contact = dial(connection, owner) ? greet(connection, error) : MT_CONTACT_LOST;
    if (contact != MT_CONTACT_LOST)
        return contact;
    mt_connection_close(connection);
    start_bridge(connection);
    return greet(connection, error);
}

enum mt_contact mt_connection_open(struct mt_connection *connection, struct mt_error *error) {
    catch_signals();
    for (;;) {
        enum mt_contact contact = try_to_open(connection, error);
        if (contact != MT_CONTACT_LOST)
            return contact;
        mt_connection_close(connection);
        if (await(-1, 0, false, mt_now_us() + NAP_US) == MT_CONTACT_SIGNALLED)
            return MT_CONTACT_SIGNALLED;
        if (mt_now_us() > connection->deadline_us)
            return MT_CONTACT_TIMED_OUT;
    }
}
