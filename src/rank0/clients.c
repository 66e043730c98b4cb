#include "rank0/clients.h"

#include "api/listener.h"
#include "api/mailbox.h"
#include "base/units.h"
#include "os/worker.h"

#include <string.h>

/* Requests come in bursts, so the mailbox is read more often just after one. */
#define QUICKEST_LOOK_US (5 * MT_MILLISECOND_US)
#define SLOWEST_LOOK_US (250 * MT_MILLISECOND_US)
#define LAST_REPLIES_US (5 * MT_SECOND_US)
#define NO_FRAME SIZE_MAX

enum { MOST_PILED_BYTES = 256 << 20 };

/* Any other route is the address of the agent that relays. */
#define BY_SOCKET MT_NONE
#define BY_FILES (MT_NONE - 1)

struct outbox {
    mt_buf frames;
    size_t open_frame;
};

struct client {
    struct mt_client public;
    struct mt_clients *clients;
    uint32_t route, link;
    mt_buf in;
    size_t served; /* of `in` */
    size_t taken;  /* bytes of requests that the other end has yet to hear of */
    struct outbox out;
    size_t sent;    /* of `out` */
    size_t untaken; /* of those that were sent */
    /* Answers that wait for the disk. Those up to `marked` wait for `mark`. */
    struct outbox held;
    size_t marked;
    uint64_t mark;
    bool is_greeted, is_listed, was_congested;
    bool is_cut_off; /* it is served no more */
    bool is_gone;    /* nothing reaches it any more */
};

struct mt_clients {
    const struct mt_run_context *run;
    MT_VEC(struct mt_service) services;
    MT_VEC(struct client *) all;
    MT_VEC(struct client *) busy; /* those that something has happened to */
    struct mt_map place_of_link;
    uint32_t last_serial;
    struct mt_listener *listener;

    struct mt_mailbox *mailbox;
    struct mt_worker *worker;
    mt_buf for_files;
    mt_buf outgoing, incoming; /* the worker thread owns these while it works */
    int64_t next_look_us, last_mail_us;

    int64_t close_by_us; /* 0 until the run has stopped */
};

static struct client *private_of(struct mt_client *client) {
    return (struct client *)client;
}

static uint64_t key_of(uint32_t route, uint32_t link) {
    return (uint64_t)route << 32 | link;
}

static void attend(struct client *client) {
    if (!client->is_listed)
        MT_PUSH(client->clients->busy, client);
    client->is_listed = true;
}

static void take_event(struct mt_clients *clients, uint32_t route, struct mt_link_event event) {
    uint32_t place = mt_map_get(&clients->place_of_link, key_of(route, event.link));
    if (place == MT_NONE && event.news != MT_LINK_DATA)
        return;
    if (place == MT_NONE) {
        place = (uint32_t)clients->all.count;
        mt_map_put(&clients->place_of_link, key_of(route, event.link), place);
        struct client *client = mt_alloc(1, sizeof *client);
        *client = (struct client){.public.serial = ++clients->last_serial,
                                  .clients = clients,
                                  .route = route,
                                  .link = event.link,
                                  .out.open_frame = NO_FRAME,
                                  .held.open_frame = NO_FRAME};
        MT_PUSH(clients->all, client);
    }
    struct client *client = clients->all.at[place];
    attend(client);
    if (event.news == MT_LINK_CLOSED) {
        client->is_gone = true;
    } else if (event.news == MT_LINK_TAKEN) {
        client->untaken -= MT_MIN(event.size, client->untaken);
    } else if (client->in.count + event.size > client->in.capacity &&
               client->in.count > MT_LINK_WINDOW_BYTES && !mt_has_room_for(4 * client->in.count)) {
        mt_client_refuse(&client->public, 0, MT_REFUSED_MALFORMED,
                         "the request is too large for the memory that the run has left");
    } else if (!client->is_cut_off) {
        mt_buf_add(&client->in, event.data, event.size);
        client->taken += event.size;
    }
}

static void on_socket_event(void *context, struct mt_link_event event) {
    take_event(context, BY_SOCKET, event);
}

void mt_clients_relayed(struct mt_clients *clients, mt_address from, struct mt_reader body) {
    take_event(clients, from, mt_get_link_event(&body));
}

void mt_clients_lose_relay(struct mt_clients *clients, mt_address address) {
    MT_EACH (client, clients->all)
        if ((*client)->route == address)
            take_event(clients, address,
                       (struct mt_link_event){.news = MT_LINK_CLOSED, .link = (*client)->link});
}

