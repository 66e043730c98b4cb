/* Writes the new journal with which every session begins. It replaces the old one only when it is
 * whole. */
#ifndef MT_JOURNAL_WRITER_H
#define MT_JOURNAL_WRITER_H

#include "base/buf.h"

struct mt_new_journal {
    int fd;
    int failure; /* the first errno */
    mt_buf pending;
};

/* Writes `pending` out once it has grown large. A journal without a file stays in memory. */
void mt_new_journal_spill(struct mt_new_journal *journal);
void mt_new_journal_flush(struct mt_new_journal *journal);

#endif
