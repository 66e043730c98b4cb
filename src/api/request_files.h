/* The files that carry a link through RUN/requests, for a client that shares nothing else with the
 * run. Each is a piece of the stream and a CRC-32C, and is renamed into place.
 *
 *   NAME-N.request   the client's Nth piece, from 0; an empty one shows that it is alive
 *   NAME-N.answer    rank 0's
 *   NAME-0.last      rank 0's last piece: it has closed the link
 *
 * The reader of a piece removes it, and only then is the next one written. All of this blocks. */
#ifndef MT_API_REQUEST_FILES_H
#define MT_API_REQUEST_FILES_H

#include "base/buf.h"

enum mt_piece_kind { MT_PIECE_REQUEST, MT_PIECE_ANSWER, MT_PIECE_LAST, MT_PIECE_DRAFT };

struct mt_piece {
    uint64_t name;
    uint32_t number;
    enum mt_piece_kind kind;
};
typedef MT_VEC(struct mt_piece) mt_pieces;

void mt_pieces_make_folder(const char *run_dir);
/* Replaces the list's contents. */
void mt_pieces_list(const char *run_dir, mt_pieces *pieces);
/* Leaves the cause of a failure in errno. */
bool mt_piece_write(const char *run_dir, struct mt_piece piece, const void *data, size_t size);
/* Appends the piece's data, and removes it. Returns why it cannot be used, or NULL. */
const char *mt_piece_take(const char *run_dir, struct mt_piece piece, mt_buf *data);
void mt_piece_remove(const char *run_dir, struct mt_piece piece);

#endif