static void tell(struct client *client, enum mt_link_news news, size_t size, const uint8_t *data) {
    struct mt_clients *clients = client->clients;
    struct mt_link_event event = {news, client->link, size, data};
    if (client->route == BY_SOCKET)
        mt_listener_take(clients->listener, event);
    else if (client->route == BY_FILES)
        mt_put_link_event(&clients->for_files, event);
    else
        mt_put_link_event(
            mt_message_begin(clients->run->transport, client->route, MT_MSG_TO_CLIENT), event);
}

static void end_frame(struct outbox *box) {
    if (box->open_frame != NO_FRAME)
        mt_frame_end(&box->frames, box->open_frame);
    box->open_frame = NO_FRAME;
}

static size_t piled_bytes(const struct client *client) {
    return client->out.frames.count - client->sent + client->untaken + client->held.frames.count;
}

static mt_buf *begin_frame(struct client *client, struct outbox *box, uint8_t kind,
                           uint32_t request) {
    attend(client);
    end_frame(box);
    client->is_cut_off |= piled_bytes(client) > MOST_PILED_BYTES;
    box->open_frame = mt_api_begin(&box->frames, kind, request);
    return &box->frames;
}

mt_buf *mt_client_reply(struct mt_client *client, uint8_t kind, uint32_t request) {
    return begin_frame(private_of(client), &private_of(client)->out, kind, request);
}

mt_buf *mt_client_answer(struct mt_client *client, uint8_t kind, uint32_t request, unsigned flags) {
    struct client *own = private_of(client);
    return begin_frame(own, flags & MT_NO_SYNC ? &own->out : &own->held, kind, request);
}

void mt_client_refuse(struct mt_client *client, uint32_t request, enum mt_refusal cause,
                      const char *details) {
    mt_buf *out = mt_client_reply(client, MT_REPLY_REFUSED, request);
    mt_put_fixed(out, cause, 1);
    mt_api_put_text(out, details);
    private_of(client)->is_cut_off |= cause == MT_REFUSED_MALFORMED || cause == MT_REFUSED_VERSION;
}

bool mt_client_is_congested(struct mt_client *client) {
    bool is_congested = piled_bytes(private_of(client)) > MT_LINK_WINDOW_BYTES;
    private_of(client)->was_congested |= is_congested;
    return is_congested;
}

static void greet(struct client *client, struct mt_frame hello) {
    uint64_t version = mt_get_fixed(&hello.body, 2);
    if (hello.kind == MT_REQUEST_HELLO && !hello.body.bad && version != MT_API_VERSION) {
        mt_client_refuse(&client->public, hello.request, MT_REFUSED_VERSION, NULL);
        return;
    }
    client->public.attempt = (uint32_t)mt_get_fixed(&hello.body, 4);
    const char *task = mt_api_get_text(&hello.body);
    if (hello.kind != MT_REQUEST_HELLO || hello.body.bad) {
        mt_client_refuse(&client->public, hello.request, MT_REFUSED_MALFORMED, NULL);
        return;
    }
    client->is_greeted = true;
    client->public.task_id = *task ? mt_strdup(task) : NULL;
    mt_buf *out = mt_client_reply(&client->public, MT_REPLY_WELCOME, hello.request);
    mt_put_fixed(out, MT_API_VERSION, 2);
    mt_put_fixed(out, client->clients->run->session->number, 4);
}

static void serve_request(struct client *client, struct mt_frame request) {
    const struct mt_clients *clients = client->clients;
    if (!client->is_greeted) {
        greet(client, request);
        return;
    }
    MT_EACH (service, clients->services)
        if (clients->close_by_us == 0 && service->on_request &&
            service->on_request(service->context, &client->public, request))
            return;
    mt_client_refuse(&client->public, request.request,
                     clients->close_by_us ? MT_REFUSED_RUN_ENDED : MT_REFUSED_UNKNOWN_KIND, NULL);
}

