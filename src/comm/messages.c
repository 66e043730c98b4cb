#include "comm/messages.h"

#include <string.h>

static void put_reader(mt_buf *out, struct mt_reader bytes) {
    mt_put_bytes(out, bytes.at, bytes.left);
}

static uint64_t bits_of(const bool *flags, size_t count) {
    uint64_t bits = 0;
    for (size_t i = 0; i < count; i++)
        bits |= (uint64_t)flags[i] << i;
    return bits;
}

static void get_flags(struct mt_reader *in, bool *const *flags, size_t count) {
    uint64_t bits = mt_get_uint(in);
    for (size_t i = 0; i < count; i++)
        *flags[i] = bits >> i & 1;
}

void mt_put_hello(mt_buf *out, const struct mt_hello *hello) {
    uint64_t speed_bits;
    memcpy(&speed_bits, &hello->speed, sizeof speed_bits);
    mt_put_text(out, hello->error);
    mt_put_text(out, hello->host);
    mt_put_text(out, hello->group);
    mt_put_uint(out, hello->has_named_group);
    mt_put_uint(out, hello->host_id);
    mt_put_uint(out, hello->slots);
    mt_put_uint(out, speed_bits);
    mt_put_int(out, hello->memory_bytes);
    mt_put_words(out, hello->resources);
    put_reader(out, hello->survey);
}

struct mt_hello mt_get_hello(struct mt_reader *in) {
    struct mt_hello hello;
    hello.error = mt_get_optional_text(in);
    hello.host = mt_get_text(in);
    hello.group = mt_get_text(in);
    hello.has_named_group = mt_get_uint(in);
    hello.host_id = mt_get_u32(in);
    hello.slots = mt_get_u32(in);
    uint64_t speed_bits = mt_get_uint(in);
    memcpy(&hello.speed, &speed_bits, sizeof speed_bits);
    hello.memory_bytes = mt_get_int(in);
    hello.resources = mt_get_words(in);
    hello.survey = mt_get_bytes(in);
    return hello;
}

void mt_put_welcome(mt_buf *out, const struct mt_welcome *welcome) {
    mt_put_uint(out, welcome->id);
    mt_put_text(out, welcome->run_dir);
    mt_put_text(out, welcome->start_dir);
    mt_put_uint(out, welcome->session);
    mt_put_int(out, welcome->kill_grace_us);
    mt_put_int(out, welcome->lease_us);
    mt_put_words(out, welcome->env);
    mt_put_text(out, welcome->socket_name);
}

struct mt_welcome mt_get_welcome(struct mt_reader *in) {
    struct mt_welcome welcome;
    welcome.id = mt_get_u32(in);
    welcome.run_dir = mt_get_text(in);
    welcome.start_dir = mt_get_text(in);
    welcome.session = mt_get_u32(in);
    welcome.kill_grace_us = mt_get_int(in);
    welcome.lease_us = mt_get_int(in);
    welcome.env = mt_get_words(in);
    welcome.socket_name = mt_get_optional_text(in);
    return welcome;
}

void mt_put_dismissal(mt_buf *out, struct mt_dismissal dismissal) {
    mt_put_uint(out, dismissal.all_ranks_live);
    mt_put_int(out, dismissal.status);
}

struct mt_dismissal mt_get_dismissal(struct mt_reader *in) {
    bool all_ranks_live = mt_get_uint(in);
    return (struct mt_dismissal){all_ranks_live, (int)mt_get_int(in)};
}

void mt_put_ticket(mt_buf *out, struct mt_ticket ticket) {
    mt_put_uint(out, ticket.booking);
    mt_put_uint(out, ticket.task);
    mt_put_uint(out, ticket.attempt);
}

struct mt_ticket mt_get_ticket(struct mt_reader *in) {
    struct mt_ticket ticket;
    ticket.booking = mt_get_u32(in);
    ticket.task = mt_get_u32(in);
    ticket.attempt = mt_get_u32(in);
    return ticket;
}

void mt_put_placement(mt_buf *out, const struct mt_placement *placement) {
    mt_put_uint(out, placement->cpus);
    put_reader(out, placement->processors);
    mt_put_text(out, placement->gpus);
    mt_put_uint(out, placement->gpu_kind);
}

struct mt_placement mt_get_placement(struct mt_reader *in) {
    struct mt_placement placement;
    placement.cpus = mt_get_u32(in);
    placement.processors = mt_get_bytes(in);
    placement.gpus = mt_get_text(in);
    placement.gpu_kind = (enum mt_gpu_kind)mt_get_uint(in);
    return placement;
}

