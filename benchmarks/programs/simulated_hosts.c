/* simulated_hosts HOSTS CORES RANKS_PER_HOST TASKS_PER_CORE [output]
 *
 * Runs the real rank 0, with its loop, its threads and a journal in the current folder, against
 * simulated agents over the memory transport. Tasks take from 0.5 to 1.5 s of a simulated clock,
 * and have no estimate. With `output`, each also has output to save. A message takes a millisecond.
 *
 * It prints, as JSON, the processor time of all but the simulation, the messages that MPI would
 * have carried to and from rank 0, and the share of the time in which the slots were busy. */
#include "base/hash.h"
#include "base/units.h"
#include "comm/memory_transport.h"
#include "comm/stream.h"
#include "exec/backlog.h"
#include "os/files.h"
#include "policies/policies.h"
#include "rank0/run.h"
#include "site/survey.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define TICK_US MT_MILLISECOND_US
#define HEARTBEAT_TIMEOUT_US (30 * MT_SECOND_US)
#define SYNC_INTERVAL_US (500 * MT_MILLISECOND_US) /* as in exec/saver.c */

enum { WHEEL_TICKS = 2048, DEEPEST_BACKLOG = 3, NUMA_NODES = 8, OUTPUT_BYTES = 100 };

struct agent {
    struct mt_transport *transport;
    mt_buf frames; /* that its keeper holds */
    mt_buf unsaved;
    int64_t send_at_us, save_at_us;
    uint64_t output_bytes;
};

struct booking {
    uint32_t agent, count; /* the first of the orders runs */
    struct mt_ticket orders[1 + DEEPEST_BACKLOG];
    int64_t hold_us, started_us;
};

struct tick {
    mt_ids ends, sends, saves;
};

struct traffic {
    uint64_t messages, bytes;
};

static struct {
    uint32_t ranks_per_host;
    bool has_output;
    struct mt_memory_network *network;
    MT_VEC(struct agent) agents; /* by address */
    MT_VEC(struct booking) bookings;
    struct tick wheel[WHEEL_TICKS];
    struct traffic sent, received;
    int64_t first_start_us, last_end_us, busy_us;
    double own_cpu_s;
} sim;

static _Atomic int64_t clock_us = MT_SECOND_US;

/* The linker sends the program's calls here. The real call is made too, for its cost. */
int real_clock(clockid_t clock, struct timespec *time) __asm__("__real_clock_gettime");
int simulated_clock(clockid_t clock, struct timespec *time) __asm__("__wrap_clock_gettime");
int simulated_clock(clockid_t clock, struct timespec *time) {
    int status = real_clock(clock, time);
    int64_t now_us = clock_us;
    if (clock == CLOCK_MONOTONIC)
        *time = (struct timespec){now_us / MT_SECOND_US, now_us % MT_SECOND_US * 1000};
    return status;
}

