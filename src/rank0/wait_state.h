/* The state behind waits.h. Only waits.c and deadlock.c include this. */
#ifndef MT_RANK0_WAIT_STATE_H
#define MT_RANK0_WAIT_STATE_H

#include "rank0/awaited.h"
#include "rank0/waits.h"

/* Output that has been passed on. Its process gets no room for more until the client has. */
struct passed_output {
    mt_address agent;
    struct mt_output_note note;
};

/* An adopted task's wish for input, which has come before its client is back. */
struct early_wish {
    struct passed_output from;
    uint8_t is_first;
};

struct mt_wait {
    struct mt_client *client;
    struct mt_wait *next, *previous; /* of that client */
    size_t place;                    /* among all waits */
    uint32_t request;
    unsigned flags;
    uint32_t own_task; /* the client's, or MT_NONE */
    bool is_for_all, is_listed, is_outdated;
    mt_buf names;
    mt_spans spans;
    uint32_t unfinished, counts[MT_STATE_COUNT];
    mt_spans owed; /* tasks that had ended before it began, whose results are yet to be sent */
    MT_VEC(struct passed_output) passed;
    struct passed_output reader; /* the process that wants the client's input */
    uint32_t input_serial;       /* of its last wish, so that a piece reaches no later attempt */
};

/* One span of a wait. Those for one task, or one definition, form a chain. */
struct entry {
    struct mt_wait *wait;
    uint32_t first_task, count, next;
};

struct ending {
    enum mt_cause cause;
    int signal, exit_code;
    char *reason;
};

typedef MT_VEC(struct mt_wait *) wait_list;

struct mt_waits {
    const struct mt_run_context *run;
    struct mt_attempt_log *log;
    struct mt_lenders lenders;
    uint32_t free_lenders; /* clients that lend without saying what they wait for */
    struct mt_broods broods;
    MT_VEC(struct entry) entries;
    mt_ids free_entries;
    struct mt_map chains;
    wait_list all, for_all, changed;
    MT_VEC(struct ending) endings; /* of the last attempts of watched tasks */
    struct mt_map ending_of_task;
    MT_VEC(struct early_wish) early_wishes;
    mt_buf id;
    bool any_awaits_cut, is_closed;
};

static inline bool mt_wait_lends(const struct mt_wait *wait) {
    return wait->own_task != MT_NONE && (wait->flags & MT_LENDS);
}

/* Frees the wait, and tells its client nothing. */
void mt_wait_forget(struct mt_waits *waits, struct mt_wait *wait);

#endif
