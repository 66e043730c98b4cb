#include "comm/door.h"

#include "base/units.h"
#include "comm/job_frames.h"
#include "os/files.h"
#include "os/worker.h"
#include "rundir/invitations.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define LOOK_INTERVAL_US (500 * MT_MILLISECOND_US)
#define EAGER_INTERVAL_US (50 * MT_MILLISECOND_US)
#define OPEN_US (20 * MT_SECOND_US)

/* A further connection pushes the oldest out. A job sends its proof at once, so silent strangers
 * cannot keep it away. */
enum { MOST_VISITORS = 16 };

struct visitor {
    struct entrance *entrance;
    int fd;
    uint8_t proof[MT_PROOF_BYTES];
    size_t received;
};

/* The port for one request. */
struct entrance {
    struct mt_door *door;
    uint64_t token;
    struct mt_invitation invitation;
    int listener; /* -1 once it is closed */
    int64_t close_at_us;
    struct visitor visitors[MOST_VISITORS];
    size_t visits;
};

typedef MT_VEC(struct entrance *) entrances;

struct mt_door {
    struct mt_loop *loop;
    mt_entered_fn *on_entered;
    void *context;
    struct mt_worker *worker;
    entrances open;
    int64_t looked_us;
    bool is_closed;
    /* The thread owns these while it works. */
    const char *run_dir;
    entrances fresh;
};

const char *mt_join_version(void) {
    static char version[64];
    if (!version[0])
        snprintf(version, sizeof version, MT_VERSION " (protocol %d.%d)", MT_JOB_DISMISSED,
                 MT_MSG_EXIT);
    return version;
}

struct mt_door *mt_door_create(struct mt_loop *loop, mt_entered_fn *on_entered, void *context) {
    struct mt_door *door = mt_alloc(1, sizeof *door);
    *door = (struct mt_door){.loop = loop,
                             .on_entered = on_entered,
                             .context = context,
                             .worker = mt_worker_create(loop)};
    mt_join_version();
    return door;
}

static void shut(struct entrance *entrance) {
    mt_loop_close(entrance->door->loop, &entrance->listener);
    for (size_t i = 0; i < MOST_VISITORS; i++)
        mt_loop_close(entrance->door->loop, &entrance->visitors[i].fd);
}

bool mt_door_close(struct mt_door *door) {
    door->is_closed = true;
    MT_EACH (entrance, door->open)
        shut(*entrance);
    return mt_worker_is_idle(door->worker);
}

void mt_door_destroy(struct mt_door *door) {
    bool is_idle = mt_door_close(door);
    mt_worker_destroy(door->worker);
    if (!is_idle)
        return;
    MT_EACH (entrance, door->open)
        free(*entrance);
    MT_RELEASE(door->open);
    MT_RELEASE(door->fresh);
    free(door);
}

static void on_proof(void *context, int fd) {
    struct visitor *visitor = context;
    struct entrance *entrance = visitor->entrance;
    ssize_t size = read(fd, visitor->proof + visitor->received, MT_PROOF_BYTES - visitor->received);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size > 0 && (visitor->received += (size_t)size) < MT_PROOF_BYTES)
        return;
    struct sockaddr_in dialled = {0};
    getsockname(fd, (struct sockaddr *)&dialled, &(socklen_t){sizeof dialled});
    uint32_t address = dialled.sin_addr.s_addr;
    if (size <= 0 ||
        !mt_proof_holds(&entrance->invitation, MT_PROVER_JOB, address, visitor->proof)) {
        mt_loop_close(entrance->door->loop, &visitor->fd);
        return;
    }
    mt_proof_make(&entrance->invitation, MT_PROVER_LEADER, address, visitor->proof);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    bool is_told = send(fd, visitor->proof, MT_PROOF_BYTES, MSG_NOSIGNAL) == MT_PROOF_BYTES;
    mt_loop_forget(entrance->door->loop, fd);
    visitor->fd = -1;
    shut(entrance);
    if (is_told)
        entrance->door->on_entered(entrance->door->context, fd);
    else
        close(fd);
}

static void on_visit(void *context, int listener) {
    struct entrance *entrance = context;
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    /* Without a descriptor for it, the connection would keep the loop awake. The job asks again. */
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        shut(entrance);
    if (fd < 0)
        return;
    struct visitor *visitor = &entrance->visitors[entrance->visits++ % MOST_VISITORS];
    mt_loop_close(entrance->door->loop, &visitor->fd);
    *visitor = (struct visitor){.entrance = entrance, .fd = fd};
    mt_loop_watch(entrance->door->loop, fd, on_proof, visitor);
    on_proof(visitor, fd);
}