/* What a client sent before it left is still served. */
static void serve_client(struct client *client) {
    const struct mt_clients *clients = client->clients;
    if (client->was_congested && piled_bytes(client) <= MT_LINK_WINDOW_BYTES) {
        client->was_congested = false;
        MT_EACH (service, clients->services)
            if (service->on_room)
                service->on_room(service->context, &client->public);
    }
    enum mt_framing framing = MT_FRAME_WHOLE;
    while (framing == MT_FRAME_WHOLE && !client->is_cut_off &&
           (client->is_gone || !mt_client_is_congested(&client->public))) {
        struct mt_reader stream = mt_reader_of(mt_buf_text(&client->in) + client->served,
                                               client->in.count - client->served);
        struct mt_frame request;
        framing = mt_api_next(&stream, &request);
        client->served = client->in.count - stream.left;
        if (framing == MT_FRAME_WHOLE)
            serve_request(client, request);
    }
    if (framing == MT_FRAME_IMPOSSIBLE)
        mt_client_refuse(&client->public, 0, MT_REFUSED_MALFORMED, "a request has at most 1 GiB");
    if (framing != MT_FRAME_INCOMPLETE)
        return;
    if (client->served > 0)
        mt_buf_drop_front(&client->in, client->served);
    client->served = 0;
    if (client->in.count == 0 && client->in.capacity > (size_t)4 * MT_LINK_WINDOW_BYTES)
        MT_RELEASE(client->in);
    if (client->taken >= MT_LINK_WINDOW_BYTES / 2 && !client->is_gone) {
        tell(client, MT_LINK_TAKEN, client->taken, NULL);
        client->taken = 0;
    }
}

/* The caller takes it off the busy list. */
static void release(struct client *client) {
    struct mt_clients *clients = client->clients;
    uint32_t place = mt_map_get(&clients->place_of_link, key_of(client->route, client->link));
    struct client *last = clients->all.at[place] = clients->all.at[--clients->all.count];
    mt_map_put(&clients->place_of_link, key_of(last->route, last->link), place);
    mt_map_remove(&clients->place_of_link, key_of(client->route, client->link));
    MT_RELEASE(client->in);
    MT_RELEASE(client->out.frames);
    MT_RELEASE(client->held.frames);
    free(client->public.task_id);
    free(client);
}

static void send_replies(struct client *client) {
    mt_buf *frames = &client->out.frames;
    end_frame(&client->out);
    size_t size = MT_MIN(frames->count - client->sent, MT_LINK_WINDOW_BYTES - client->untaken);
    if (size == 0 || client->is_gone)
        return;
    client->untaken += size;
    tell(client, MT_LINK_DATA, size, frames->at + client->sent);
    client->sent += size;
    if (client->sent >= frames->count / 2) {
        mt_buf_drop_front(frames, client->sent);
        client->sent = 0;
    }
}

static void dismiss(struct client *client) {
    client->is_listed = true;
    MT_EACH (service, client->clients->services)
        if (service->on_gone)
            service->on_gone(service->context, &client->public);
    send_replies(client);
    if (!client->is_gone)
        tell(client, MT_LINK_CLOSED, 0, NULL);
    release(client);
}

void mt_clients_serve(struct mt_clients *clients) {
    if (mt_recorder_is_congested(clients->run->recorder))
        return;
    for (size_t i = 0; i < clients->busy.count;) {
        struct client *client = clients->busy.at[i];
        serve_client(client);
        if (!client->is_gone && !client->is_cut_off) {
            i++;
            continue;
        }
        clients->busy.at[i] = clients->busy.at[--clients->busy.count];
        dismiss(client);
    }
}

static void release_answers(struct client *client, bool has_failed) {
    struct mt_reader answers = mt_reader_of(client->held.frames.at, client->marked);
    end_frame(&client->out);
    if (!has_failed)
        mt_buf_add(&client->out.frames, answers.at, answers.left);
    for (struct mt_frame frame; has_failed && mt_api_next(&answers, &frame) == MT_FRAME_WHOLE;)
        mt_api_put_refusal(&client->out.frames, frame.request, MT_REFUSED_JOURNAL, NULL);
    mt_buf_drop_front(&client->held.frames, client->marked);
    client->marked = 0;
}

/* The mark is taken here, not when serving, so that it covers the stop that a cancel causes. */
static void answer_when_recorded(struct client *client) {
    struct mt_recorder *recorder = client->clients->run->recorder;
    end_frame(&client->held);
    while (client->held.frames.count > 0) {
        if (client->marked == 0) {
            client->marked = client->held.frames.count;
            client->mark = mt_recorder_mark(recorder);
        }
        if (!mt_recorder_failure(recorder) && !mt_recorder_has_synced(recorder, client->mark))
            return;
        release_answers(client, mt_recorder_failure(recorder) != 0);
    }
}

static void exchange_mail(void *context) {
    struct mt_clients *clients = context;
    mt_mailbox_exchange(clients->mailbox, clients->run->run_dir,
                        mt_reader_of(clients->outgoing.at, clients->outgoing.count),
                        &clients->incoming);
}

