#include "rank0/relay_attempts.h"

#include "base/map.h"

#include <signal.h>

enum standing {
    FREE,
    LED,      /* the present leader knows it */
    ORPHANED, /* no leader does */
    OFFERED,
    ENDING,
};

/* Messages that a new leader sends again when it hears an attempt's story. */
enum { GO, END, SHELL, REPEATED_KINDS };

struct member {
    uint32_t rank;
    bool is_done; /* it has sent its result, or is lost */
    uint32_t sent[REPEATED_KINDS], to_skip[REPEATED_KINDS];
};

/* Output that an agent has sent for a client, and that the leader has not taken yet. */
struct untaken {
    uint32_t rank;
    struct mt_output_note note;
};

struct attempt {
    enum standing standing;
    struct mt_ticket own, led; /* as the agents know it, and the leader */
    uint64_t serial;
    int64_t ordered_us;
    bool is_gang, spans_jobs, is_paused;
    MT_VEC(struct member) members;
    MT_VEC(struct untaken) untaken;
    mt_buf input_wish; /* the MT_MSG_OUTPUT by which it waits for a piece of its stdin, or empty */
    uint32_t input_rank;
    mt_buf warrant;
    mt_buf story; /* a time, a rank, an mt_message and the bytes of its body, for each message */
};

struct mt_relay_attempts {
    struct mt_transport *agents;
    struct mt_channel *leader; /* or NULL */
    int64_t grace_us;
    uint32_t ticket_offset;
    MT_VEC(struct attempt) all;
    mt_ids free;
    struct mt_map by_own, by_led;
    struct mt_map own_bookings; /* by the leader's, for those that it has adopted */
    uint64_t next_serial;
    bool owes_report, owes_all_clear;
};

struct mt_relay_attempts *mt_relay_attempts_create(struct mt_transport *agents, int64_t grace_us) {
    struct mt_relay_attempts *attempts = mt_alloc(1, sizeof *attempts);
    *attempts = (struct mt_relay_attempts){.agents = agents, .grace_us = grace_us};
    return attempts;
}

void mt_relay_attempts_destroy(struct mt_relay_attempts *attempts) {
    MT_EACH (attempt, attempts->all) {
        MT_RELEASE(attempt->members);
        MT_RELEASE(attempt->untaken);
        MT_RELEASE(attempt->input_wish);
        MT_RELEASE(attempt->warrant);
        MT_RELEASE(attempt->story);
    }
    MT_RELEASE(attempts->all);
    MT_RELEASE(attempts->free);
    mt_map_release(&attempts->by_own);
    mt_map_release(&attempts->by_led);
    mt_map_release(&attempts->own_bookings);
    free(attempts);
}

static uint64_t key_of(struct mt_ticket ticket) {
    return (uint64_t)ticket.task << 32 | ticket.attempt;
}

static struct attempt *find(const struct mt_relay_attempts *attempts, const struct mt_map *map,
                            struct mt_ticket ticket) {
    uint32_t place = mt_map_get(map, key_of(ticket));
    return place == MT_NONE ? NULL : &attempts->all.at[place];
}

static uint32_t place_of(const struct mt_relay_attempts *attempts, const struct attempt *attempt) {
    return (uint32_t)(attempt - attempts->all.at);
}

static void forget(struct mt_relay_attempts *attempts, struct attempt *attempt) {
    if (!attempt)
        return;
    mt_map_remove(&attempts->by_own, key_of(attempt->own));
    if (attempt->standing == LED)
        mt_map_remove(&attempts->by_led, key_of(attempt->led));
    attempt->standing = FREE;
    attempt->members.count = attempt->untaken.count = 0;
    attempt->input_wish.count = attempt->warrant.count = attempt->story.count = 0;
    MT_PUSH(attempts->free, place_of(attempts, attempt));
}

static struct member *member_of(const struct attempt *attempt, uint32_t rank) {
    MT_EACH (member, attempt->members)
        if (member->rank == rank)
            return member;
    return NULL;
}

static bool is_over(const struct attempt *attempt) {
    MT_EACH (member, attempt->members)
        if (!member->is_done)
            return false;
    return true;
}

static uint32_t own_booking(const struct mt_relay_attempts *attempts, uint32_t led) {
    uint32_t adopted = mt_map_get(&attempts->own_bookings, led);
    return adopted != MT_NONE ? adopted : led + attempts->ticket_offset;
}

