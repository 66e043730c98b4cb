/* Rank 0's end of the links that go through files: see request_files.h. */
#ifndef MT_API_MAILBOX_H
#define MT_API_MAILBOX_H

#include "api/link.h"

struct mt_mailbox;

/* Makes the folder, or empties it. Clients that were waiting then connect again. It blocks. */
void mt_mailbox_open(const char *run_dir);

struct mt_mailbox *mt_mailbox_create(void);
void mt_mailbox_destroy(struct mt_mailbox *mailbox);

/* Carries out the encoded events in `outgoing`, and appends those that the clients have caused to
 * `incoming`. A client that stays silent for half a minute counts as gone. It blocks. */
void mt_mailbox_exchange(struct mt_mailbox *mailbox, const char *run_dir, struct mt_reader outgoing,
                         mt_buf *incoming);

#endif