void mt_put_own_part(mt_buf *out, const struct mt_order *order) {
    mt_put_ticket(out, order->ticket);
    mt_put_int(out, order->instance.number);
    mt_buf item = {0};
    mt_put_text(out, mt_instance_item(&order->instance, &item));
    MT_RELEASE(item);
    mt_put_placement(out, &order->placement);
    mt_put_int(out, order->hold_us);
    mt_put_uint(out, order->file_epoch);
}

void mt_get_own_part(struct mt_reader *in, struct mt_order *order) {
    order->ticket = mt_get_ticket(in);
    order->instance.attempt = order->ticket.attempt;
    order->instance.number = mt_get_int(in);
    order->instance.item = mt_get_optional_text(in);
    order->placement = mt_get_placement(in);
    order->hold_us = mt_get_int(in);
    order->file_epoch = mt_get_u32(in);
}

struct mt_reader mt_order_common_part(struct mt_reader encoded) {
    struct mt_order order;
    mt_get_own_part(&encoded, &order);
    return encoded;
}

static uint64_t flags_of(const struct mt_order *order) {
    return bits_of((bool[]){order->is_awaited, order->checkpoints, order->is_continued,
                            order->captures_file[0], order->captures_file[1], order->has_socket,
                            order->is_auxiliary, order->is_followed},
                   8);
}

bool mt_orders_are_alike(const struct mt_order *a, const struct mt_order *b) {
    return a->instance.def_id == b->instance.def_id &&
           a->instance.command.at == b->instance.command.at &&
           a->time_limit_us == b->time_limit_us && a->memory_bytes == b->memory_bytes &&
           a->background == b->background && flags_of(a) == flags_of(b) &&
           a->process == b->process && a->extra_env.size + b->extra_env.size == 0 &&
           a->call.payload.left + b->call.payload.left == 0;
}

void mt_put_order(mt_buf *out, const struct mt_order *order) {
    mt_put_own_part(out, order);
    mt_put_text(out, order->instance.def_id);
    put_reader(out, order->instance.command);
    mt_put_int(out, order->time_limit_us);
    mt_put_int(out, order->memory_bytes);
    mt_put_uint(out, order->background);
    mt_put_uint(out, flags_of(order));
    mt_put_uint(out, (uint32_t)(order->process + 1));
    mt_put_words(out, order->extra_env);
    put_reader(out, order->call.payload);
    if (order->call.payload.left > 0) {
        mt_put_fixed(out, order->call.family, 8);
        mt_put_fixed(out, order->call.kind, 8);
    }
}

struct mt_order mt_get_order(struct mt_reader *in) {
    struct mt_order order = {0};
    mt_get_own_part(in, &order);
    order.instance.def_id = mt_get_text(in);
    order.instance.command = mt_get_bytes(in);
    order.time_limit_us = mt_get_int(in);
    order.memory_bytes = mt_get_int(in);
    order.background = (enum mt_background)mt_get_uint(in);
    get_flags(in,
              (bool *[]){&order.is_awaited, &order.checkpoints, &order.is_continued,
                         &order.captures_file[0], &order.captures_file[1], &order.has_socket,
                         &order.is_auxiliary, &order.is_followed},
              8);
    order.process = mt_get_u32(in) - 1;
    order.extra_env = mt_get_words(in);
    order.call.payload = mt_get_bytes(in);
    if (order.call.payload.left > 0) {
        order.call.family = mt_get_fixed(in, 8);
        order.call.kind = mt_get_fixed(in, 8);
    }
    return order;
}

struct mt_result mt_result_of(struct mt_ticket ticket, enum mt_outcome outcome,
                              const char *reason) {
    return (struct mt_result){.ticket = ticket,
                              .process = MT_NONE,
                              .outcome = outcome,
                              .exit_code = -1,
                              .cpu_us = -1,
                              .max_rss_bytes = -1,
                              .reason = reason};
}

enum mt_cause mt_result_cause(const struct mt_result *result) {
    if (result->left_background)
        return MT_CAUSE_BACKGROUND;
    return mt_cause_of(result->outcome, result->cause, result->exit_code, result->signal);
}

void mt_result_add_usage(struct mt_result *sum, const struct mt_result *part) {
    if (part->cpu_us >= 0)
        sum->cpu_us = MT_MAX(sum->cpu_us, 0) + part->cpu_us;
    if (part->max_rss_bytes >= 0)
        sum->max_rss_bytes = MT_MAX(sum->max_rss_bytes, 0) + part->max_rss_bytes;
}