/* Where a message has its ticket. Returns false if it has none. Without a default, the compiler
 * asks about each new type. */
static bool seek_ticket(enum mt_message type, struct mt_reader *body) {
    switch (type) {
    case MT_MSG_RESULT:
    case MT_MSG_GANG_NEWS:
    case MT_MSG_FOR_MEMBER:
        mt_get_uint(body);
        return true;
    case MT_MSG_SAVED:
    case MT_MSG_RETURNED:
    case MT_MSG_GANG_READY:
    case MT_MSG_SHELL_WANTED:
    case MT_MSG_OUTPUT:
    case MT_MSG_RUN:
    case MT_MSG_RUN_ALIKE:
    case MT_MSG_STOP:
    case MT_MSG_PAUSE:
    case MT_MSG_GANG_PREPARE:
    case MT_MSG_GANG_GO:
    case MT_MSG_GANG_END:
    case MT_MSG_GANG_WIRING:
    case MT_MSG_SHELL:
    case MT_MSG_OUTPUT_TAKEN:
    case MT_MSG_INPUT:
        return true;
    case MT_MSG_HELLO:
    case MT_MSG_READY:
    case MT_MSG_ALIVE:
    case MT_MSG_LEAVING:
    case MT_MSG_WARNED:
    case MT_MSG_FROM_CLIENT:
    case MT_MSG_WELCOME:
    case MT_MSG_PING:
    case MT_MSG_PING_ANSWERED:
    case MT_MSG_RECALL:
    case MT_MSG_TO_CLIENT:
    case MT_MSG_END_WORKERS:
    case MT_MSG_EXIT:
        break;
    }
    return false;
}

static void copy_with_ticket(mt_buf *out, enum mt_message type, struct mt_reader body,
                             struct mt_ticket ticket) {
    struct mt_reader rest = body;
    seek_ticket(type, &rest);
    mt_buf_add(out, body.at, body.left - rest.left);
    mt_get_ticket(&rest);
    mt_put_ticket(out, ticket);
    mt_buf_add(out, rest.at, rest.left);
}

static mt_buf *to_leader(struct mt_relay_attempts *attempts, uint32_t rank, enum mt_message type) {
    mt_buf *out = mt_channel_begin(attempts->leader, MT_JOB_MESSAGE);
    mt_put_uint(out, rank);
    mt_put_uint(out, type);
    return out;
}

static void dismiss_if_over(struct mt_relay_attempts *attempts, struct attempt *attempt) {
    if (attempt->standing != ENDING || !is_over(attempt))
        return;
    MT_EACH (member, attempt->members) {
        if (!attempt->is_gang || member->sent[END] > 0)
            continue;
        mt_buf *out = mt_message_begin(attempts->agents, member->rank, MT_MSG_GANG_END);
        mt_put_ticket(out, attempt->own);
        mt_put_uint(out, false);
    }
    forget(attempts, attempt);
}

static void end(struct mt_relay_attempts *attempts, struct attempt *attempt) {
    attempt->standing = ENDING;
    MT_EACH (member, attempt->members)
        if (!member->is_done)
            mt_put_stop_request(mt_message_begin(attempts->agents, member->rank, MT_MSG_STOP),
                                &(struct mt_stop){attempt->own, MT_OUTCOME_INTERRUPTED, SIGTERM,
                                                  attempts->grace_us, "the run has a new leader"});
    dismiss_if_over(attempts, attempt);
}

static void let_output_go_on(struct mt_relay_attempts *attempts, struct untaken untaken) {
    mt_put_output_note(mt_message_begin(attempts->agents, untaken.rank, MT_MSG_OUTPUT_TAKEN),
                       untaken.note);
}

/* Adds to what is untaken of one process's output, or takes from it. */
static void count_output(struct attempt *attempt, uint32_t rank, struct mt_reader body, int sign) {
    struct mt_output_note note = mt_get_output_note(&body);
    MT_EACH (untaken, attempt->untaken) {
        if (untaken->rank == rank && untaken->note.process == note.process) {
            untaken->note.bytes += (uint32_t)sign * note.bytes;
            return;
        }
    }
    if (sign > 0)
        MT_PUSH(attempt->untaken, (struct untaken){rank, note});
}

