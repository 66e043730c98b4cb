/* The MPI jobs of a run. A job's record is written when it comes, when it takes the lead and when
 * it leaves, and the last one counts. */
#ifndef MT_JOURNAL_JOBS_H
#define MT_JOURNAL_JOBS_H

#include "journal/records.h"

/* Why a job left. Journals store these values, so a new one goes at the end. */
enum mt_departure {
    MT_NOT_LEFT,
    MT_LEFT_WITH_RUN,
    MT_LEFT_AT_DEADLINE,
    MT_LEFT_ON_SIGNAL,
    MT_LEFT_IDLE,
    MT_LEFT_LOST, /* it was killed or cut off, or has no agent left */
    MT_LEFT_REFUSED,
    MT_DEPARTURE_COUNT
};

struct mt_job_record {
    uint32_t number; /* from 0, over all sessions */
    uint32_t session;
    uint32_t first_rank, ranks; /* its agents' ids are their MPI ranks plus `first_rank` */
    uint32_t term;              /* how many handovers made it the leader; 0 if none did */
    uint64_t token;             /* by which a new leader recognises it */
    int64_t lease_us;           /* how long its tasks go on without word from a leader that runs */
    int64_t came_us, left_us;   /* the second is MT_NO_TIME while it stays */
    enum mt_departure end;
    const char *batch_id; /* NULL outside a batch system */
    const char *host;     /* of its rank 0 */
};

void mt_put_job(mt_buf *out, const struct mt_job_record *job);
struct mt_job_record mt_get_job(struct mt_reader *in);
const char *mt_departure_name(enum mt_departure end); /* NULL for MT_NOT_LEFT */

#endif