void mt_put_result(mt_buf *out, const struct mt_result *result) {
    mt_put_ticket(out, result->ticket);
    mt_put_uint(out, (uint32_t)(result->process + 1));
    mt_put_uint(out, result->outcome);
    mt_put_uint(out, result->cause);
    mt_put_int(out, result->exit_code);
    mt_put_int(out, result->signal);
    mt_put_int(out, result->ended_us);
    mt_put_int(out, result->run_us);
    mt_put_int(out, result->cpu_us);
    mt_put_int(out, result->max_rss_bytes);
    mt_put_uint(out, result->output_offset);
    mt_put_uint(out, result->output_bytes);
    mt_put_text(out, result->reason);
    put_reader(out, result->stamps);
    put_reader(out, result->reply);
    mt_put_uint(out, bits_of((bool[]){result->is_unsaved, result->left_background}, 2));
}

struct mt_result mt_get_result(struct mt_reader *in) {
    struct mt_result result;
    result.ticket = mt_get_ticket(in);
    result.process = mt_get_u32(in) - 1;
    result.outcome = (enum mt_outcome)mt_get_uint(in);
    result.cause = (enum mt_cause)mt_get_uint(in);
    result.exit_code = (int)mt_get_int(in);
    result.signal = (int)mt_get_int(in);
    result.ended_us = mt_get_int(in);
    result.run_us = mt_get_int(in);
    result.cpu_us = mt_get_int(in);
    result.max_rss_bytes = mt_get_int(in);
    result.output_offset = mt_get_uint(in);
    result.output_bytes = mt_get_uint(in);
    result.reason = mt_get_optional_text(in);
    result.stamps = mt_get_bytes(in);
    result.reply = mt_get_bytes(in);
    get_flags(in, (bool *[]){&result.is_unsaved, &result.left_background}, 2);
    return result;
}

void mt_put_output_note(mt_buf *out, struct mt_output_note note) {
    mt_put_ticket(out, note.ticket);
    mt_put_uint(out, note.process);
    mt_put_uint(out, note.bytes);
}

struct mt_output_note mt_get_output_note(struct mt_reader *in) {
    struct mt_output_note note = {.ticket = mt_get_ticket(in)};
    note.process = mt_get_u32(in);
    note.bytes = mt_get_u32(in);
    return note;
}

void mt_put_stop_request(mt_buf *out, const struct mt_stop *stop) {
    mt_put_ticket(out, stop->ticket);
    mt_put_uint(out, stop->outcome);
    mt_put_int(out, stop->signal);
    mt_put_int(out, stop->grace_us);
    mt_put_text(out, stop->reason);
}

struct mt_stop mt_get_stop_request(struct mt_reader *in) {
    struct mt_stop stop;
    stop.ticket = mt_get_ticket(in);
    stop.outcome = (enum mt_outcome)mt_get_uint(in);
    stop.signal = (int)mt_get_int(in);
    stop.grace_us = mt_get_int(in);
    stop.reason = mt_get_text(in);
    return stop;
}

void mt_put_gang_member(mt_buf *out, const struct mt_gang_member *member) {
    mt_put_uint(out, member->id);
    mt_put_uint(out, member->host_id);
    mt_put_text(out, member->host);
    mt_put_uint(out, member->processes);
    mt_put_uint(out, member->slots);
}

struct mt_gang_member mt_get_gang_member(struct mt_reader *in) {
    struct mt_gang_member member;
    member.id = mt_get_u32(in);
    member.host_id = mt_get_u32(in);
    member.host = mt_get_text(in);
    member.processes = mt_get_u32(in);
    member.slots = mt_get_u32(in);
    return member;
}

void mt_put_gang_layout(mt_buf *out, const struct mt_gang_layout *layout) {
    mt_put_uint(out, layout->serial);
    mt_put_uint(out, layout->port_hint);
    for (size_t i = 0; i < MT_COUNT_OF(layout->secret); i++)
        mt_put_uint(out, layout->secret[i]);
    mt_put_uint(out, layout->own_index);
    mt_put_uint(out, layout->is_crowded);
    put_reader(out, layout->members);
}

struct mt_gang_layout mt_get_gang_layout(struct mt_reader *in) {
    struct mt_gang_layout layout;
    layout.serial = mt_get_u32(in);
    layout.port_hint = mt_get_u32(in);
    for (size_t i = 0; i < MT_COUNT_OF(layout.secret); i++)
        layout.secret[i] = mt_get_uint(in);
    layout.own_index = mt_get_u32(in);
    layout.is_crowded = mt_get_uint(in);
    layout.members = mt_get_bytes(in);
    return layout;
}
