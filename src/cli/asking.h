/* Sends one request to a live run and follows its replies, across restarts by `launch`. */
#ifndef MT_CLI_ASKING_H
#define MT_CLI_ASKING_H

#include "api/connection.h"

enum { MT_ASKING_NUMBER = 1 }; /* of the request */

struct mt_asking {
    struct mt_connection connection;
    mt_buf request; /* a frame */
    size_t begun_at;
    /* Gets each reply but a refusal, and returns whether that was the last. */
    bool (*on_reply)(struct mt_asking *asking, struct mt_frame reply);
    /* These may be NULL. The first comes before each sending, and may fail. The second returns
     * whether to go on after a signal. */
    bool (*prepare)(struct mt_asking *asking);
    bool (*on_signal)(struct mt_asking *asking);
    void (*on_input)(struct mt_asking *asking); /* for a connection that `awaits_stdin` */
    void *context;

    bool was_sent;
    enum mt_refusal refusal; /* or 0 */
    struct mt_error error;
};

/* Write the request's body into the returned buffer. */
mt_buf *mt_asking_begin(struct mt_asking *asking, const char *run_dir, enum mt_request_kind kind);
/* Returns MT_CONTACT_MADE after the last reply. Otherwise `error` says what went wrong. */
enum mt_contact mt_ask(struct mt_asking *asking);

/* Prints an MT_REPLY_WARNING, and returns its kind. */
enum mt_warning mt_print_warning(struct mt_frame warning);

#endif
