/* Starts the processes of a member through its keeper, and tells rank 0 what becomes of them. */
#include "agents/gang_state.h"

static void send_to_keeper(struct mt_gang *gang, struct mt_order order,
                           const struct mt_command *command, int socket) {
    mt_buf encoded = {0};
    if (command) {
        mt_command_encode(&encoded, command);
        order.instance.command = mt_reader_of(encoded.at, encoded.count);
    }
    order.has_socket = socket >= 0;
    order.is_auxiliary = command != NULL;
    mt_put_order(mt_keeper_begin(gang->services->keeper, MT_KEEPER_RUN, socket), &order);
    gang->services->processes++;
    MT_RELEASE(encoded);
}

void mt_gang_start_process(struct mt_gang *gang, uint32_t index, const struct mt_command *command,
                           struct mt_words env, int socket) {
    struct mt_order order = gang->order;
    order.process = gang->first_process + index;
    order.placement = gang->placements.at[index];
    mt_buf words = {0};
    mt_buf_printf(&words,
                  "MTSCHED_NODE_FILE=%s.nodes%cMTSCHED_TASK_DIR=%s%cMTSCHED_NUM_NODES=%zu%c",
                  gang->task_dir, 0, gang->task_dir, 0, gang->members.count, 0);
    mt_buf_printf(&words, "RANK=%u%cLOCAL_RANK=%u%cWORLD_SIZE=%u%c", order.process, 0,
                  order.process - gang->first_on_host, 0, gang->process_count, 0);
    uint32_t on_host = 0;
    MT_EACH (member, gang->members)
        on_host += member->host_id == mt_gang_self(gang)->host_id ? member->processes : 0;
    mt_buf_printf(&words, "LOCAL_WORLD_SIZE=%u%c", on_host, 0);
    mt_buf_printf(&words, "MASTER_ADDR=%s%cMASTER_PORT=%u%c", gang->members.at[0].host, 0,
                  gang->port, 0);
    mt_gang_add_batch_variables(gang, order.placement.cpus, &words);
    mt_buf_add(&words, env.at, env.size);
    order.extra_env = mt_words_of(&words);
    send_to_keeper(gang, order, command, socket);
    gang->running++;
    MT_RELEASE(words);
}

void mt_gang_tell(struct mt_gang *gang, enum mt_gang_news news, const struct mt_result *result) {
    if (gang->is_stopped)
        return;
    mt_buf *out = mt_message_begin(gang->services->transport, MT_RANK0_ADDRESS, MT_MSG_GANG_NEWS);
    mt_put_uint(out, news);
    mt_put_result(out, result);
}

void mt_gang_fail(struct mt_gang *gang, uint32_t process, int exit_code, const char *reason) {
    struct mt_result result = mt_result_of(gang->order.ticket, MT_OUTCOME_FAILED, reason);
    result.process = process;
    result.exit_code = exit_code;
    mt_gang_tell(gang, MT_NEWS_FAILED, &result);
}

mt_buf *mt_gang_to_member(const struct mt_gang *gang, uint32_t member) {
    uint32_t rank = mt_gang_rank_of(gang, member);
    bool is_near = rank < gang->services->world->size;
    mt_buf *out = mt_message_begin(gang->services->transport, is_near ? rank : MT_RANK0_ADDRESS,
                                   is_near ? MT_MSG_GANG_WIRING : MT_MSG_FOR_MEMBER);
    if (!is_near)
        mt_put_uint(out, gang->members.at[member].id);
    mt_put_ticket(out, gang->order.ticket);
    return out;
}
