/* The ledger says which task wrote which bytes of a shared file, so that mtsched can take a task's
 * output out again without touching anything else. It is the file `ledger` of the run directory, in
 * the journal's record format. An extent is recorded before its bytes are appended. */
#ifndef MT_RUNDIR_LEDGER_H
#define MT_RUNDIR_LEDGER_H

#include "base/buf.h"
#include "base/error.h"
#include "base/map.h"

enum { MT_EXTENT_HEAD_BYTES = 16 };

/* An extent is one piece of output that a task added to a file. */
struct mt_extent {
    uint64_t owner; /* the task's fingerprint */
    uint64_t offset, size, hash;
    uint8_t head[MT_EXTENT_HEAD_BYTES]; /* its first bytes, by which a part of it is recognised */
    bool is_forwarded;                  /* rather than stdout or stderr */
    bool is_claim;   /* the task wrote it directly, so the run directory has no copy */
    bool is_certain; /* false if mtsched may have died before it had written all of it */
};

/* Adds `data` to the extent's size, hash and head. A new extent starts zeroed. */
void mt_extent_add(struct mt_extent *extent, struct mt_reader data);

typedef MT_VEC(struct mt_extent) mt_extents; /* ascending */

struct mt_ledger {
    struct mt_names paths;
    MT_VEC(mt_extents) files; /* by path */
};

/* Keeps every intact record, whatever surrounds it. */
void mt_ledger_parse(struct mt_ledger *ledger, struct mt_reader content);
/* A missing ledger is an empty one. */
bool mt_ledger_read(struct mt_ledger *ledger, const char *path, struct mt_error *error);
void mt_ledger_release(struct mt_ledger *ledger);

/* Appends records that drop the file's extents ending after `offset`, and add `count` new ones. */
void mt_ledger_put(mt_buf *out, const char *path, uint64_t offset, const struct mt_extent *extents,
                   size_t count);
/* Appends a record that all the file's extents so far have been written in full. */
void mt_ledger_put_written(mt_buf *out, const char *path);

#endif
