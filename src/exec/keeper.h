/* The keeper: a small process beside each agent, and the parent of its tasks.
 *
 * It is forked before MPI_Init, so tasks inherit nothing of MPI (descriptors, threads, memory that
 * would count as theirs) and no fabric sees a fork. It outlives its agent just long enough to end
 * the tasks. A slow disk stalls the keeper, never the agent's heartbeat. */
#ifndef MT_EXEC_KEEPER_H
#define MT_EXEC_KEEPER_H

#include "base/mem.h"

#include <sys/types.h>

/* The process number of a PMIx server, which has a ticket of its own. It serves also while its task
 * is being stopped, so only a stop whose outcome is success reaches it. */
#define MT_HELPER_PROCESS (MT_NONE - 1)

enum mt_keeper_frame {
    MT_KEEPER_WELCOME = 1, /* mt_welcome */
    MT_KEEPER_RUN,         /* mt_order */
    MT_KEEPER_RECALL,      /* a booking */
    MT_KEEPER_STOP,        /* mt_stop */
    MT_KEEPER_PAUSE,       /* as MT_MSG_PAUSE */
    MT_KEEPER_RENEW,       /* the agent still hears rank 0; any other frame says so too */
    MT_KEEPER_OWN_FOLDER,  /* a path to remove at the latest when the keeper ends */
    MT_KEEPER_DROP_FOLDER,
    MT_KEEPER_OUTPUT_TAKEN, /* as MT_MSG_OUTPUT_TAKEN */
    MT_KEEPER_INPUT,        /* as MT_MSG_INPUT */
    MT_KEEPER_END_WORKERS,  /* as MT_MSG_END_WORKERS */
    MT_KEEPER_FAREWELL,     /* the agent is about to leave, rather than die */

    MT_KEEPER_RESULT,   /* mt_result */
    MT_KEEPER_SAVED,    /* as MT_MSG_SAVED */
    MT_KEEPER_OUTPUT,   /* as MT_MSG_OUTPUT */
    MT_KEEPER_RETURNED, /* mt_ticket */
    MT_KEEPER_STARVED,  /* text: the shortage that keeps every task from starting */
    MT_KEEPER_SIGNALLED,
    MT_KEEPER_WARNED, /* by SIGUSR1 */
};

/* Runs the keeper. It first writes its process id to `socket`, and then exchanges frames.
 * `folder` is the private folder of its plain tasks, or NULL. */
_Noreturn void mt_keeper_serve(int socket, pid_t agent, char *folder);

#endif
