/* Makes a task wait for those that list one of its inputs, or its list of items, as an output.
 *
 * Between arrays, one edge with a join serves all elements: a group is a path. Nobody knows yet
 * which files a stand-in will make, so an input that no other task makes waits for the stand-in if
 * it has the form of one of its outputs, unless the stand-in waits for it in turn. */
#ifndef MT_MODEL_FILE_EDGES_H
#define MT_MODEL_FILE_EDGES_H

#include "model/workload.h"

/* Adds these edges to the unresolved definitions, whose own edges must have their sources by now.
 * It takes out those whose source is MT_NONE. A failure is about the definition `*culprit`. */
bool mt_add_file_edges(struct mt_workload *workload, uint32_t *culprit, struct mt_error *error);

#endif