static double cpu_s(clockid_t clock) {
    struct timespec used;
    clock_gettime(clock, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static struct tick *tick_at(int64_t time_us) {
    return &sim.wheel[(MT_MAX(time_us, clock_us) + TICK_US - 1) / TICK_US % WHEEL_TICKS];
}

static mt_buf *to_rank0(uint32_t agent, enum mt_message type) {
    return mt_message_begin(sim.agents.at[agent].transport, MT_RANK0_ADDRESS, type);
}

static void send_by(uint32_t agent, int64_t time_us) {
    if (time_us >= sim.agents.at[agent].send_at_us)
        return;
    sim.agents.at[agent].send_at_us = time_us;
    struct tick *tick = tick_at(time_us);
    MT_PUSH(tick->sends, agent);
}

static void hold_ticket(mt_buf *frames, enum mt_message type, struct mt_ticket ticket) {
    size_t begun_at = mt_frame_begin(frames, (uint8_t)type);
    mt_put_ticket(frames, ticket);
    if (type == MT_MSG_SAVED)
        mt_put_text(frames, NULL);
    mt_frame_end(frames, begun_at);
}

static void send_held(uint32_t id) {
    struct agent *agent = &sim.agents.at[id];
    if (agent->send_at_us > clock_us)
        return;
    struct mt_reader frames = mt_reader_of(agent->frames.at, agent->frames.count), body;
    for (uint8_t type; mt_frame_next(&frames, &type, &body);) {
        mt_buf *out = to_rank0(id, (enum mt_message)type);
        if (type == MT_MSG_RESULT)
            mt_put_int(out, clock_us);
        mt_buf_add(out, body.at, body.left);
    }
    agent->frames.count = 0;
    agent->send_at_us = MT_NEVER;
}

static void save(uint32_t id) {
    struct agent *agent = &sim.agents.at[id];
    mt_buf_add(&agent->frames, agent->unsaved.at, agent->unsaved.count);
    agent->unsaved.count = 0;
    send_by(id, 0);
}

static void start(uint32_t id) {
    struct booking *booking = &sim.bookings.at[id];
    int64_t ticks = 500 + (int64_t)(mt_hash_pair(0, booking->orders[0].task) % 1001);
    booking->started_us = clock_us;
    struct tick *tick = tick_at(clock_us + ticks * TICK_US);
    MT_PUSH(tick->ends, id);
    if (sim.first_start_us == 0)
        sim.first_start_us = clock_us;
}

static void add_output(uint32_t id, struct mt_result *result) {
    struct agent *agent = &sim.agents.at[id];
    result->is_unsaved = true;
    result->output_offset = agent->output_bytes;
    agent->output_bytes += result->output_bytes = OUTPUT_BYTES;
    struct tick *tick = tick_at(clock_us + SYNC_INTERVAL_US);
    if (agent->unsaved.count == 0)
        MT_PUSH(tick->saves, id);
    hold_ticket(&agent->unsaved, MT_MSG_SAVED, result->ticket);
}

static void end(uint32_t id) {
    struct booking *booking = &sim.bookings.at[id];
    struct mt_result result = mt_result_of(booking->orders[0], MT_OUTCOME_SUCCEEDED, NULL);
    result.exit_code = 0;
    result.ended_us = sim.last_end_us = clock_us;
    result.cpu_us = result.run_us = result.ended_us - booking->started_us;
    result.max_rss_bytes = 50 * MT_MIB;
    sim.busy_us += result.run_us;
    if (sim.has_output)
        add_output(booking->agent, &result);
    mt_buf *frames = &sim.agents.at[booking->agent].frames;
    size_t begun_at = mt_frame_begin(frames, MT_MSG_RESULT);
    mt_put_result(frames, &result);
    mt_frame_end(frames, begun_at);
    send_by(booking->agent, mt_result_due_us(&result, booking->hold_us, 1, --booking->count));
    for (uint32_t i = 0; i < booking->count; i++)
        booking->orders[i] = booking->orders[i + 1];
    if (booking->count > 0)
        start(id);
}

static void take_order(uint32_t agent, struct mt_reader encoded) {
    struct mt_order order;
    mt_get_own_part(&encoded, &order);
    while (sim.bookings.count <= order.ticket.booking)
        MT_PUSH(sim.bookings, (struct booking){0});
    struct booking *booking = &sim.bookings.at[order.ticket.booking];
    MT_ASSERT(booking->count <= DEEPEST_BACKLOG);
    booking->agent = agent;
    booking->hold_us = order.hold_us;
    booking->orders[booking->count++] = order.ticket;
    if (booking->count == 1)
        start(order.ticket.booking);
}

static void on_message(void *context, mt_address from, enum mt_message type,
                       struct mt_reader body) {
    (void)from;
    uint32_t agent = (uint32_t)((struct agent *)context - sim.agents.at);
    if (type == MT_MSG_RUN || type == MT_MSG_RUN_ALIKE) {
        take_order(agent, body);
    } else if (type == MT_MSG_RECALL) {
        struct booking *booking = &sim.bookings.at[mt_get_u32(&body)];
        while (booking->count > 1 && booking->agent == agent)
            hold_ticket(&sim.agents.at[agent].frames, MT_MSG_RETURNED,
                        booking->orders[--booking->count]);
        send_by(agent, 0);
    } else if (type == MT_MSG_PING) {
        mt_buf_add(to_rank0(agent, MT_MSG_ALIVE), body.at, body.left);
    } else if (type == MT_MSG_WELCOME) {
        mt_put_text(to_rank0(agent, MT_MSG_READY), NULL);
    }
}

static void count(struct traffic *traffic, size_t bytes) {
    traffic->bytes += bytes;
    traffic->messages += (bytes + MT_STREAM_MESSAGE_BYTES - 1) / MT_STREAM_MESSAGE_BYTES;
}

/* Delivers all that rank 0 has sent, or all that the agents have. */
static void deliver(bool from_rank0) {
    for (size_t place = mt_memory_network_busy_routes(sim.network); place-- > 0;) {
        struct mt_route route = mt_memory_network_route(sim.network, place);
        if ((route.from == MT_RANK0_ADDRESS) != from_rank0)
            continue;
        count(from_rank0 ? &sim.sent : &sim.received,
              mt_memory_network_pass_all(sim.network, place));
        /* Only the first rank of a host polls. Another message has it wake any other. */
        if (from_rank0 && (route.to - 1) % sim.ranks_per_host != 0)
            sim.sent.messages++;
    }
}

static int64_t step(void *context, int64_t now_us) {
    (void)context, (void)now_us;
    double began_s = cpu_s(CLOCK_THREAD_CPUTIME_ID);
    /* The clock stands while rank 0 loads, which takes real time. */
    if (sim.first_start_us != 0)
        clock_us += TICK_US;
    deliver(true);
    struct tick *tick = tick_at(clock_us);
    MT_EACH (booking, tick->ends)
        end(*booking);
    MT_EACH (agent, tick->saves)
        save(*agent);
    MT_EACH (agent, tick->sends)
        send_held(*agent);
    tick->ends.count = tick->saves.count = tick->sends.count = 0;
    sim.own_cpu_s += cpu_s(CLOCK_THREAD_CPUTIME_ID) - began_s;
    bool has_news = mt_memory_network_busy_routes(sim.network) > 0;
    deliver(false);
    return sim.first_start_us != 0 || has_news ? 0 : clock_us + TICK_US;
}

static void say_hello(uint32_t cores) {
    mt_buf rank_survey = {0}, first_survey = {0}, core_list = {0}, processor = {0};
    for (uint32_t core = 0; core < cores; core++) {
        processor.count = 0;
        mt_put_uint(&processor, core);
        mt_put_uint(&core_list, core * NUMA_NODES / cores);
        mt_put_bytes(&core_list, processor.at, processor.count);
    }
    mt_survey_rank(&rank_survey, false);
    mt_buf_add(&first_survey, rank_survey.at, rank_survey.count);
    mt_put_machine_survey(&first_survey, &(struct mt_machine_survey){
                                             .all_cores = cores,
                                             .memory_bytes = 256 * 1024 * MT_MIB,
                                             .cores = mt_reader_of(core_list.at, core_list.count)});
    for (uint32_t agent = 1; agent < sim.agents.count; agent++) {
        uint32_t first = agent - (agent - 1) % sim.ranks_per_host;
        const mt_buf *survey = agent == first ? &first_survey : &rank_survey;
        char host[32];
        snprintf(host, sizeof host, "node%u", first);
        mt_transport_listen(sim.agents.at[agent].transport, MT_ROLE_AGENT, on_message,
                            &sim.agents.at[agent]);
        mt_put_hello(to_rank0(agent, MT_MSG_HELLO),
                     &(struct mt_hello){.host = host,
                                        .group = "default",
                                        .host_id = first,
                                        .speed = 1,
                                        .memory_bytes = -1,
                                        .survey = mt_reader_of(survey->at, survey->count)});
    }
    mt_buf *buffers[] = {&rank_survey, &first_survey, &core_list, &processor};
    for (size_t i = 0; i < MT_COUNT_OF(buffers); i++)
        MT_RELEASE(*buffers[i]);
}

int main(int argc, char **argv) {
    uint32_t numbers[4] = {0};
    for (int i = 1; i < argc && i <= 4; i++)
        numbers[i - 1] = (uint32_t)strtoul(argv[i], NULL, 10);
    uint32_t hosts = numbers[0], cores = numbers[1], tasks = hosts * cores * numbers[3];
    sim.ranks_per_host = numbers[2];
    sim.has_output = argc > 5;
    char job[128];
    snprintf(job, sizeof job, "[{\"array\": \"1-%u\", \"command\": \"work --seed {item}\"}]",
             tasks);
    if (tasks == 0 || sim.ranks_per_host == 0 || !mt_write_file("jobs.json", job, strlen(job))) {
        fprintf(stderr,
                "usage: simulated_hosts HOSTS CORES RANKS_PER_HOST TASKS_PER_CORE [output]\n");
        return 2;
    }
    sim.network = mt_memory_network_create();
    for (uint32_t rank = 0; rank <= hosts * sim.ranks_per_host; rank++)
        MT_PUSH(sim.agents, (struct agent){.transport = mt_memory_network_attach(sim.network),
                                           .send_at_us = MT_NEVER});
    say_hello(cores);
    sim.own_cpu_s = cpu_s(CLOCK_PROCESS_CPUTIME_ID);

    struct mt_world world = {.size = (uint32_t)sim.agents.count,
                             .host_name = "first",
                             .settings.heartbeat_timeout_us = HEARTBEAT_TIMEOUT_US};
    struct mt_run_options options = {.file = "jobs.json",
                                     .drain_us = -1,
                                     .kill_grace_us = 10 * MT_SECOND_US,
                                     .process_start_us = clock_us,
                                     .sched = {.policy = &mt_policy_blevel,
                                               .backfill = true,
                                               .watches_hosts = true,
                                               .deadline_us = MT_NEVER}};
    struct mt_loop *loop = mt_loop_create();
    mt_loop_add_step(loop, step, NULL);
    struct mt_run *run = mt_run_create(&world, loop, sim.agents.at[0].transport, &options);
    while (!mt_run_is_over(run))
        mt_loop_turn(loop);
    printf("{\"tasks\": %u, \"cpu_s\": %.3f, \"busy\": %.4f, \"sent\": %llu, \"sent_bytes\": %llu, "
           "\"received\": %llu, \"received_bytes\": %llu}\n",
           tasks, cpu_s(CLOCK_PROCESS_CPUTIME_ID) - sim.own_cpu_s,
           (double)sim.busy_us / (double)(sim.last_end_us - sim.first_start_us) / hosts / cores,
           (unsigned long long)sim.sent.messages, (unsigned long long)sim.sent.bytes,
           (unsigned long long)sim.received.messages, (unsigned long long)sim.received.bytes);
    fflush(stdout);
    _Exit((int)mt_run_status(run));
}
