/* Stores a map, whose values have 31 bits, in as many records of one type as it takes. */
#ifndef MT_JOURNAL_MAPS_H
#define MT_JOURNAL_MAPS_H

#include "base/map.h"
#include "journal/records.h"

void mt_put_map(mt_buf *out, enum mt_record_type type, const struct mt_map *map);
/* Adds the entries of one record. */
void mt_get_map(struct mt_reader *in, struct mt_map *map);

#endif
