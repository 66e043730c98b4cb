#include "os/channel.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READ_BYTES = 1 << 16 };

typedef MT_VEC(int) fd_queue;

union one_fd_message {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

struct mt_channel {
    struct mt_loop *loop;
    int fd;
    mt_frame_fn *handler;
    void *context;
    mt_buf in, out;
    fd_queue fds_in, fds_out;
    size_t open_frame;
    bool has_open_frame, is_congested;
};

static int shift_fd(fd_queue *queue) {
    if (queue->count == 0)
        return -1;
    int fd = queue->at[0];
    memmove(queue->at, queue->at + 1, --queue->count * sizeof fd);
    return fd;
}

static ssize_t read_some(struct mt_channel *channel) {
    MT_RESERVE(channel->in, channel->in.count + READ_BYTES);
    union one_fd_message control;
    struct iovec room = {channel->in.at + channel->in.count, READ_BYTES};
    struct msghdr message = {.msg_iov = &room,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t got = recvmsg(channel->fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got <= 0)
        return got;
    channel->in.count += (size_t)got;
    int fd = -1;
    if (message.msg_controllen > 0)
        memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    if (fd >= 0 || (message.msg_flags & MSG_CTRUNC))
        MT_PUSH(channel->fds_in, fd);
    return got;
}

static void receive(struct mt_channel *channel) {
    if (channel->fd < 0)
        return;
    ssize_t got = read_some(channel);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) {
        mt_loop_close(channel->loop, &channel->fd);
        channel->handler(channel->context, MT_CHANNEL_CLOSED, mt_reader_of(NULL, 0));
        return;
    }
    struct mt_reader stream = mt_reader_of(channel->in.at, channel->in.count), body;
    for (uint8_t type; mt_frame_next(&stream, &type, &body);)
        channel->handler(channel->context, type, body);
    mt_buf_drop_front(&channel->in, channel->in.count - stream.left);
}

static void on_ready(void *context, int fd) {
    struct mt_channel *channel = context;
    (void)fd;
    if (channel->is_congested)
        mt_channel_flush(channel);
    receive(channel);
}

struct mt_channel *mt_channel_create(struct mt_loop *loop, int fd, mt_frame_fn *handler,
                                     void *context) {
    struct mt_channel *channel = mt_alloc(1, sizeof *channel);
    *channel = (struct mt_channel){.loop = loop, .fd = fd, .handler = handler, .context = context};
    mt_loop_watch(loop, fd, on_ready, channel);
    return channel;
}

static void close_all(fd_queue *queue) {
    MT_EACH (fd, *queue)
        close(*fd);
    MT_RELEASE(*queue);
}

void mt_channel_destroy(struct mt_channel *channel) {
    if (!channel)
        return;
    mt_loop_close(channel->loop, &channel->fd);
    close_all(&channel->fds_in);
    close_all(&channel->fds_out);
    MT_RELEASE(channel->in);
    MT_RELEASE(channel->out);
    free(channel);
}

static void end_frame(struct mt_channel *channel) {
    if (channel->has_open_frame)
        mt_frame_end(&channel->out, channel->open_frame);
    channel->has_open_frame = false;
}

mt_buf *mt_channel_begin(struct mt_channel *channel, uint8_t type) {
    end_frame(channel);
    channel->open_frame = mt_frame_begin(&channel->out, type);
    channel->has_open_frame = true;
    return &channel->out;
}

void mt_channel_attach_fd(struct mt_channel *channel, int fd) {
    MT_PUSH(channel->fds_out, fd);
}

int mt_channel_take_fd(struct mt_channel *channel) {
    return shift_fd(&channel->fds_in);
}

/* A descriptor is sent with the next single byte, so it arrives before its frame is complete. */
static ssize_t write_some(struct mt_channel *channel, size_t from) {
    union one_fd_message control = {.header = {.cmsg_len = CMSG_LEN(sizeof(int)),
                                               .cmsg_level = SOL_SOCKET,
                                               .cmsg_type = SCM_RIGHTS}};
    struct iovec data = {channel->out.at + from, channel->out.count - from};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    if (channel->fds_out.count > 0) {
        memcpy(CMSG_DATA(&control.header), channel->fds_out.at, sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
        data.iov_len = 1;
    }
    ssize_t sent = sendmsg(channel->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent > 0 && message.msg_control)
        close(shift_fd(&channel->fds_out));
    return sent;
}

void mt_channel_flush(struct mt_channel *channel) {
    end_frame(channel);
    size_t done = 0;
    while (done < channel->out.count) {
        ssize_t sent = write_some(channel, done);
        if (sent < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        /* On any other error the peer is gone, which the reading side reports. */
        done = sent < 0 ? channel->out.count : done + (size_t)sent;
    }
    mt_buf_drop_front(&channel->out, done);
    if (channel->fd >= 0 && channel->is_congested != (channel->out.count > 0)) {
        channel->is_congested = !channel->is_congested;
        mt_loop_want_write(channel->loop, channel->fd, channel->is_congested);
    }
}