static void note_output(struct mt_relay_attempts *attempts, struct attempt *attempt, uint32_t rank,
                        struct mt_reader body) {
    struct mt_reader in = body;
    struct mt_output_note note = mt_get_output_note(&in);
    if (attempt && mt_get_uint(&in) == MT_WANTS_INPUT) {
        attempt->input_rank = rank;
        mt_buf_add(&attempt->input_wish, body.at, body.left);
    } else if (attempt && attempt->standing == LED) {
        count_output(attempt, rank, body, 1);
    } else {
        let_output_go_on(attempts, (struct untaken){rank, note});
    }
}

/* A piece of its stdin that was on its way is lost, unless that is the first, which is a copy. */
static bool may_have_lost_input(const struct attempt *attempt) {
    return attempt->standing == LED && attempt->input_wish.count > 0 &&
           !MT_LAST(attempt->input_wish) && !is_over(attempt);
}

void mt_relay_attempts_from_agent(struct mt_relay_attempts *attempts, uint32_t rank,
                                  enum mt_message type, struct mt_reader body) {
    struct mt_reader in = body;
    if (!seek_ticket(type, &in)) {
        if (attempts->leader)
            mt_buf_add(to_leader(attempts, rank, type), body.at, body.left);
        return;
    }
    struct attempt *attempt = find(attempts, &attempts->by_own, mt_get_ticket(&in));
    struct member *member = attempt ? member_of(attempt, rank) : NULL;
    bool is_led = member && attempt->standing == LED;
    if (is_led)
        copy_with_ticket(to_leader(attempts, rank, type), type, body, attempt->led);
    if (type == MT_MSG_OUTPUT)
        note_output(attempts, member ? attempt : NULL, rank, body);
    if (!member || type == MT_MSG_OUTPUT || type == MT_MSG_FOR_MEMBER)
        return;
    if (type == MT_MSG_RETURNED && attempt->standing != OFFERED) {
        forget(attempts, attempt);
        return;
    }
    member->is_done |= type == MT_MSG_RESULT || type == MT_MSG_RETURNED;
    mt_put_int(&attempt->story, mt_now_us());
    mt_put_uint(&attempt->story, rank);
    mt_put_uint(&attempt->story, type);
    mt_put_bytes(&attempt->story, body.at, body.left);
    dismiss_if_over(attempts, attempt);
}

static bool is_repeated(struct member *member, enum mt_message type) {
    int kind = type == MT_MSG_GANG_GO    ? GO
               : type == MT_MSG_GANG_END ? END
               : type == MT_MSG_SHELL    ? SHELL
                                         : -1;
    if (kind < 0)
        return false;
    if (member->to_skip[kind] > 0)
        return member->to_skip[kind]--;
    member->sent[kind]++;
    return false;
}

void mt_relay_attempts_to_agent(struct mt_relay_attempts *attempts, uint32_t rank,
                                enum mt_message type, struct mt_reader body) {
    struct mt_reader in = body;
    if (type == MT_MSG_RECALL) {
        mt_put_uint(mt_message_begin(attempts->agents, rank, type),
                    own_booking(attempts, mt_get_u32(&in)));
        return;
    }
    struct mt_ticket ticket = {.booking = MT_NONE};
    if (seek_ticket(type, &in))
        ticket = mt_get_ticket(&in);
    if (ticket.booking == MT_NONE) {
        mt_buf_add(mt_message_begin(attempts->agents, rank, type), body.at, body.left);
        return;
    }
    struct attempt *attempt = find(attempts, &attempts->by_led, ticket);
    if (!attempt)
        return;
    if (type == MT_MSG_RUN || type == MT_MSG_GANG_PREPARE) {
        attempt->is_gang = type == MT_MSG_GANG_PREPARE;
        MT_PUSH(attempt->members, (struct member){.rank = rank});
    } else if (type == MT_MSG_PAUSE) {
        attempt->is_paused = mt_get_uint(&in);
    } else if (type == MT_MSG_INPUT) {
        attempt->input_wish.count = 0;
    } else if (type == MT_MSG_OUTPUT_TAKEN) {
        count_output(attempt, rank, body, -1);
    }
    struct member *member = member_of(attempt, rank);
    if (member && !is_repeated(member, type))
        copy_with_ticket(mt_message_begin(attempts->agents, rank, type), type, body, attempt->own);
}

