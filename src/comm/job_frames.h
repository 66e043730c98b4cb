/* The frames between a run's leader and the relay of another job: see rank0/relay.h. Both ends have
 * proved who they are, and run the same version. A rank here is one of the relay's MPI job. */
#ifndef MT_COMM_JOB_FRAMES_H
#define MT_COMM_JOB_FRAMES_H

#include "base/units.h"
#include "comm/transport.h"
#include "journal/jobs.h"

/* The comment beside each type lists what its body holds. */
enum mt_job_frame {
    /* In both directions. */
    MT_JOB_MESSAGE = 1, /* a rank, an mt_message, its body */
    MT_JOB_BEAT,
    MT_JOB_AGENT_LOST, /* a rank */

    /* To the leader. */
    MT_JOB_HELLO,     /* mt_job_hello, then for each agent its rank and the bytes of its mt_hello */
    MT_JOB_NEWS,      /* mt_job_news */
    MT_JOB_OFFER,     /* mt_offer: an attempt that an earlier leader began */
    MT_JOB_REPORTED,  /* there are no more offers */
    MT_JOB_ALL_CLEAR, /* every attempt that was offered is adopted or has ended */

    /* To the relay. */
    MT_JOB_ADMITTED,  /* the job's number, what to add to the tickets of new orders */
    MT_JOB_WARRANT,   /* mt_ticket, whether other jobs take part, the warrant: rank0/warrants.h */
    MT_JOB_VERDICT,   /* an offer's number, its new mt_ticket; booking MT_NONE: it is to be ended */
    MT_JOB_RECORDED,  /* a task and an attempt, whose end is on disk */
    MT_JOB_DISMISSED, /* the exit status, what to tell the user */
};

struct mt_job_hello {
    uint64_t token;
    bool is_member; /* an earlier leader has admitted it */
    uint32_t ranks;
    int64_t lease_us, idle_timeout_us;
    const char *batch_id, *host;
    const char *source; /* its job file, which must be the run's; NULL if any path will do */
};

enum mt_job_course { MT_JOB_WORKS, MT_JOB_DRAINS, MT_JOB_STOPS };

struct mt_job_news {
    enum mt_job_course course;
    enum mt_departure cause;      /* unless it works */
    int64_t terminate_us, end_us; /* by the clock of whoever holds this, or MT_NEVER */
};

struct mt_offer {
    uint32_t number;
    uint32_t key, attempt; /* as the agents know them */
    int64_t age_us;
    bool is_over;
    struct mt_reader warrant;
};

#define MT_JOB_BEAT_US (250 * MT_MILLISECOND_US)

/* A job learns from the run's lock whether its leader runs, and that changes only once a second. */
static inline int64_t mt_job_lease_us(int64_t heartbeat_timeout_us) {
    return MT_MAX(mt_lease_us(heartbeat_timeout_us), 4 * MT_SECOND_US);
}

/* A leader waits this much longer than a job's lease before it runs that job's tasks elsewhere. */
#define MT_JOB_LEASE_MARGIN_US (3 * MT_SECOND_US)

void mt_put_job_hello(mt_buf *out, const struct mt_job_hello *hello);
void mt_put_job_news(mt_buf *out, const struct mt_job_news *news, int64_t now_us);
void mt_put_offer(mt_buf *out, const struct mt_offer *offer);

struct mt_job_hello mt_get_job_hello(struct mt_reader *in);
struct mt_job_news mt_get_job_news(struct mt_reader *in, int64_t now_us);
struct mt_offer mt_get_offer(struct mt_reader *in);

#endif
