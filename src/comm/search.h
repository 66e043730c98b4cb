/* A job's search for the leader of its run. It ends with a connection to that leader, or with the
 * run's lock if there is none.
 *
 * A member takes the lock from a leader that has stopped renewing it, even one that is alive or
 * suspended: see rank0/recorder.h for how that one finds out. A job that is no member yet takes it
 * only when no member is left, since members have tasks to keep. */
#ifndef MT_COMM_SEARCH_H
#define MT_COMM_SEARCH_H

#include "rundir/run_dir.h"

struct mt_search {
    /* The caller sets these. */
    const char *run_dir;
    uint64_t token;
    bool is_member, may_lead;
    uint64_t linked_to; /* the lock's holder, while there is a connection to it; else 0 */
    bool has_hung_up;   /* the last leader has closed its connection */
    int64_t heartbeat_timeout_us;

    /* What the last look found. */
    struct mt_lock_view view;
    int socket, lock; /* or -1; the caller takes them over */
    struct mt_error error;

    /* The search's own. */
    struct mt_lock_renewer *mark;
    int64_t looked_us, changed_us;
    uint64_t serial; /* of the request that is out, or 0 */
    int64_t asked_us;
    uint32_t failed_dials;
};

/* Both block. Call the first several times a second, until it finds something or sets the error. */
void mt_search_look(struct mt_search *search);
void mt_search_end(struct mt_search *search);

/* A connected pair of sockets, for the job that leads. */
void mt_search_connect_self(int sockets[2]);
uint64_t mt_draw_token(void);

#endif