static void add(struct mt_relay_attempts *attempts, struct mt_reader body) {
    struct mt_ticket ticket = mt_get_ticket(&body);
    /* An order that was queued on a lost agent is sent again under the same number. */
    forget(attempts, find(attempts, &attempts->by_led, ticket));
    if (attempts->free.count == 0) {
        MT_PUSH(attempts->free, (uint32_t)attempts->all.count);
        MT_PUSH(attempts->all, (struct attempt){0});
    }
    uint32_t place = attempts->free.at[--attempts->free.count];
    struct attempt *attempt = &attempts->all.at[place];
    attempt->standing = LED;
    attempt->led = ticket;
    attempt->own = (struct mt_ticket){own_booking(attempts, ticket.booking),
                                      ticket.task + attempts->ticket_offset, ticket.attempt};
    attempt->serial = attempts->next_serial++;
    attempt->ordered_us = mt_now_us();
    attempt->is_gang = attempt->is_paused = false;
    attempt->spans_jobs = mt_get_uint(&body);
    mt_buf_add(&attempt->warrant, body.at, body.left);
    mt_map_put(&attempts->by_led, key_of(attempt->led), place);
    mt_map_put(&attempts->by_own, key_of(attempt->own), place);
}

static void retell(struct mt_relay_attempts *attempts, const struct attempt *attempt) {
    for (struct mt_reader in = mt_reader_of(attempt->story.at, attempt->story.count);
         in.left > 0;) {
        int64_t age_us = mt_now_us() - mt_get_int(&in);
        uint32_t rank = mt_get_u32(&in);
        enum mt_message type = (enum mt_message)mt_get_uint(&in);
        struct mt_reader body = mt_get_bytes(&in);
        mt_buf *out = to_leader(attempts, rank, type);
        if (type != MT_MSG_RESULT) {
            copy_with_ticket(out, type, body, attempt->led);
            continue;
        }
        mt_put_int(out, mt_get_int(&body) + age_us); /* the agent's clock has gone on too */
        mt_get_ticket(&body);
        mt_put_ticket(out, attempt->led);
        mt_buf_add(out, body.at, body.left);
    }
}

/* The new leader does not know of a suspension, and suspends the task again if it has to. */
static void adopt(struct mt_relay_attempts *attempts, struct attempt *attempt,
                  struct mt_ticket ticket) {
    attempt->standing = LED;
    attempt->led = ticket;
    mt_map_put(&attempts->by_led, key_of(ticket), place_of(attempts, attempt));
    if (!is_over(attempt))
        mt_map_put(&attempts->own_bookings, ticket.booking, attempt->own.booking);
    MT_EACH (member, attempt->members) {
        for (int kind = 0; kind < REPEATED_KINDS; kind++)
            member->to_skip[kind] = member->sent[kind];
        if (!attempt->is_paused)
            continue;
        mt_buf *out = mt_message_begin(attempts->agents, member->rank, MT_MSG_PAUSE);
        mt_put_ticket(out, attempt->own);
        mt_put_uint(out, false);
    }
    attempt->is_paused = false;
    if (attempt->input_wish.count > 0)
        copy_with_ticket(to_leader(attempts, attempt->input_rank, MT_MSG_OUTPUT), MT_MSG_OUTPUT,
                         mt_reader_of(attempt->input_wish.at, attempt->input_wish.count), ticket);
    retell(attempts, attempt);
}

void mt_relay_attempts_take(struct mt_relay_attempts *attempts, enum mt_job_frame type,
                            struct mt_reader body) {
    if (type == MT_JOB_WARRANT) {
        add(attempts, body);
    } else if (type == MT_JOB_RECORDED) {
        struct mt_ticket ticket = {.task = mt_get_u32(&body)};
        ticket.attempt = mt_get_u32(&body);
        forget(attempts, find(attempts, &attempts->by_led, ticket));
    } else if (type == MT_JOB_VERDICT) {
        struct attempt *attempt = &attempts->all.at[mt_get_u32(&body)];
        struct mt_ticket ticket = mt_get_ticket(&body);
        if (ticket.booking == MT_NONE)
            end(attempts, attempt);
        else
            adopt(attempts, attempt, ticket);
    }
}

void mt_relay_attempts_follow(struct mt_relay_attempts *attempts, struct mt_channel *leader,
                              uint32_t ticket_offset) {
    attempts->leader = leader;
    attempts->ticket_offset = ticket_offset;
    attempts->owes_report = attempts->owes_all_clear = true;
}

