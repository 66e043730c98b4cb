#include "api/bridge.h"

#include "api/address.h"
#include "api/link.h"
#include "api/protocol.h"
#include "api/request_files.h"
#include "base/units.h"
#include "os/loop.h"
#include "rundir/run_dir.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define LONGEST_NAP_US (200 * MT_MILLISECOND_US)
#define SIGN_OF_LIFE_US (5 * MT_SECOND_US)

struct bridge {
    const char *run_dir;
    int socket;
    uint64_t name;
    struct mt_socket_name start; /* tells this start of the run from the next */
    uint32_t next_request, next_answer;
    mt_buf up, down;
    mt_pieces pieces;
    int64_t posted_us, busy_us;
    bool has_ended;
};

static bool has_piece(const struct bridge *bridge, uint32_t number, enum mt_piece_kind kind) {
    MT_EACH (piece, bridge->pieces)
        if (piece->name == bridge->name && piece->number == number && piece->kind == kind)
            return true;
    return false;
}

static void fail(struct bridge *bridge, const char *why) {
    mt_api_put_refusal(&bridge->down, 0, MT_REFUSED_FILE, why);
    bridge->has_ended = true;
}

static void take(struct bridge *bridge, uint32_t number, enum mt_piece_kind kind) {
    const char *flaw = mt_piece_take(bridge->run_dir, (struct mt_piece){bridge->name, number, kind},
                                     &bridge->down);
    bridge->busy_us = mt_now_us();
    if (flaw)
        fail(bridge, flaw);
}

static void post(struct bridge *bridge) {
    struct mt_piece piece = {bridge->name, bridge->next_request++, MT_PIECE_REQUEST};
    bridge->posted_us = mt_now_us();
    if (bridge->up.count > 0)
        bridge->busy_us = bridge->posted_us;
    if (!mt_piece_write(bridge->run_dir, piece, mt_buf_text(&bridge->up), bridge->up.count)) {
        char *why = mt_format("cannot write a request in %s/requests: %s", bridge->run_dir,
                              strerror(errno));
        fail(bridge, why);
        free(why);
    }
    bridge->up.count = 0;
}

/* It asks whether the run is over before it lists the files, so that it misses no last answer. */
static void exchange(struct bridge *bridge) {
    bool is_over = !mt_run_dir_is_live(bridge->run_dir) ||
                   strcmp(mt_address_read(bridge->run_dir).text, bridge->start.text) != 0;
    mt_pieces_list(bridge->run_dir, &bridge->pieces);
    bool is_closed = has_piece(bridge, 0, MT_PIECE_LAST);
    if (is_closed) /* a listing may miss a file that appears meanwhile */
        mt_pieces_list(bridge->run_dir, &bridge->pieces);
    bridge->has_ended = is_over || is_closed;
    if (has_piece(bridge, bridge->next_answer, MT_PIECE_ANSWER) &&
        (bridge->down.count < MT_LINK_WINDOW_BYTES || bridge->has_ended))
        take(bridge, bridge->next_answer++, MT_PIECE_ANSWER);
    if (is_closed)
        take(bridge, 0, MT_PIECE_LAST);
    if (!bridge->has_ended && !has_piece(bridge, bridge->next_request - 1, MT_PIECE_REQUEST) &&
        (bridge->up.count > 0 || mt_now_us() - bridge->posted_us > SIGN_OF_LIFE_US))
        post(bridge);
}

/* Naps, and moves what the socket allows. Returns whether the client is still there. */
static bool tend_socket(struct bridge *bridge) {
    mt_buf *up = &bridge->up, *down = &bridge->down;
    size_t room = MT_LINK_WINDOW_BYTES - up->count;
    int64_t nap_us = MT_MIN((mt_now_us() - bridge->busy_us) / 4, LONGEST_NAP_US);
    struct pollfd socket = {bridge->socket,
                            (short)((room > 0 ? POLLIN : 0) | (down->count > 0 ? POLLOUT : 0)), 0};
    poll(&socket, 1, (int)(nap_us / MT_MILLISECOND_US) + 2);
    if (socket.revents & (POLLHUP | POLLERR | POLLNVAL))
        return false;
    if (socket.revents & POLLOUT) {
        ssize_t size = send(bridge->socket, down->at, down->count, MSG_DONTWAIT | MSG_NOSIGNAL);
        mt_buf_drop_front(down, (size_t)MT_MAX(size, 0));
    }
    if (!(socket.revents & POLLIN))
        return true;
    MT_RESERVE(*up, MT_LINK_WINDOW_BYTES);
    ssize_t size = recv(bridge->socket, up->at + up->count, room, MSG_DONTWAIT);
    up->count += (size_t)MT_MAX(size, 0);
    return size != 0;
}

void mt_bridge_serve(const char *run_dir, int socket) {
    struct bridge bridge = {.run_dir = run_dir,
                            .socket = socket,
                            .name = mt_unique_token(),
                            .start = mt_address_read(run_dir),
                            .posted_us = mt_now_us(),
                            .busy_us = mt_now_us()};
    while ((!bridge.has_ended || bridge.down.count > 0) && tend_socket(&bridge))
        if (!bridge.has_ended)
            exchange(&bridge);
    mt_pieces_list(run_dir, &bridge.pieces);
    MT_EACH (piece, bridge.pieces)
        if (piece->name == bridge.name)
            mt_piece_remove(run_dir, *piece);
    close(socket);
    MT_RELEASE(bridge.up);
    MT_RELEASE(bridge.down);
    MT_RELEASE(bridge.pieces);
}
