#include "cli/asking.h"

#include "base/text.h"

mt_buf *mt_asking_begin(struct mt_asking *asking, const char *run_dir, enum mt_request_kind kind) {
    asking->connection = (struct mt_connection){.run_dir = run_dir, .deadline_us = MT_NEVER};
    asking->begun_at = mt_api_begin(&asking->request, (uint8_t)kind, MT_ASKING_NUMBER);
    return &asking->request;
}

static void describe_refusal(enum mt_refusal cause, const char *details, struct mt_error *error) {
    switch (cause) {
    case MT_REFUSED_TASKS:
    case MT_REFUSED_NAME:
    case MT_REFUSED_FILE:
        mt_error_set(error, "%s", details);
        break;
    case MT_REFUSED_REPLAY:
        mt_error_set(error, "the run is a --replay, which would only sleep for these tasks");
        break;
    case MT_REFUSED_OLD_ATTEMPT:
        mt_error_set(error,
                     "this is not the latest attempt of a task \"%.200s\" of the run; nothing was "
                     "added",
                     details);
        break;
    case MT_REFUSED_OWN_TASK:
        mt_error_set(error, "task \"%.200s\" cannot wait for itself, or for what comes after it",
                     details);
        break;
    case MT_REFUSED_DEADLOCK:
        mt_error_set(error, "this wait could never end: %s", details);
        break;
    case MT_REFUSED_JOURNAL:
        mt_error_set(error, "the run cannot write its journal, so it may forget this request");
        break;
    default:
        mt_error_set(error, "the run cannot take this request: %s",
                     *details ? details : "it may be of another version of mtsched");
    }
}

static enum mt_contact follow_replies(struct mt_asking *asking) {
    bool was_sent_before = asking->was_sent;
    if (asking->prepare && !asking->prepare(asking))
        return MT_CONTACT_FAILED;
    asking->was_sent = true;
    enum mt_contact contact = mt_connection_send(&asking->connection, &asking->request);
    while (contact == MT_CONTACT_MADE) {
        struct mt_frame reply;
        contact = mt_connection_next(&asking->connection, &reply);
        if (contact == MT_CONTACT_INPUT) {
            asking->on_input(asking);
            contact = MT_CONTACT_MADE;
        } else if (contact == MT_CONTACT_SIGNALLED && asking->on_signal &&
                   asking->on_signal(asking)) {
            contact = MT_CONTACT_MADE;
        } else if (contact == MT_CONTACT_MADE && reply.kind != MT_REPLY_REFUSED) {
            if (asking->on_reply(asking, reply))
                break;
        } else if (contact == MT_CONTACT_MADE) {
            enum mt_refusal cause = (enum mt_refusal)mt_get_fixed(&reply.body, 1);
            /* The connection is about to end, and `launch` may then start the run again. */
            if (cause == MT_REFUSED_RUN_ENDED) {
                asking->was_sent = was_sent_before || reply.request != MT_ASKING_NUMBER;
                continue;
            }
            asking->refusal = cause;
            describe_refusal(cause, mt_api_get_text(&reply.body), &asking->error);
            return MT_CONTACT_FAILED;
        }
    }
    return contact;
}

static void describe_silence(struct mt_asking *asking, enum mt_contact contact) {
    const char *run_dir = asking->connection.run_dir,
               *why = contact == MT_CONTACT_NOT_LIVE ? "the run ended before it answered"
                                                     : "gave up waiting for the run's answer";
    if (contact == MT_CONTACT_NOT_LIVE && !asking->connection.has_seen_run)
        mt_error_set(
            &asking->error,
            "no run is live in %s; start it again first, with --stay if it has nothing left to do",
            run_dir);
    else if (asking->was_sent)
        mt_error_set(&asking->error,
                     "%s; `mtsched report %s` shows whether the request took effect", why, run_dir);
    else
        mt_error_set(&asking->error, "%s; nothing was done", why);
}

enum mt_contact mt_ask(struct mt_asking *asking) {
    mt_frame_end(&asking->request, asking->begun_at);
    enum mt_contact contact;
    do {
        contact = mt_connection_open(&asking->connection, &asking->error);
        if (contact == MT_CONTACT_MADE)
            contact = follow_replies(asking);
        mt_connection_close(&asking->connection);
        if (contact == MT_CONTACT_LOST && mt_connection_signal())
            contact = MT_CONTACT_SIGNALLED;
    } while (contact == MT_CONTACT_LOST);
    if (contact != MT_CONTACT_MADE && contact != MT_CONTACT_FAILED)
        describe_silence(asking, contact);
    MT_RELEASE(asking->request);
    return contact;
}

enum mt_warning mt_print_warning(struct mt_frame warning) {
    enum mt_warning kind = (enum mt_warning)mt_get_fixed(&warning.body, 1);
    const char *id = mt_api_get_text(&warning.body), *details = mt_api_get_text(&warning.body);
    if (kind == MT_WARNING_MISFIT)
        mt_say("warning: task \"%s\" cannot run here: %s", id, details);
    else if (kind == MT_WARNING_STOPPING)
        mt_say("warning: the run is stopping; they start when it is continued");
    else
        mt_say("%s", details);
    return kind;
}
