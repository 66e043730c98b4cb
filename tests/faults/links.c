/* Stands in for comm/door.c, comm/search.c and os/channel.c. The run's lock is a real file, which
 * its holder really renews. Who holds it, and who is alive, is known here. */
#include "comm/door.h"
#include "comm/search.h"
#include "simulation.h"

#include <unistd.h>

enum { FIRST_SOCKET = 1000 }; /* no real descriptor is that high */

/* One end of a connection. The two ends are neighbours in `ends`. */
struct mt_channel {
    struct mt_loop *owner;
    struct mt_channel *other;
    mt_frame_fn *handler; /* NULL until its owner has taken it up */
    void *context;
    mt_buf out, in;
    size_t open_frame;
    bool has_open_frame, is_closed, has_heard_close;
};

struct mt_door {
    mt_entered_fn *on_entered;
    void *context;
    mt_ids sockets;
    bool is_open;
};

static struct links {
    MT_VEC(struct mt_channel *) ends;
    struct mt_loop *leader;
    struct mt_door *door; /* the leader's */
    uint64_t holder, tokens;
    bool has_begun;
} links;

void links_reset(struct mt_loop *first) {
    links = (struct links){.leader = first, .holder = 1, .has_begun = !first->job->options.joins};
}

struct mt_loop *links_leader(void) {
    return links.leader;
}

static int connect_to(struct mt_loop *other) {
    struct mt_channel *pair = mt_alloc(2, sizeof *pair);
    pair[0] = (struct mt_channel){.owner = current, .other = &pair[1]};
    pair[1] = (struct mt_channel){.owner = other, .other = &pair[0]};
    MT_PUSH(links.ends, &pair[0]);
    MT_PUSH(links.ends, &pair[1]);
    return FIRST_SOCKET + (int)links.ends.count - 2;
}

struct mt_channel *mt_channel_create(struct mt_loop *loop, int fd, mt_frame_fn *handler,
                                     void *context) {
    struct mt_channel *channel = links.ends.at[fd - FIRST_SOCKET];
    expect(channel->owner == loop, "a socket is used by another process");
    channel->handler = handler;
    channel->context = context;
    return channel;
}

void mt_channel_destroy(struct mt_channel *channel) {
    if (channel)
        channel->is_closed = true;
}

static void end_frame(struct mt_channel *channel) {
    if (channel->has_open_frame)
        mt_frame_end(&channel->out, channel->open_frame);
    channel->has_open_frame = false;
}

mt_buf *mt_channel_begin(struct mt_channel *channel, uint8_t type) {
    expect(!channel->is_closed, "a closed channel is written to");
    end_frame(channel);
    channel->open_frame = mt_frame_begin(&channel->out, type);
    channel->has_open_frame = true;
    return &channel->out;
}

void mt_channel_flush(struct mt_channel *channel) {
    end_frame(channel);
    if (channel->out.count > 0)
        mt_buf_add(&channel->other->in, channel->out.at, channel->out.count);
    channel->out.count = 0;
}

void mt_channel_attach_fd(struct mt_channel *channel, int fd) {
    (void)channel, (void)fd;
    give_up("descriptors are not simulated");
}

int mt_channel_take_fd(struct mt_channel *channel) {
    (void)channel;
    give_up("descriptors are not simulated");
}

static bool are_apart(const struct mt_loop *one, const struct mt_loop *other) {
    return one != other && (one->job->is_cut_off || other->job->is_cut_off);
}

static bool has_news(const struct mt_channel *channel, const struct mt_loop *process) {
    const struct mt_channel *other = channel->other;
    return channel->owner == process && channel->handler && !channel->is_closed &&
           !channel->has_heard_close && !are_apart(process, other->owner) &&
           (channel->in.count > 0 || other->is_closed || other->owner->is_dead);
}

bool links_have_frames_for(const struct mt_loop *process) {
    MT_EACH (channel, links.ends)
        if (has_news(*channel, process))
            return true;
    return false;
}

