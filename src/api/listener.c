#include "api/listener.h"

#include "api/address.h"
#include "base/map.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

enum { READ_BYTES = 1 << 16, ACCEPTS_PER_TURN = 16 };

struct connection {
    struct mt_listener *listener;
    int fd;
    uint32_t link;
    size_t untaken; /* of the bytes that it has passed on */
    mt_buf out;
    bool reads, writes; /* what the loop watches for */
};

struct mt_listener {
    struct mt_loop *loop;
    int fd, spare_fd;
    mt_link_fn *handler;
    void *context;
    MT_VEC(struct connection *) connections;
    struct mt_map place_of_link;
    size_t most_connections;
    uint32_t last_link;
    uint8_t data[READ_BYTES];
};

static void tell(const struct connection *connection, enum mt_link_news news, size_t size) {
    struct mt_listener *listener = connection->listener;
    listener->handler(listener->context,
                      (struct mt_link_event){news, connection->link, size, listener->data});
}

static void drop(struct connection *connection) {
    struct mt_listener *listener = connection->listener;
    uint32_t place = mt_map_get(&listener->place_of_link, connection->link);
    listener->connections.at[place] = listener->connections.at[--listener->connections.count];
    mt_map_put(&listener->place_of_link, listener->connections.at[place]->link, place);
    mt_map_remove(&listener->place_of_link, connection->link);
    mt_loop_close(listener->loop, &connection->fd);
    MT_RELEASE(connection->out);
    free(connection);
}

static void watch(struct connection *connection) {
    bool reads = connection->untaken<MT_LINK_WINDOW_BYTES, writes = connection->out.count> 0;
    if (reads != connection->reads || writes != connection->writes)
        mt_loop_want(connection->listener->loop, connection->fd, reads, writes);
    connection->reads = reads;
    connection->writes = writes;
}

static void write_some(struct connection *connection) {
    mt_buf *out = &connection->out;
    ssize_t sent = out->count > 0 ? send(connection->fd, out->at, out->count, MSG_NOSIGNAL) : 0;
    if (sent == 0 || (sent < 0 && (errno == EAGAIN || errno == EINTR)))
        return;
    /* On any other error the client is gone, which the reading side reports. */
    size_t size = sent < 0 ? out->count : (size_t)sent;
    mt_buf_drop_front(out, size);
    tell(connection, MT_LINK_TAKEN, size);
}

/* Returns whether the client is still there. */
static bool read_some(struct connection *connection) {
    if (!connection->reads) {
        struct pollfd state = {.fd = connection->fd};
        return poll(&state, 1, 0) <= 0;
    }
    ssize_t size = read(connection->fd, connection->listener->data, READ_BYTES);
    if (size > 0) {
        connection->untaken += (size_t)size;
        tell(connection, MT_LINK_DATA, (size_t)size);
    }
    return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

static void on_ready(void *context, int fd) {
    struct connection *connection = context;
    (void)fd;
    write_some(connection);
    if (read_some(connection)) {
        watch(connection);
        return;
    }
    tell(connection, MT_LINK_CLOSED, 0);
    drop(connection);
}

/* Without a descriptor to accept it with, a connection would keep the loop awake. */
static void turn_one_away(struct mt_listener *listener) {
    mt_close(&listener->spare_fd);
    int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
    mt_close(&fd);
    listener->spare_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static void on_knock(void *context, int listening) {
    struct mt_listener *listener = context;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && (errno == EMFILE || errno == ENFILE))
            turn_one_away(listener);
        if (fd < 0)
            return;
        uid_t user = mt_socket_peer(fd);
        if ((user != geteuid() && user != 0) ||
            listener->connections.count >= listener->most_connections) {
            close(fd);
            continue;
        }
        struct connection *connection = mt_alloc(1, sizeof *connection);
        *connection = (struct connection){
            .listener = listener, .fd = fd, .link = ++listener->last_link, .reads = true};
        mt_map_put(&listener->place_of_link, connection->link,
                   (uint32_t)listener->connections.count);
        MT_PUSH(listener->connections, connection);
        mt_loop_watch(listener->loop, fd, on_ready, connection);
    }
}

struct mt_listener *mt_listener_create(struct mt_loop *loop, const char *name, mt_link_fn *handler,
                                       void *context) {
    struct sockaddr_un address;
    socklen_t size = mt_socket_address(name, &address);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) != 0 || listen(fd, SOMAXCONN) != 0) {
        mt_close(&fd);
        return NULL;
    }
    /* The run needs descriptors of its own. A client that is turned away can use files. */
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    struct mt_listener *listener = mt_alloc(1, sizeof *listener);
    listener->loop = loop;
    listener->fd = fd;
    listener->spare_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    listener->handler = handler;
    listener->context = context;
    listener->most_connections = files.rlim_cur / 2;
    mt_loop_watch(loop, fd, on_knock, listener);
    return listener;
}

void mt_listener_destroy(struct mt_listener *listener) {
    if (!listener)
        return;
    mt_loop_close(listener->loop, &listener->fd);
    mt_close(&listener->spare_fd);
    while (listener->connections.count > 0)
        drop(MT_LAST(listener->connections));
    MT_RELEASE(listener->connections);
    mt_map_release(&listener->place_of_link);
    free(listener);
}

void mt_listener_take(struct mt_listener *listener, struct mt_link_event event) {
    uint32_t place = mt_map_get(&listener->place_of_link, event.link);
    if (place == MT_NONE)
        return;
    struct connection *connection = listener->connections.at[place];
    if (event.news == MT_LINK_CLOSED) {
        drop(connection);
        return;
    }
    if (event.news == MT_LINK_TAKEN) {
        connection->untaken -= event.size;
    } else {
        mt_buf_add(&connection->out, event.data, event.size);
        write_some(connection);
    }
    watch(connection);
}