static void on_mail(void *context) {
    struct mt_clients *clients = context;
    if (clients->incoming.count + clients->outgoing.count > 0) {
        clients->last_mail_us = mt_now_us();
        clients->next_look_us = clients->last_mail_us + QUICKEST_LOOK_US;
    }
    for (struct mt_reader in = mt_reader_of(clients->incoming.at, clients->incoming.count);
         in.left > 0;)
        take_event(clients, BY_FILES, mt_get_link_event(&in));
    clients->incoming.count = clients->outgoing.count = 0;
}

static int64_t step_mail(struct mt_clients *clients, int64_t now_us, bool looks) {
    if (!mt_worker_is_idle(clients->worker))
        return MT_NEVER;
    if (clients->for_files.count > 0 || (looks && now_us >= clients->next_look_us)) {
        int64_t pause_us = MT_MAX((now_us - clients->last_mail_us) / 4, QUICKEST_LOOK_US);
        clients->next_look_us =
            MT_MIN(now_us + pause_us, mt_next_multiple_us(now_us, SLOWEST_LOOK_US));
        mt_buf empty = clients->outgoing;
        clients->outgoing = clients->for_files;
        clients->for_files = empty;
        mt_worker_submit(clients->worker, exchange_mail, on_mail, clients);
    }
    return clients->next_look_us;
}

/* Returns whether a client needs another turn at once. */
static bool send_all_replies(struct mt_clients *clients) {
    bool can_serve = !mt_recorder_is_congested(clients->run->recorder), is_pressing = false;
    size_t kept = 0;
    MT_EACH (entry, clients->busy) {
        struct client *client = *entry;
        answer_when_recorded(client);
        send_replies(client);
        bool has_unsent = client->sent < client->out.frames.count,
             has_work = client->is_gone || client->is_cut_off ||
                        (has_unsent && client->untaken < MT_LINK_WINDOW_BYTES) ||
                        (client->was_congested && piled_bytes(client) <= MT_LINK_WINDOW_BYTES);
        is_pressing |= has_work && can_serve;
        client->is_listed = has_work || !can_serve || client->held.frames.count > 0;
        if (client->is_listed)
            clients->busy.at[kept++] = client;
    }
    clients->busy.count = kept;
    return is_pressing;
}

int64_t mt_clients_step(struct mt_clients *clients, int64_t now_us) {
    bool is_pressing = send_all_replies(clients);
    int64_t mail_us = step_mail(clients, now_us, true);
    return is_pressing ? now_us : mail_us;
}

bool mt_clients_close(struct mt_clients *clients, int64_t *wake_us) {
    int64_t now_us = mt_now_us();
    if (clients->close_by_us == 0)
        clients->close_by_us = now_us + LAST_REPLIES_US;
    do
        mt_clients_serve(clients);
    while (send_all_replies(clients));
    bool is_holding = false, is_sending = false;
    MT_EACH (client, clients->all) {
        is_holding |= (*client)->held.frames.count > 0;
        is_sending |= (*client)->sent < (*client)->out.frames.count || (*client)->untaken > 0;
    }
    is_sending &= now_us < clients->close_by_us;
    *wake_us = is_sending ? step_mail(clients, now_us, true) : MT_NEVER;
    step_mail(clients, now_us, false);
    return !is_holding && !is_sending && mt_worker_is_idle(clients->worker);
}

struct mt_clients *mt_clients_create(const struct mt_run_context *run) {
    struct mt_clients *clients = mt_alloc(1, sizeof *clients);
    clients->run = run;
    clients->mailbox = mt_mailbox_create();
    clients->worker = mt_worker_create(run->loop);
    clients->listener =
        mt_listener_create(run->loop, run->socket_name.text, on_socket_event, clients);
    return clients;
}

void mt_clients_add_service(struct mt_clients *clients, struct mt_service service) {
    MT_PUSH(clients->services, service);
}

void mt_clients_destroy(struct mt_clients *clients) {
    mt_worker_destroy(clients->worker);
    mt_listener_destroy(clients->listener);
    mt_mailbox_destroy(clients->mailbox);
    while (clients->all.count > 0)
        release(MT_LAST(clients->all));
    MT_RELEASE(clients->all);
    MT_RELEASE(clients->busy);
    MT_RELEASE(clients->services);
    mt_map_release(&clients->place_of_link);
    MT_RELEASE(clients->for_files);
    MT_RELEASE(clients->outgoing);
    MT_RELEASE(clients->incoming);
    free(clients);
}
