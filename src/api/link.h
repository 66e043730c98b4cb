/* A link is one client's stream of bytes to rank 0 and back, whatever carries it: a socket, an
 * agent's relay, or files. Both ends speak in the same three events.
 *
 * An end sends no more while a window's worth of its bytes has not been taken. So a client that is
 * slow, or too fast, fills no buffer on the way. */
#ifndef MT_API_LINK_H
#define MT_API_LINK_H

#include "base/buf.h"

enum { MT_LINK_WINDOW_BYTES = 256 << 10 };

enum mt_link_news {
    MT_LINK_DATA, /* the first from a client also opens the link */
    MT_LINK_TAKEN,
    MT_LINK_CLOSED,
};

struct mt_link_event {
    enum mt_link_news news;
    uint32_t link;
    size_t size;         /* of the data, or of what was taken */
    const uint8_t *data; /* valid during the call */
};

typedef void mt_link_fn(void *context, struct mt_link_event event);

static inline void mt_put_link_event(mt_buf *out, struct mt_link_event event) {
    mt_put_uint(out, event.news);
    mt_put_uint(out, event.link);
    mt_put_uint(out, event.size);
    if (event.news == MT_LINK_DATA)
        mt_buf_add(out, event.data, event.size);
}

/* Consumes one event. */
static inline struct mt_link_event mt_get_link_event(struct mt_reader *in) {
    struct mt_link_event event = {.news = (enum mt_link_news)mt_get_uint(in)};
    event.link = mt_get_u32(in);
    if (event.news == MT_LINK_DATA) {
        struct mt_reader data = mt_get_bytes(in);
        event.data = data.at;
        event.size = data.left;
    } else {
        event.size = mt_get_uint(in);
    }
    return event;
}

#endif
