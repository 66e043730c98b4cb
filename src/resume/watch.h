/* Remembers the stamps of a session's successes, so that their files can be compared once more when
 * it ends, and which files the run's own tasks write. */
#ifndef MT_RESUME_WATCH_H
#define MT_RESUME_WATCH_H

#include "model/workload.h"

/* Most arrays name the same files in all their elements, and so need no list. */
struct mt_watched_def {
    const uint8_t *latest;
    const uint8_t **by_position; /* NULL while all have the same stamps */
    bool has_any;
};

struct mt_watch {
    struct mt_map writings; /* by key: MT_STAMP_CHANGED if any task did so, or MT_STAMP_MADE */
    struct mt_map submitted_writings; /* those of them that submitted tasks write */
    struct mt_map own_changes;        /* see journal/drift.h */
    struct mt_map missing;            /* the keys of files that were gone when the session began */
    MT_VEC(struct mt_watched_def) defs;
    struct mt_arena arena;
    mt_buf scratch;
};

void mt_watch_release(struct mt_watch *watch);
/* For any attempt. */
void mt_watch_note_writings(struct mt_watch *watch, bool is_submitted, struct mt_reader stamps);
void mt_watch_note_success(struct mt_watch *watch, const struct mt_workload *workload, uint32_t def,
                           uint32_t task, struct mt_reader stamps);
/* Whether any of the definition's successes has a stamp that could come to differ. */
bool mt_watch_covers(const struct mt_watch *watch, uint32_t def);
struct mt_reader mt_watch_stamps(const struct mt_watch *watch, const struct mt_workload *workload,
                                 uint32_t def, uint32_t task);

#endif
