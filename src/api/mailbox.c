#include "api/mailbox.h"

#include "api/protocol.h"
#include "api/request_files.h"
#include "base/map.h"
#include "base/units.h"
#include "os/loop.h"

#define LONGEST_SILENCE_US (30 * MT_SECOND_US)

struct box {
    uint64_t name;
    uint32_t link, next_request, next_answer;
    size_t untaken;   /* of the bytes that it has passed on */
    size_t in_flight; /* the size of the answer that the client has yet to remove */
    mt_buf out;
    int64_t silence_us;
    bool is_answer_there, is_request_there, is_closed;
};

struct mt_mailbox {
    MT_VEC(struct box) boxes;
    struct mt_map by_name, by_link;
    uint32_t last_link;
    int64_t last_look_us;
    mt_pieces pieces;
    mt_buf data;
};

void mt_mailbox_open(const char *run_dir) {
    mt_pieces pieces = {0};
    mt_pieces_make_folder(run_dir);
    mt_pieces_list(run_dir, &pieces);
    MT_EACH (piece, pieces)
        mt_piece_remove(run_dir, *piece);
    MT_RELEASE(pieces);
}

struct mt_mailbox *mt_mailbox_create(void) {
    return mt_alloc(1, sizeof(struct mt_mailbox));
}

void mt_mailbox_destroy(struct mt_mailbox *mailbox) {
    MT_EACH (box, mailbox->boxes)
        MT_RELEASE(box->out);
    MT_RELEASE(mailbox->boxes);
    mt_map_release(&mailbox->by_name);
    mt_map_release(&mailbox->by_link);
    MT_RELEASE(mailbox->pieces);
    MT_RELEASE(mailbox->data);
    free(mailbox);
}

static void put_in_place(struct mt_mailbox *mailbox, struct box box, size_t place) {
    mailbox->boxes.at[place] = box;
    mt_map_put(&mailbox->by_name, box.name, (uint32_t)place);
    mt_map_put(&mailbox->by_link, box.link, (uint32_t)place);
}

static void forget(struct mt_mailbox *mailbox, size_t place) {
    struct box box = mailbox->boxes.at[place];
    put_in_place(mailbox, mailbox->boxes.at[--mailbox->boxes.count], place);
    mt_map_remove(&mailbox->by_name, box.name);
    mt_map_remove(&mailbox->by_link, box.link);
    MT_RELEASE(box.out);
}

static void take_event(struct mt_mailbox *mailbox, struct mt_link_event event) {
    uint32_t place = mt_map_get(&mailbox->by_link, event.link);
    if (place == MT_NONE)
        return;
    struct box *box = &mailbox->boxes.at[place];
    if (event.news == MT_LINK_DATA)
        mt_buf_add(&box->out, event.data, event.size);
    else if (event.news == MT_LINK_TAKEN)
        box->untaken -= event.size;
    else
        box->is_closed = true;
}

static void note_piece(struct mt_mailbox *mailbox, const char *run_dir, struct mt_piece piece) {
    uint32_t place = mt_map_get(&mailbox->by_name, piece.name);
    if (place == MT_NONE && piece.kind == MT_PIECE_REQUEST && piece.number == 0) {
        place = (uint32_t)mailbox->boxes.count;
        MT_PUSH(mailbox->boxes, (struct box){0});
        put_in_place(mailbox, (struct box){.name = piece.name, .link = ++mailbox->last_link},
                     place);
    }
    if (place != MT_NONE) {
        struct box *box = &mailbox->boxes.at[place];
        box->is_answer_there |= piece.kind == MT_PIECE_ANSWER;
        box->is_request_there |=
            piece.kind == MT_PIECE_REQUEST && piece.number == box->next_request;
    } else if (piece.kind == MT_PIECE_REQUEST) {
        mt_piece_remove(run_dir, piece);
        mt_piece_write(run_dir, (struct mt_piece){piece.name, 0, MT_PIECE_LAST}, "", 0);
    }
}

static void take_request(struct mt_mailbox *mailbox, const char *run_dir, struct box *box,
                         mt_buf *incoming) {
    mt_buf *data = &mailbox->data;
    data->count = 0;
    const char *flaw = mt_piece_take(
        run_dir, (struct mt_piece){box->name, box->next_request++, MT_PIECE_REQUEST}, data);
    box->untaken += data->count;
    if (flaw) {
        mt_api_put_refusal(&box->out, 0, MT_REFUSED_FILE, flaw);
        box->is_closed = true;
    }
    if (flaw || data->count > 0)
        mt_put_link_event(incoming, (struct mt_link_event){flaw ? MT_LINK_CLOSED : MT_LINK_DATA,
                                                           box->link, data->count, data->at});
}

/* Returns whether the link goes on. */
static bool serve(struct mt_mailbox *mailbox, const char *run_dir, struct box *box,
                  mt_buf *incoming) {
    if (box->is_request_there)
        box->silence_us = 0;
    if (box->is_request_there && !box->is_closed && box->untaken < MT_LINK_WINDOW_BYTES)
        take_request(mailbox, run_dir, box, incoming);
    if (box->is_closed) {
        mt_piece_write(run_dir, (struct mt_piece){box->name, 0, MT_PIECE_LAST},
                       mt_buf_text(&box->out), box->out.count);
        return false;
    }
    if (box->silence_us > LONGEST_SILENCE_US) {
        mt_piece_remove(run_dir,
                        (struct mt_piece){box->name, box->next_answer - 1, MT_PIECE_ANSWER});
        mt_put_link_event(incoming, (struct mt_link_event){MT_LINK_CLOSED, box->link, 0, NULL});
        return false;
    }
    if (box->is_answer_there)
        return true;
    if (box->in_flight > 0)
        mt_put_link_event(incoming,
                          (struct mt_link_event){MT_LINK_TAKEN, box->link, box->in_flight, NULL});
    box->in_flight = 0;
    if (box->out.count > 0 &&
        mt_piece_write(run_dir, (struct mt_piece){box->name, box->next_answer, MT_PIECE_ANSWER},
                       box->out.at, box->out.count)) {
        box->next_answer++;
        box->in_flight = box->out.count;
        box->out.count = 0;
    }
    return true;
}

void mt_mailbox_exchange(struct mt_mailbox *mailbox, const char *run_dir, struct mt_reader outgoing,
                         mt_buf *incoming) {
    while (outgoing.left > 0)
        take_event(mailbox, mt_get_link_event(&outgoing));
    mt_pieces_list(run_dir, &mailbox->pieces);
    MT_EACH (piece, mailbox->pieces)
        note_piece(mailbox, run_dir, *piece);
    /* Time in which the run was suspended, or the disk hung, is not held against the clients. */
    int64_t now_us = mt_now_us(), passed_us = MT_MIN(now_us - mailbox->last_look_us, MT_SECOND_US);
    mailbox->last_look_us = now_us;
    for (size_t i = mailbox->boxes.count; i-- > 0;) {
        struct box *box = &mailbox->boxes.at[i];
        box->silence_us += passed_us;
        bool goes_on = serve(mailbox, run_dir, box, incoming);
        box->is_answer_there = box->is_request_there = false;
        if (!goes_on)
            forget(mailbox, i);
    }
}
