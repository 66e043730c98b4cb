/* Stamps the files of an attempt on its agent. It looks before the attempt starts, so that a later
 * edit is never taken for what the task read. It looks again when the attempt has ended, to see
 * which of the files that its command names are ones that it writes. Rank 0 checks the outputs.
 *
 * A file that many tasks name is asked for once a second, and read once. */
#ifndef MT_EXEC_STAMPER_H
#define MT_EXEC_STAMPER_H

#include "base/error.h"
#include "comm/messages.h"
#include "model/task_files.h"

struct mt_stamper;

/* It copies its arguments, and is used in `start_dir`. `keeps_programs` is for calls, whose library
 * stays as it was loaded. */
struct mt_stamper *mt_stamper_create(const char *start_dir, struct mt_words env,
                                     bool keeps_programs);
void mt_stamper_destroy(struct mt_stamper *stamper); /* accepts NULL */

/* Fills `files`. Fails if an input is missing. */
bool mt_stamper_begin(struct mt_stamper *stamper, const struct mt_order *order,
                      struct mt_task_files *files, struct mt_error *error);
/* Returns the encoded stamps, which last until the next call. */
struct mt_reader mt_stamper_end(struct mt_stamper *stamper, struct mt_task_files *files);

#endif
