#include "resume/watch.h"

#include "model/task_files.h"

#include <string.h>

/* Stamps are kept as their size and then their bytes. */
static struct mt_reader stamps_at(const uint8_t *kept) {
    uint32_t size = 0;
    if (kept)
        memcpy(&size, kept, sizeof size);
    return mt_reader_of(kept ? kept + sizeof size : NULL, size);
}

void mt_watch_release(struct mt_watch *watch) {
    mt_map_release(&watch->writings);
    mt_map_release(&watch->submitted_writings);
    mt_map_release(&watch->own_changes);
    mt_map_release(&watch->missing);
    MT_EACH (def, watch->defs)
        free((void *)def->by_position);
    MT_RELEASE(watch->defs);
    mt_arena_release(&watch->arena);
    MT_RELEASE(watch->scratch);
}

void mt_watch_note_writings(struct mt_watch *watch, bool is_submitted, struct mt_reader stamps) {
    uint64_t key;
    for (struct mt_file_stamp stamp; mt_next_stamp(&stamps, &key, &stamp);) {
        unsigned kind = mt_stamp_kind(&stamp);
        if (kind == MT_STAMP_CHANGED ||
            (kind == MT_STAMP_MADE && mt_map_get(&watch->writings, key) == MT_NONE))
            mt_map_put(&watch->writings, key, kind);
        if (is_submitted && (kind == MT_STAMP_CHANGED || kind == MT_STAMP_MADE))
            mt_map_put(&watch->submitted_writings, key, 0);
    }
}

/* Returns the stamps of the files that the task only read, in the watch's scratch; or NULL. */
static const uint8_t *pick_seen(struct mt_watch *watch, struct mt_reader stamps) {
    uint32_t size = 0;
    uint64_t key;
    watch->scratch.count = 0;
    mt_buf_add(&watch->scratch, &size, sizeof size);
    for (struct mt_file_stamp stamp; mt_next_stamp(&stamps, &key, &stamp);)
        if (mt_stamp_kind(&stamp) == MT_STAMP_SEEN)
            mt_put_stamp(&watch->scratch, key, &stamp);
    size = (uint32_t)(watch->scratch.count - sizeof size);
    memcpy(watch->scratch.at, &size, sizeof size);
    return size > 0 ? watch->scratch.at : NULL;
}

static bool are_equal(const uint8_t *one, const uint8_t *other) {
    struct mt_reader a = stamps_at(one), b = stamps_at(other);
    return a.left == b.left && (a.left == 0 || memcmp(a.at, b.at, a.left) == 0);
}

void mt_watch_note_success(struct mt_watch *watch, const struct mt_workload *workload, uint32_t id,
                           uint32_t task, struct mt_reader stamps) {
    const struct mt_def *def = &workload->defs.at[id];
    const uint8_t *seen = stamps.left > 0 ? pick_seen(watch, stamps) : NULL;
    while (watch->defs.count <= id)
        MT_PUSH(watch->defs, (struct mt_watched_def){0});
    struct mt_watched_def *watched = &watch->defs.at[id];
    if (!are_equal(seen, watched->latest)) {
        if (watched->has_any && !watched->by_position) {
            watched->by_position = mt_alloc(def->task_count, sizeof *watched->by_position);
            for (uint32_t position = 0; watched->latest && position < def->task_count; position++)
                watched->by_position[position] = watched->latest;
        }
        watched->latest = seen ? mt_arena_copy(&watch->arena, seen, watch->scratch.count) : NULL;
    }
    watched->has_any = true;
    if (watched->by_position)
        watched->by_position[task - def->first_task] = watched->latest;
}

bool mt_watch_covers(const struct mt_watch *watch, uint32_t def) {
    return def < watch->defs.count &&
           (watch->defs.at[def].latest || watch->defs.at[def].by_position);
}

struct mt_reader mt_watch_stamps(const struct mt_watch *watch, const struct mt_workload *workload,
                                 uint32_t def, uint32_t task) {
    if (!mt_watch_covers(watch, def))
        return (struct mt_reader){0};
    const struct mt_watched_def *watched = &watch->defs.at[def];
    return stamps_at(watched->by_position
                         ? watched->by_position[task - workload->defs.at[def].first_task]
                         : watched->latest);
}
