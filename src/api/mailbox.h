/* Carries requests to a live run. They go through the run directory, because a login node may share
 * nothing else with the allocation. Rank 0 renames NAME.request to NAME.taken, and removes that
 * once it has written NAME.answer. A new start of the run empties the folder, and waiting clients
 * ask again, so a request must do no harm when it is repeated. */
#ifndef MT_API_MAILBOX_H
#define MT_API_MAILBOX_H

#include "base/buf.h"
#include "base/error.h"

/* A client may be of another version than the run, so these values must never change. */
enum mt_request_kind {
    MT_REQUEST_SUBMIT = 1,   /* 8 bytes of token, the attempt of the task that asks, a workload */
    MT_REQUEST_CANCEL_TASKS, /* the tasks' ids */
    MT_REQUEST_CANCEL_RUN,
    MT_REQUEST_EXPLAIN, /* an id */
    /* From a task of this run: its id, and then the same as MT_REQUEST_SUBMIT. */
    MT_REQUEST_SUBMIT_AS_TASK,
};

struct mt_answer {
    bool is_refusal;
    mt_buf text, warnings; /* lines */
};

struct mt_request {
    char *name;
    const char *flaw; /* why it cannot be served, or NULL */
    uint8_t kind;
    mt_buf body;
    struct mt_answer answer;
};

typedef MT_VEC(struct mt_request) mt_requests;

/* Rank 0 calls the next three, which all block. */
void mt_mailbox_open(const char *run_dir); /* makes the folder, or empties it */
/* Appends the new requests, oldest first. */
void mt_mailbox_take(const char *run_dir, mt_requests *requests);
/* Writes the answers to the requests, and empties the list. */
void mt_mailbox_answer(const char *run_dir, mt_requests *requests);

/* Sends a request, and waits while the run lives, for at most `patience_us` or until SIGINT or
 * SIGTERM. Returns true only if the request was granted, and then `text` has the answer's lines. */
bool mt_mailbox_ask(const char *run_dir, enum mt_request_kind kind, const mt_buf *body,
                    int64_t patience_us, struct mt_answer *answer, struct mt_error *error);
void mt_answer_release(struct mt_answer *answer);
/* Differs between processes and between calls. */
uint64_t mt_unique_token(void);

#endif
