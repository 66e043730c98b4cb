#include "rank0/handshake.h"

void mt_handshake_hello(struct mt_handshake *handshake, struct mt_peer *peer,
                        struct mt_reader hello) {
    mt_peer_take_hello(peer, hello);
    handshake->hellos_due--;
}

void mt_peer_welcome(const struct mt_run_context *run, const struct mt_roster *roster,
                     const struct mt_peer *peer) {
    mt_put_welcome(mt_to_peer(roster, peer, MT_MSG_WELCOME),
                   &(struct mt_welcome){peer->id,
                                        run->run_dir,
                                        run->start_dir,
                                        run->session->number,
                                        run->options->kill_grace_us,
                                        mt_lease_us(run->heartbeat_timeout_us),
                                        {0},
                                        run->socket_name.text});
}

void mt_handshake_ready(struct mt_handshake *handshake, struct mt_peer *peer, const char *refusal) {
    peer->is_ready = true;
    if (refusal && !peer->refusal)
        peer->refusal = mt_strdup(refusal);
    if (peer->job->is_relayed)
        return;
    handshake->refusal = handshake->refusal ? handshake->refusal : peer->refusal;
    handshake->answers_due--;
}

struct mt_agent_record mt_peer_record(const struct mt_run_context *run,
                                      const struct mt_peer *peer) {
    return (struct mt_agent_record){.session = run->session->number,
                                    .rank = peer->id,
                                    .slots =
                                        (uint32_t)mt_agent_slots(run->pool, peer->agent)->capacity,
                                    .host = peer->hello.host,
                                    .group = peer->hello.group,
                                    .job = peer->job->record.number};
}
