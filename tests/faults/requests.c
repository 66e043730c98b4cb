/* Stands in for the socket and the request files, with clients that submit, cancel, wait, leave and
 * talk rubbish. Each has a link of its own. */
#include "api/listener.h"
#include "api/mailbox.h"
#include "api/protocol.h"
#include "model/encoding.h"
#include "simulation.h"

#include <stdlib.h>

enum { SUBMISSION_TOKEN = 7, FIRST_TASK_TOKEN = 1000 };

struct client {
    enum mt_request_kind kind;
    bool is_task;
    uint32_t subject; /* the task that it names, or the number of its submission */
    uint32_t results;
    mt_buf replies;
};

static MT_VEC(struct client) clients;
static mt_buf posted;

void requests_reset(void) {
    MT_EACH (client, clients)
        MT_RELEASE(client->replies);
    clients.count = posted.count = 0;
}

/* Releases the body. */
static void post(struct client client, const char *own_task, uint32_t attempt, mt_buf *body) {
    mt_buf frames = {0};
    size_t begun_at = mt_api_begin(&frames, MT_REQUEST_HELLO, 0);
    mt_put_fixed(&frames, MT_API_VERSION, 2);
    mt_put_fixed(&frames, attempt, 4);
    mt_api_put_text(&frames, own_task);
    mt_frame_end(&frames, begun_at);
    begun_at = mt_api_begin(&frames, (uint8_t)client.kind, 1);
    mt_buf_add(&frames, body->at, body->count);
    mt_frame_end(&frames, begun_at);
    mt_put_link_event(&posted, (struct mt_link_event){MT_LINK_DATA, (uint32_t)clients.count,
                                                      frames.count, frames.at});
    MT_PUSH(clients, client);
    MT_RELEASE(frames);
    MT_RELEASE(*body);
}

static void add_submission(mt_buf *body, char *jobs, uint64_t token) {
    struct mt_error error;
    struct mt_workload *tasks =
        mt_workload_parse("more.json", jobs, &(struct mt_read_options){0}, &error);
    expect(tasks, "%s", error.text);
    mt_put_fixed(body, MT_ENCODED, 1);
    mt_put_fixed(body, token, 8);
    mt_workload_encode(body, tasks);
    mt_workload_destroy(tasks);
}

void request_as_task(const char *id, uint32_t attempt, char *jobs, uint32_t number) {
    mt_buf body = {0};
    add_submission(&body, jobs, FIRST_TASK_TOKEN + number);
    post((struct client){.kind = MT_REQUEST_SUBMIT, .is_task = true, .subject = number}, id,
         attempt, &body);
}

static void ask_about(enum mt_request_kind kind, uint32_t task) {
    const struct mt_workload *workload = truth_workload();
    mt_buf body = {0};
    if (kind != MT_REQUEST_EXPLAIN)
        mt_put_fixed(&body, kind == MT_REQUEST_WAIT ? MT_WANTS_RESULTS : 0, 1);
    mt_def_add_task_id(&body, &workload->defs.at[mt_workload_def_of(workload, task)], task);
    MT_PUSH(body, 0);
    post((struct client){.kind = kind, .subject = task}, NULL, 0, &body);
}

static void disturb_a_client(void) {
    static const uint8_t rubbish[] = {255, 255, 255, 255, 0};
    uint32_t link = below((uint32_t)clients.count);
    if (clients.at[link].kind == MT_REQUEST_WAIT)
        mt_put_link_event(&posted, (struct mt_link_event){below(2) ? MT_LINK_CLOSED : MT_LINK_DATA,
                                                          link, sizeof rubbish, rubbish});
}

void request_something(void) {
    const struct mt_workload *workload = truth_workload();
    if (!workload || workload->task_count == 0 || scenario.is_calm || scenario.has_submitters)
        return;
    ask_about(MT_REQUEST_WAIT, below(workload->task_count));
    if (below(3) == 0)
        disturb_a_client();
    if (scenario.unsubmitted_at > 0 && below(2)) {
        char *rest = mt_format("[%s", mt_buf_text(&scenario.jobs) + scenario.unsubmitted_at);
        mt_buf body = {0};
        /* It is always the same token, so the run must take the tasks only once. */
        add_submission(&body, rest, SUBMISSION_TOKEN);
        post((struct client){.kind = MT_REQUEST_SUBMIT}, NULL, 0, &body);
        free(rest);
    } else {
        ask_about(!scenario.may_cancel ? MT_REQUEST_EXPLAIN
                  : below(8)           ? MT_REQUEST_CANCEL
                                       : MT_REQUEST_STOP,
                  below(workload->task_count));
    }
}

static void take_reply(struct client *client, struct mt_frame reply) {
    if (reply.kind == MT_REPLY_ADDED && client->is_task) {
        submitters_granted(client->subject, truth_workload());
    } else if (reply.kind == MT_REPLY_ADDED) {
        truth_submission_granted();
    } else if (reply.kind == MT_REPLY_CANCELLED) {
        truth_cancel_granted(client->subject);
    } else if (reply.kind == MT_REPLY_RESULT) {
        struct mt_task_result result = mt_api_get_result(&reply.body);
        expect(result.task == client->subject && mt_state_is_final(result.state) &&
                   client->results++ == 0,
               "a client that waits for task %u got a wrong result", client->subject);
    } else if (reply.kind == MT_REPLY_ENDED) {
        expect(client->results == 1, "a wait for task %u ended without its result",
               client->subject);
    }
}

void mt_mailbox_exchange(struct mt_mailbox *mailbox, const char *run_dir, struct mt_reader outgoing,
                         mt_buf *incoming) {
    (void)mailbox, (void)run_dir;
    while (outgoing.left > 0) {
        struct mt_link_event event = mt_get_link_event(&outgoing);
        if (event.news != MT_LINK_DATA)
            continue;
        struct client *client = &clients.at[event.link];
        mt_buf_add(&client->replies, event.data, event.size);
        struct mt_reader stream = mt_reader_of(client->replies.at, client->replies.count);
        for (struct mt_frame reply; mt_api_next(&stream, &reply) == MT_FRAME_WHOLE;)
            take_reply(client, reply);
        mt_buf_drop_front(&client->replies, client->replies.count - stream.left);
        event.news = MT_LINK_TAKEN;
        mt_put_link_event(incoming, event);
    }
    mt_buf_add(incoming, posted.at, posted.count);
    posted.count = 0;
}

void mt_mailbox_open(const char *run_dir) {
    (void)run_dir;
}

struct mt_mailbox *mt_mailbox_create(void) {
    return NULL;
}

void mt_mailbox_destroy(struct mt_mailbox *mailbox) {
    (void)mailbox;
}

struct mt_listener *mt_listener_create(struct mt_loop *loop, const char *name, mt_link_fn *handler,
                                       void *context) {
    (void)loop, (void)name, (void)handler, (void)context;
    return NULL;
}

void mt_listener_destroy(struct mt_listener *listener) {
    (void)listener;
}

void mt_listener_take(struct mt_listener *listener, struct mt_link_event event) {
    (void)listener, (void)event;
    give_up("sockets are not simulated");
}
