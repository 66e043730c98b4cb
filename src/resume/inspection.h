/* Compares the stamps of results with their files as they are now. The caller adds all results, and
 * then each file is looked at once, on several threads. This blocks. */
#ifndef MT_RESUME_INSPECTION_H
#define MT_RESUME_INSPECTION_H

#include "model/command.h"
#include "resume/drifts.h"
#include "resume/watch.h"

struct mt_inspection_setting {
    const char *start_dir;
    struct mt_words env; /* what every task inherits */
    /* At a session's start, what an earlier one found of the run's own changes. NULL at its end,
     * when a file that has gone counts as removed by the run, and outputs are not looked at. */
    const struct mt_map *earlier_changes;
};

struct mt_inspected {
    uint32_t def, task, attempt;
    struct mt_reader stamps;
    const struct mt_instance *instance; /* for a task that is in no workload; else NULL */
    bool is_retired;                    /* so another task may have overwritten its outputs */
    bool is_unstamped; /* it is from before stamps, and adopts its files as they are */
};

struct mt_inspection;

/* It reads the watch's writings, and adds to its other two maps. */
struct mt_inspection *mt_inspection_create(const struct mt_workload *workload,
                                           struct mt_watch *watch,
                                           struct mt_inspection_setting setting);
void mt_inspection_destroy(struct mt_inspection *inspection); /* accepts NULL */

/* False if no task of the definition can have a stamp, unless it has submitted a file. */
bool mt_inspection_concerns(struct mt_inspection *inspection, uint32_t def);
/* Tasks must come in ascending order. */
void mt_inspection_add(struct mt_inspection *inspection, const struct mt_inspected *result);
void mt_inspection_run(struct mt_inspection *inspection);

/* The name lasts as long as the inspection. Of several, a drift that outdates the result wins. */
struct mt_drift mt_inspection_drift(const struct mt_inspection *inspection, uint32_t task);
/* Returns the stamps that the result would have if it had been made from its files as they are. */
struct mt_reader mt_inspection_restamp(struct mt_inspection *inspection,
                                       const struct mt_inspected *result);

#endif
