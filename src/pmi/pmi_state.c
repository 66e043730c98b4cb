#include "pmi/pmi_state.h"

#include "base/text.h"

#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>

void mt_pmi_store(struct mt_pmi_keys *keys, const char *key, const char *value) {
    uint32_t id = mt_names_intern(&keys->names, key);
    if (id == keys->values.count)
        MT_PUSH(keys->values, NULL);
    free(keys->values.at[id]);
    keys->values.at[id] = mt_strdup(value);
}

const char *mt_pmi_get(const struct mt_pmi_keys *keys, const char *key) {
    uint32_t id = mt_names_find(&keys->names, key);
    return id == MT_NONE ? NULL : keys->values.at[id];
}

void mt_pmi_put(struct mt_pmi *server, const char *key, const char *value) {
    mt_pmi_store(&server->keys, key, value);
    mt_words_add(&server->new_keys, key);
    mt_words_add(&server->new_keys, value);
}

/* A client waits for each answer before it asks again, so an answer fits the socket's buffer. */
void mt_pmi_send(const struct mt_pmi_client *client, const char *text) {
    if (client->fd >= 0)
        send(client->fd, text, strlen(text), MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* The client's socket stays open. Otherwise the client might fail first, and its error would be
 * reported in place of this reason. */
void mt_pmi_reject(struct mt_pmi_client *client, const char *format, ...) {
    char raw[256];
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof raw, format, args);
    va_end(args);
    mt_buf reason = {0};
    mt_text_add_printable(&reason, raw);
    const struct mt_pmi_setup *setup = &client->server->setup;
    client->is_rejected = true;
    setup->on_rejected(setup->context, client->rank, mt_buf_text(&reason));
    MT_RELEASE(reason);
}

void mt_pmi_tell(const struct mt_pmi_client *client, enum mt_client_event event, int status) {
    const struct mt_pmi_setup *setup = &client->server->setup;
    setup->on_event(setup->context, event, client->rank, status);
}

void mt_pmi_enter_barrier(struct mt_pmi_client *client, enum mt_pmi_wait wait) {
    struct mt_pmi *server = client->server;
    client->wait = wait;
    if (++server->at_barrier < server->setup.local_count)
        return;
    mt_buf keys = server->new_keys;
    server->new_keys = (mt_buf){0};
    server->at_barrier = 0;
    server->setup.on_barrier(server->setup.context, mt_reader_of(keys.at, keys.count));
    MT_RELEASE(keys);
}
