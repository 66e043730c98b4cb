#include "comm/search.h"

#include "base/units.h"
#include "comm/door.h"
#include "os/files.h"
#include "rundir/invitations.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define DIAL_US (2 * MT_SECOND_US)
#define SHORTEST_PATIENCE_US (4 * MT_SECOND_US)
#define SHORTEST_ANSWER_US (15 * MT_SECOND_US)
#define LONGEST_PAUSE_US (DIAL_US + MT_SECOND_US) /* between looks that count as one watch */

/* The leader may end just after it has answered, so one failure proves nothing. */
enum { MOST_FAILED_DIALS = 3 };

uint64_t mt_draw_token(void) {
    uint64_t token;
    MT_ASSERT(getrandom(&token, sizeof token, 0) == sizeof token);
    return token | 1;
}

void mt_search_connect_self(int sockets[2]) {
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, sockets) != 0)
        mt_exhausted("open a descriptor", errno);
}

static int begin_dial(uint32_t host, uint16_t port, int *failure) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = host};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        (connect(fd, (struct sockaddr *)&address, sizeof address) != 0 && errno != EINPROGRESS)) {
        *failure = errno;
        mt_close(&fd);
        return -1;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

/* Sends this job's proof once the line is open, and then reads the other end's. Returns whether
 * that is the leader. A line that has failed is closed. */
static bool advance(struct pollfd *line, const struct mt_invitation *invitation, uint32_t address,
                    int *failure) {
    uint8_t proof[MT_PROOF_BYTES];
    errno = EPROTO;
    if (line->events == POLLOUT) {
        mt_proof_make(invitation, MT_PROVER_JOB, address, proof);
        line->events = POLLIN;
        if (send(line->fd, proof, sizeof proof, MSG_NOSIGNAL) == sizeof proof)
            return false;
    } else if (read(line->fd, proof, sizeof proof) == sizeof proof &&
               mt_proof_holds(invitation, MT_PROVER_LEADER, address, proof)) {
        return true;
    }
    *failure = errno;
    mt_close(&line->fd);
    return false;
}

/* Tries all addresses at once, since any of them may lead nowhere. */
static int dial(const struct mt_invitation *invitation, int *failure) {
    struct pollfd lines[MT_MOST_ADDRESSES];
    size_t count = invitation->address_count, open = 0;
    int found = -1;
    *failure = ENETUNREACH;
    for (size_t i = 0; i < count; i++) {
        lines[i] = (struct pollfd){begin_dial(invitation->addresses[i], invitation->port, failure),
                                   POLLOUT, 0};
        open += lines[i].fd >= 0;
    }
    for (int64_t until_us = mt_now_us() + DIAL_US; found < 0 && open > 0;) {
        int64_t left_ms = (until_us - mt_now_us()) / MT_MILLISECOND_US;
        if (left_ms <= 0 || poll(lines, count, (int)left_ms) == 0) {
            *failure = ETIMEDOUT;
            break;
        }
        for (size_t i = 0; found < 0 && i < count; i++) {
            if (lines[i].fd < 0 || !lines[i].revents)
                continue;
            if (advance(&lines[i], invitation, invitation->addresses[i], failure))
                found = lines[i].fd;
            open -= lines[i].fd < 0;
        }
    }
    for (size_t i = 0; i < count; i++)
        if (lines[i].fd != found)
            mt_close(&lines[i].fd);
    return found;
}

static void explain_no_route(struct mt_search *search, const struct mt_invitation *invitation,
                             int failure) {
    mt_buf tried = {0};
    for (uint32_t i = 0; i < invitation->address_count; i++) {
        char text[INET_ADDRSTRLEN];
        mt_buf_printf(&tried, "%s%s:%u", i > 0 ? ", " : "",
                      inet_ntop(AF_INET, &invitation->addresses[i], text, sizeof text),
                      invitation->port);
    }
    mt_error_set(&search->error,
                 "cannot join the run in %s: there is no route to its leader on %s (%s: %s); "
                 "jobs need a TCP connection between their first hosts",
                 search->run_dir, search->view.host,
                 tried.count > 0 ? mt_buf_text(&tried) : "it has no IPv4 address",
                 strerror(failure));
    MT_RELEASE(tried);
}

static void drop_mark(struct mt_search *search) {
    if (search->mark)
        mt_join_file_remove(search->run_dir, search->token, "member");
    mt_run_dir_unmark_launched(&search->mark);
}

static void accept_invitation(struct mt_search *search, const struct mt_invitation *invitation) {
    int failure;
    if (strcmp(invitation->version, mt_join_version()) != 0)
        mt_error_set(&search->error,
                     "cannot join the run in %s: it uses mtsched %s, and this is %s; all jobs of "
                     "a run need the same version",
                     search->run_dir, invitation->version, mt_join_version());
    else if (invitation->failure)
        mt_error_set(&search->error, "cannot join the run in %s: its leader cannot listen: %s",
                     search->run_dir, strerror((int)invitation->failure));
    else if ((search->socket = dial(invitation, &failure)) >= 0)
        search->failed_dials = 0;
    else if (++search->failed_dials == MOST_FAILED_DIALS)
        explain_no_route(search, invitation, failure);
    if (search->socket >= 0 && !search->mark) {
        char *name = mt_join_file_name(search->token, "member");
        search->mark = mt_run_dir_mark(search->run_dir, name);
        free(name);
    }
}

static void send_request(struct mt_search *search, mt_buf *data) {
    struct mt_join_request request = {.serial = mt_draw_token()};
    snprintf(request.version, sizeof request.version, "%s", mt_join_version());
    mt_own_network(request.network);
    mt_put_join_request(data, &request);
    search->serial = request.serial;
    search->asked_us = mt_now_us();
    if (mt_join_folder_make(search->run_dir, &search->error) &&
        !mt_join_file_write(search->run_dir, search->token, "request", data))
        mt_error_set(&search->error, "cannot ask to join the run in %s: %s", search->run_dir,
                     strerror(errno));
}

static void ask(struct mt_search *search) {
    mt_buf data = {0};
    struct mt_invitation invitation;
    if (search->serial == 0) {
        send_request(search, &data);
    } else if (mt_join_file_read(search->run_dir, search->token, "answer", &data) &&
               mt_get_invitation(mt_reader_of(data.at, data.count), mt_join_version(),
                                 &invitation) &&
               invitation.serial == search->serial) {
        mt_join_file_remove(search->run_dir, search->token, "answer");
        search->serial = 0;
        accept_invitation(search, &invitation);
    } else if (search->view.is_starting || mt_now_us() - search->changed_us > LONGEST_PAUSE_US) {
        search->asked_us = mt_now_us(); /* it cannot answer now */
    } else if (mt_now_us() - search->asked_us >
               MT_MAX(4 * search->heartbeat_timeout_us, SHORTEST_ANSWER_US)) {
        mt_error_set(&search->error,
                     "cannot join the run in %s: its leader on %s does not answer; it may use an "
                     "older version of mtsched",
                     search->run_dir, search->view.host);
    }
    MT_RELEASE(data);
}

static void withdraw_request(struct mt_search *search) {
    if (search->serial == 0)
        return;
    mt_join_file_remove(search->run_dir, search->token, "request");
    mt_join_file_remove(search->run_dir, search->token, "answer");
    search->serial = 0;
}

/* Watches for a change rather than trust that two hosts' clocks agree. */
static bool is_leaderless(const struct mt_search *search) {
    const struct mt_lock_view *view = &search->view;
    int64_t still_us = search->looked_us - search->changed_us;
    if (!view->is_live && (!view->is_out_of_reach || still_us >= SHORTEST_PATIENCE_US))
        return true;
    bool is_surely_gone = search->has_hung_up && view->is_out_of_reach && !view->is_starting;
    return search->is_member &&
           still_us >=
               MT_MAX(is_surely_gone ? 0 : search->heartbeat_timeout_us, SHORTEST_PATIENCE_US);
}

static void try_to_lead(struct mt_search *search) {
    if (!search->may_lead || (!search->is_member && mt_run_dir_has_members(search->run_dir)))
        return;
    search->lock = mt_run_dir_take_lock(search->run_dir, &search->view, &search->error);
    if (search->lock >= 0)
        withdraw_request(search);
}

void mt_search_look(struct mt_search *search) {
    struct mt_lock_view last = search->view;
    search->socket = search->lock = -1;
    if (!search->is_member)
        drop_mark(search);
    search->view = mt_run_dir_view_lock(search->run_dir);
    int64_t now_us = mt_now_us();
    /* If this job was stopped, so may the leader have been. */
    if (search->view.renewed_us != last.renewed_us || now_us - search->looked_us > LONGEST_PAUSE_US)
        search->changed_us = now_us;
    search->looked_us = now_us;
    if (search->view.holder != last.holder) {
        withdraw_request(search);
        search->failed_dials = 0;
        search->has_hung_up &= last.holder == 0;
    }
    if (is_leaderless(search))
        try_to_lead(search);
    else if (search->view.is_live && search->view.holder != search->linked_to)
        ask(search);
}

void mt_search_end(struct mt_search *search) {
    withdraw_request(search);
    drop_mark(search);
}