/* Any number of whole frames arrives at once. A process that dies may lose what it had sent. */
static void deliver(struct mt_channel *channel) {
    if (channel->in.count == 0 || (channel->other->owner->is_dead && below(8) == 0)) {
        channel->has_heard_close = true;
        channel->handler(channel->context, MT_CHANNEL_CLOSED, mt_reader_of(NULL, 0));
        return;
    }
    struct mt_reader rest = mt_reader_of(channel->in.at, channel->in.count), body;
    uint32_t frames = below(4) ? UINT32_MAX : 1 + below(4);
    for (uint8_t type; frames > 0 && mt_frame_next(&rest, &type, &body); frames--)
        channel->handler(channel->context, type, body);
    mt_buf_drop_front(&channel->in, channel->in.count - rest.left);
}

void links_deliver_to(struct mt_loop *process) {
    for (size_t i = below(links.ends.count);; i = (i + 1) % links.ends.count) {
        if (has_news(links.ends.at[i], process)) {
            deliver(links.ends.at[i]);
            return;
        }
    }
}

struct mt_door *mt_door_create(struct mt_loop *loop, mt_entered_fn *on_entered, void *context) {
    struct mt_door *door = mt_alloc(1, sizeof *door);
    *door = (struct mt_door){.on_entered = on_entered, .context = context};
    if (loop == links.leader)
        links.door = door;
    return door;
}

void mt_door_destroy(struct mt_door *door) {
    (void)door;
}

int64_t mt_door_step(struct mt_door *door, const char *run_dir, bool expects_jobs, int64_t now_us) {
    (void)run_dir, (void)expects_jobs, (void)now_us;
    door->is_open = true;
    MT_EACH (socket, door->sockets)
        door->on_entered(door->context, (int)*socket);
    door->sockets.count = 0;
    return MT_NEVER;
}

bool mt_door_close(struct mt_door *door) {
    door->is_open = false;
    MT_EACH (socket, door->sockets)
        links.ends.at[*socket - FIRST_SOCKET]->is_closed = true;
    return true;
}

static void take_lock(struct mt_search *search) {
    if (links.has_begun) {
        bool was_released = search->view.renewed_us == 0;
        tally->handovers_in_order += was_released;
        tally->handovers_after_a_kill += !was_released && links.leader->is_dead;
        tally->leaders_deposed += !was_released && !links.leader->is_dead;
        if (links.leader->is_dead && !was_released)
            truth_cut_journal();
        truth_change_leader();
    }
    unlink(RUN_DIR "/lock");
    search->lock = mt_run_dir_lock(RUN_DIR, &search->error);
    links.leader = current;
    links.door = NULL;
    links.holder++;
    links.has_begun = true;
}

void mt_search_look(struct mt_search *search) {
    int64_t last_renewal_us = search->view.renewed_us, now_us = mt_now_us();
    search->socket = search->lock = -1;
    search->view = mt_run_dir_view_lock(RUN_DIR);
    search->view.holder = links.holder;
    search->view.is_live = search->view.renewed_us != 0 && !links.leader->is_dead;
    if (search->view.renewed_us != last_renewal_us || now_us - search->looked_us > MT_LOCK_HOLD_US)
        search->changed_us = now_us;
    search->looked_us = now_us;
    bool is_leaderless =
        !search->view.is_live ||
        (search->is_member && now_us - search->changed_us >= search->heartbeat_timeout_us);
    if (!links.has_begun && !links.leader->is_dead) {
        if (current == links.leader)
            take_lock(search);
    } else if (is_leaderless && (!search->is_member || scenario.has_submitters)) {
        /* It would begin a session of its own; and submitters.c follows only one leader. */
        mt_error_set(&search->error, "the run has no leader");
    } else if (is_leaderless && search->may_lead) {
        take_lock(search);
    } else if (!is_leaderless && search->linked_to != links.holder && links.door &&
               links.door->is_open && !are_apart(current, links.leader)) {
        search->socket = connect_to(links.leader);
        MT_PUSH(links.door->sockets, (uint32_t)search->socket + 1);
        wake(links.leader);
    }
}

void mt_search_end(struct mt_search *search) {
    (void)search;
}

void mt_search_connect_self(int sockets[2]) {
    sockets[0] = connect_to(current);
    sockets[1] = sockets[0] + 1;
}

uint64_t mt_draw_token(void) {
    return ++links.tokens;
}