static void list_addresses(struct mt_invitation *invitation) {
    struct ifaddrs *all = NULL;
    getifaddrs(&all);
    for (const struct ifaddrs *each = all; each && invitation->address_count < MT_MOST_ADDRESSES;
         each = each->ifa_next)
        if (each->ifa_addr && each->ifa_addr->sa_family == AF_INET && (each->ifa_flags & IFF_UP) &&
            !(each->ifa_flags & IFF_LOOPBACK))
            invitation->addresses[invitation->address_count++] =
                ((const struct sockaddr_in *)(const void *)each->ifa_addr)->sin_addr.s_addr;
    freeifaddrs(all);
}

static void listen_for(struct entrance *entrance, const struct mt_join_request *request) {
    struct mt_invitation *invitation = &entrance->invitation;
    char network[sizeof request->network];
    mt_own_network(network);
    bool is_near = strcmp(network, request->network) == 0;
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_addr.s_addr = htonl(is_near ? INADDR_LOOPBACK : INADDR_ANY)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0 ||
        getrandom(invitation->key, sizeof invitation->key, 0) != sizeof invitation->key) {
        invitation->failure = (uint32_t)errno;
        mt_close(&fd);
    }
    entrance->listener = fd;
    invitation->port = ntohs(address.sin_port);
    if (is_near)
        invitation->addresses[invitation->address_count++] = address.sin_addr.s_addr;
    else
        list_addresses(invitation);
}

static void answer(struct mt_door *door, uint64_t token, const struct mt_join_request *request) {
    struct entrance *entrance = mt_alloc(1, sizeof *entrance);
    *entrance = (struct entrance){
        .door = door, .token = token, .listener = -1, .invitation.serial = request->serial};
    for (size_t i = 0; i < MOST_VISITORS; i++)
        entrance->visitors[i].fd = -1;
    snprintf(entrance->invitation.version, sizeof request->version, "%s", mt_join_version());
    if (strcmp(request->version, mt_join_version()) == 0)
        listen_for(entrance, request);
    mt_buf data = {0};
    mt_put_invitation(&data, &entrance->invitation);
    if (!mt_join_file_write(door->run_dir, token, "answer", &data))
        mt_close(&entrance->listener);
    MT_RELEASE(data);
    MT_PUSH(door->fresh, entrance);
}

static void look(void *context) {
    struct mt_door *door = context;
    mt_tokens tokens = {0};
    mt_buf data = {0};
    mt_join_files_list(door->run_dir, "request", &tokens);
    MT_EACH (token, tokens) {
        struct mt_join_request request;
        if (!mt_join_file_read(door->run_dir, *token, "request", &data))
            continue;
        mt_join_file_remove(door->run_dir, *token, "request");
        if (mt_get_join_request(mt_reader_of(data.at, data.count), mt_join_version(), &request))
            answer(door, *token, &request);
    }
    MT_RELEASE(tokens);
    MT_RELEASE(data);
}

static void on_looked(void *context) {
    struct mt_door *door = context;
    MT_EACH (fresh, door->fresh) {
        MT_EACH (earlier, door->open)
            if ((*earlier)->token == (*fresh)->token)
                shut(*earlier);
        (*fresh)->close_at_us = mt_now_us() + OPEN_US;
        if (door->is_closed)
            mt_close(&(*fresh)->listener);
        if ((*fresh)->listener >= 0)
            mt_loop_watch(door->loop, (*fresh)->listener, on_visit, *fresh);
        MT_PUSH(door->open, *fresh);
    }
    door->fresh.count = 0;
}

int64_t mt_door_step(struct mt_door *door, const char *run_dir, bool expects_jobs, int64_t now_us) {
    for (size_t i = door->open.count; i-- > 0;) {
        struct entrance *entrance = door->open.at[i];
        if (entrance->listener >= 0 && now_us < entrance->close_at_us)
            continue;
        shut(entrance);
        free(entrance);
        door->open.at[i] = door->open.at[--door->open.count];
    }
    int64_t interval_us = expects_jobs ? EAGER_INTERVAL_US : LOOK_INTERVAL_US;
    if (door->is_closed || !mt_worker_is_idle(door->worker))
        return now_us + LOOK_INTERVAL_US;
    if (now_us >= mt_next_multiple_us(door->looked_us, interval_us)) {
        door->looked_us = now_us;
        door->run_dir = run_dir;
        mt_worker_submit(door->worker, look, on_looked, door);
    }
    return mt_next_multiple_us(door->looked_us, interval_us);
}
