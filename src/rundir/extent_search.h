/* Finds a ledger's extents in their file, which its user or another run may have changed since.
 *
 * Text that was added or removed around extents only shifts them, and they are found again. An
 * extent of which nothing is left has been removed. One of which only pieces are left, or which has
 * changed places with another, cannot be cut out safely. */
#ifndef MT_RUNDIR_EXTENT_SEARCH_H
#define MT_RUNDIR_EXTENT_SEARCH_H

#include "rundir/ledger.h"

bool mt_extent_stands_at(const struct mt_extent *extent, struct mt_reader content, uint64_t offset);
/* Appends to `located` the extents that are still in `content`, with their present offsets. Returns
 * false if the file was rearranged. */
bool mt_extents_locate(const mt_extents *extents, struct mt_reader content, mt_extents *located);

#endif
