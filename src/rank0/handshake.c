#include "rank0/handshake.h"

struct mt_handshake {
    const struct mt_run_context *run;
    struct mt_roster *roster;
    mt_hosts *hosts;
    struct mt_console *console;
    size_t hellos_due, answers_due;
    char *refusal;
    mt_peers newcomers; /* that are not in the pool yet */
};

struct mt_handshake *mt_handshake_create(const struct mt_run_context *run, struct mt_roster *roster,
                                         mt_hosts *hosts, struct mt_console *console) {
    struct mt_handshake *handshake = mt_alloc(1, sizeof *handshake);
    *handshake = (struct mt_handshake){.run = run,
                                       .roster = roster,
                                       .hosts = hosts,
                                       .console = console,
                                       .hellos_due = roster->all.count,
                                       .answers_due = roster->all.count};
    return handshake;
}

void mt_handshake_destroy(struct mt_handshake *handshake) {
    MT_RELEASE(handshake->newcomers);
    free(handshake->refusal);
    free(handshake);
}

void mt_handshake_hello(struct mt_handshake *handshake, mt_address from, struct mt_reader hello) {
    struct mt_peer *peer = mt_roster_add_hello(handshake->roster, from, hello);
    if (peer->has_joined_later)
        MT_PUSH(handshake->newcomers, peer);
    else
        handshake->hellos_due--;
}

static void welcome(const struct mt_handshake *handshake, struct mt_peer *peer) {
    const struct mt_run_context *run = handshake->run;
    peer->is_welcome = true;
    mt_put_welcome(mt_to_peer(handshake->roster, peer, MT_MSG_WELCOME),
                   &(struct mt_welcome){peer->id, run->run_dir, run->start_dir,
                                        run->session->number, run->options->kill_grace_us,
                                        mt_lease_us(run->heartbeat_timeout_us), run->options->env,
                                        run->socket_name.text});
}

void mt_handshake_welcome_first(struct mt_handshake *handshake) {
    MT_EACH (peer, handshake->roster->by_agent)
        welcome(handshake, *peer);
}

static void turn_away(const struct mt_handshake *handshake, struct mt_peer *peer,
                      const char *cause) {
    mt_console_note(handshake->console, "rank %u on %s cannot join: %s", peer->id, peer->hello.host,
                    cause);
    mt_put_dismissal(mt_to_peer(handshake->roster, peer, MT_MSG_EXIT),
                     (struct mt_dismissal){false, MT_EXIT_USAGE});
    peer->is_lost = true;
}

void mt_handshake_ready(struct mt_handshake *handshake, struct mt_peer *peer, const char *refusal) {
    peer->is_ready = true;
    if (peer->has_joined_later && refusal)
        turn_away(handshake, peer, refusal);
    else if (refusal && !handshake->refusal)
        handshake->refusal = mt_strdup(refusal);
    handshake->answers_due -= !peer->has_joined_later;
}

bool mt_handshake_all_said_hello(const struct mt_handshake *handshake) {
    return handshake->hellos_due == 0;
}

bool mt_handshake_all_answered(const struct mt_handshake *handshake) {
    return handshake->answers_due == 0;
}

const char *mt_handshake_refusal(const struct mt_handshake *handshake) {
    return handshake->refusal;
}

struct mt_agent_record mt_peer_record(const struct mt_run_context *run,
                                      const struct mt_peer *peer) {
    return (struct mt_agent_record){.session = run->session->number,
                                    .rank = peer->id,
                                    .slots =
                                        (uint32_t)mt_agent_slots(run->pool, peer->agent)->capacity,
                                    .host = peer->hello.host,
                                    .group = peer->hello.group};
}

static void add_host(struct mt_handshake *handshake, const mt_peers *peers) {
    struct mt_error error;
    bool is_added =
        mt_hosts_add(handshake->hosts, handshake->run, peers, &handshake->roster->by_agent, &error);
    MT_EACH (peer, *peers) {
        if (!is_added && !(*peer)->is_lost)
            turn_away(handshake, *peer, error.text);
        if ((*peer)->agent == MT_NONE)
            continue;
        struct mt_agent_record record = mt_peer_record(handshake->run, *peer);
        mt_put_agent(mt_journal_of(handshake->run), &record);
    }
}

/* Finds a host whose newcomers are all ready or lost, takes them off the list and returns them. */
static mt_peers take_complete_host(struct mt_handshake *handshake) {
    mt_peers host = {0};
    MT_EACH (first, handshake->newcomers) {
        host.count = 0;
        MT_EACH (peer, handshake->newcomers)
            if (mt_share_a_host(*first, *peer) && ((*peer)->is_ready || (*peer)->is_lost))
                MT_PUSH(host, *peer);
        if (host.count == 0 || host.count < (*first)->hello.agents_on_host)
            continue;
        size_t left = 0;
        MT_EACH (peer, handshake->newcomers)
            if (!mt_share_a_host(host.at[0], *peer))
                handshake->newcomers.at[left++] = *peer;
        handshake->newcomers.count = left;
        return host;
    }
    MT_RELEASE(host);
    return host;
}

void mt_handshake_step(struct mt_handshake *handshake) {
    MT_EACH (peer, handshake->newcomers)
        if (!(*peer)->is_welcome && !(*peer)->is_lost)
            welcome(handshake, *peer);
    for (mt_peers host; (host = take_complete_host(handshake)).count > 0; MT_RELEASE(host))
        add_host(handshake, &host);
}
