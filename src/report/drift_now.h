/* Compares a run's results with their files as they are now, without continuing the run. */
#ifndef MT_REPORT_DRIFT_NOW_H
#define MT_REPORT_DRIFT_NOW_H

#include "journal/history.h"
#include "model/naming.h"
#include "resume/drifts.h"

/* Finds nothing if the run directory has been moved or copied, since its files may have been too.
 */
struct mt_drifts mt_drifts_now(const char *run_dir, const struct mt_history *history,
                               const mt_spans *spans);

#endif