void mt_relay_attempts_lose_leader(struct mt_relay_attempts *attempts) {
    attempts->leader = NULL;
    attempts->owes_report = attempts->owes_all_clear = false;
    mt_map_release(&attempts->by_led);
    mt_map_release(&attempts->own_bookings);
    struct mt_map unfinished = {0};
    MT_EACH (attempt, attempts->all) {
        if (attempt->standing != LED && attempt->standing != OFFERED)
            continue;
        bool is_damaged = may_have_lost_input(attempt);
        attempt->standing = ORPHANED;
        MT_EACH (untaken, attempt->untaken)
            let_output_go_on(attempts, *untaken);
        attempt->untaken.count = 0;
        /* A gang whose orders were cut short would wait for the missing members for ever. */
        bool is_unfinished_gang = attempt->is_gang && !is_over(attempt);
        if (attempt->members.count == 0 || attempt->spans_jobs || is_damaged ||
            (is_unfinished_gang && attempt->members.at[0].sent[GO] == 0))
            end(attempts, attempt);
        else if (!is_over(attempt) && mt_map_tally(&unfinished, attempt->own.booking) == 1)
            mt_put_uint(
                mt_message_begin(attempts->agents, attempt->members.at[0].rank, MT_MSG_RECALL),
                attempt->own.booking);
    }
    mt_map_release(&unfinished);
}

void mt_relay_attempts_lose_agent(struct mt_relay_attempts *attempts, uint32_t rank) {
    MT_EACH (attempt, attempts->all) {
        struct member *member = member_of(attempt, rank);
        if (!member)
            continue;
        member->is_done = true;
        member->sent[END]++;
        if (attempt->standing == LED && !attempt->is_gang)
            forget(attempts, attempt);
        else
            dismiss_if_over(attempts, attempt);
    }
}

static bool has_queued_orders(const struct mt_relay_attempts *attempts) {
    struct mt_map unfinished = {0};
    bool has_queued = false;
    MT_EACH (attempt, attempts->all)
        has_queued |= attempt->standing == ORPHANED && !is_over(attempt) &&
                      mt_map_tally(&unfinished, attempt->own.booking) > 0;
    mt_map_release(&unfinished);
    return has_queued;
}

static int compare_serials(const void *a, const void *b) {
    return MT_COMPARE((*(struct attempt *const *)a)->serial, (*(struct attempt *const *)b)->serial);
}

static void offer_all(struct mt_relay_attempts *attempts) {
    MT_VEC(struct attempt *) orphans = {0};
    MT_EACH (attempt, attempts->all)
        if (attempt->standing == ORPHANED)
            MT_PUSH(orphans, attempt);
    mt_sort((void *)orphans.at, orphans.count, sizeof(struct attempt *), compare_serials);
    MT_EACH (each, orphans) {
        struct attempt *attempt = *each;
        attempt->standing = OFFERED;
        mt_put_offer(mt_channel_begin(attempts->leader, MT_JOB_OFFER),
                     &(struct mt_offer){place_of(attempts, attempt), attempt->own.task,
                                        attempt->own.attempt, mt_now_us() - attempt->ordered_us,
                                        is_over(attempt),
                                        mt_reader_of(attempt->warrant.at, attempt->warrant.count)});
    }
    MT_RELEASE(orphans);
}

void mt_relay_attempts_report(struct mt_relay_attempts *attempts) {
    if (attempts->owes_report && !has_queued_orders(attempts)) {
        offer_all(attempts);
        mt_channel_begin(attempts->leader, MT_JOB_REPORTED);
        attempts->owes_report = false;
    }
    if (attempts->owes_report || !attempts->owes_all_clear)
        return;
    MT_EACH (attempt, attempts->all)
        if (attempt->standing == OFFERED || attempt->standing == ENDING)
            return;
    mt_channel_begin(attempts->leader, MT_JOB_ALL_CLEAR);
    attempts->owes_all_clear = false;
}

bool mt_relay_attempts_are_running(const struct mt_relay_attempts *attempts) {
    MT_EACH (attempt, attempts->all)
        if (!is_over(attempt))
            return true;
    return false;
}

bool mt_relay_attempts_are_recorded(const struct mt_relay_attempts *attempts) {
    return attempts->free.count == attempts->all.count;
}
