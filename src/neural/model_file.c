#include "neural/model_file.h"

#include "os/files.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#define MAGIC "mtsmodel"

enum { FORMAT = 1, MAGIC_BYTES = 8, WORD_BYTES = 4, MOST_FILE_BYTES = 64 << 20 };

void mt_put_weights(mt_buf *out, const struct mt_network *network) {
    for (size_t i = 0; i < network->count; i++) {
        uint32_t word;
        memcpy(&word, &network->weights[i], sizeof word);
        mt_put_fixed(out, word, WORD_BYTES);
    }
}

void mt_get_weights(struct mt_reader *in, struct mt_network *network) {
    for (size_t i = 0; i < network->count; i++) {
        uint32_t word = (uint32_t)mt_get_fixed(in, WORD_BYTES);
        memcpy(&network->weights[i], &word, sizeof word);
        in->bad |= !isfinite(network->weights[i]);
    }
}

mt_buf mt_model_encode(const struct mt_network *network, struct mt_reader training) {
    mt_buf file = {0};
    mt_buf_add_text(&file, MAGIC);
    mt_put_fixed(&file, FORMAT, WORD_BYTES);
    mt_put_uint(&file, network->kind);
    mt_put_weights(&file, network);
    mt_put_bytes(&file, training.at, training.left);
    mt_put_fixed(&file, mt_crc32c(file.at, file.count), WORD_BYTES);
    return file;
}

static bool unwrap(struct mt_reader file, struct mt_reader *body, struct mt_error *error) {
    if (file.left < MAGIC_BYTES || memcmp(file.at, MAGIC, MAGIC_BYTES) != 0)
        return mt_fail(error, "not a model; `mtsched train` writes those");
    if (file.left < MAGIC_BYTES + 2 * WORD_BYTES)
        return mt_fail(error, "the model is damaged: it is cut short");
    struct mt_reader checksum = mt_reader_of(file.at + file.left - WORD_BYTES, WORD_BYTES);
    if (mt_get_fixed(&checksum, WORD_BYTES) != mt_crc32c(file.at, file.left - WORD_BYTES))
        return mt_fail(error, "the model is damaged or cut short: its checksum does not match");
    *body = mt_reader_of(file.at + MAGIC_BYTES, file.left - MAGIC_BYTES - WORD_BYTES);
    uint32_t format = (uint32_t)mt_get_fixed(body, WORD_BYTES);
    return format == FORMAT ||
           mt_fail(error, "the model has format %u, and needs a newer mtsched; this one reads %d",
                   format, FORMAT);
}

struct mt_network *mt_model_decode(struct mt_reader file, mt_buf *training,
                                   struct mt_error *error) {
    struct mt_reader body;
    if (!unwrap(file, &body, error))
        return NULL;
    struct mt_network *network =
        mt_network_create((enum mt_network_kind)mt_get_at_most(&body, MT_NETWORK_KINDS - 1));
    mt_get_weights(&body, network);
    struct mt_reader rest = mt_get_bytes(&body);
    if (body.bad || body.left > 0) {
        mt_error_set(error, "the model is damaged: its weights do not form a network");
        mt_network_destroy(network);
        return NULL;
    }
    if (training)
        mt_buf_add(training, rest.at, rest.left);
    return network;
}

struct mt_network *mt_model_read(const char *path, mt_buf *training, struct mt_error *error) {
    mt_buf content = {0};
    struct mt_network *network = NULL;
    if (mt_read_file(path, MOST_FILE_BYTES, &content))
        network = mt_model_decode(mt_reader_of(content.at, content.count), training, error);
    else
        mt_error_set(error, "%s", errno == EFBIG ? "too large for a model" : strerror(errno));
    if (!network)
        mt_error_prefix(error, "%s: ", path);
    MT_RELEASE(content);
    return network;
}
