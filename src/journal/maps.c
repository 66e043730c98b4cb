#include "journal/maps.h"

void mt_put_map(mt_buf *out, enum mt_record_type type, const struct mt_map *map) {
    for (size_t place = 0, left = map->count; left > 0;) {
        size_t begun_at = mt_record_begin(out, type);
        size_t count = MT_MIN(left, MT_ENTRIES_PER_RECORD);
        mt_put_uint(out, count);
        left -= count;
        for (uint64_t key; count > 0 && mt_map_next(map, &place, &key); count--) {
            mt_put_uint(out, key);
            mt_put_uint(out, mt_map_get(map, key));
        }
        mt_record_end(out, begun_at);
    }
}

void mt_get_map(struct mt_reader *in, struct mt_map *map) {
    for (uint64_t count = mt_get_at_most(in, MT_ENTRIES_PER_RECORD); count > 0; count--) {
        uint64_t key = mt_get_uint(in);
        mt_map_put(map, key, (uint32_t)mt_get_at_most(in, INT32_MAX));
    }
}
