/* Writes and reads the records of tables' headers, products and joins. */
#ifndef MT_JOURNAL_SWEEPS_H
#define MT_JOURNAL_SWEEPS_H

#include "journal/history.h"
#include "journal/writer.h"

/* These records follow those of the definition, its elements and its edges. */
void mt_put_columns_and_joins(struct mt_new_journal *journal, const struct mt_workload *workload,
                              uint32_t id);

/* Takes in a COLUMNS or a JOIN record. */
void mt_history_read_piece(struct mt_history *history, enum mt_record_type type,
                           struct mt_list_record piece);
/* Makes the definitions' `array`, once all records are read. */
void mt_history_decode_columns(struct mt_history *history);
void mt_past_join_destroy(struct mt_past_join *join);

#endif
