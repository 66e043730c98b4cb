/* Reads and writes model files. Format 1 is "mtsmodel", the format as 4 bytes, the network's kind,
 * its weights as little-endian IEEE 754 singles, an extra block that only checkpoints fill, and a
 * CRC-32C of all before it. The format number also fixes the layers and their inputs. */
#ifndef MT_NEURAL_MODEL_FILE_H
#define MT_NEURAL_MODEL_FILE_H

#include "base/buf.h"
#include "base/error.h"
#include "neural/network.h"

mt_buf mt_model_encode(const struct mt_network *network, struct mt_reader training);
/* Both append the extra block to `training` unless that is NULL. The errors of mt_model_read start
 * with the path. */
struct mt_network *mt_model_decode(struct mt_reader file, mt_buf *training, struct mt_error *error);
struct mt_network *mt_model_read(const char *path, mt_buf *training, struct mt_error *error);

void mt_put_weights(mt_buf *out, const struct mt_network *network);
/* A weight that is not finite makes the reader bad. */
void mt_get_weights(struct mt_reader *in, struct mt_network *network);

#endif
