/* The PMIx server through which Open MPI programs find each other: a process of its own, because
 * PMIx cannot serve from one that has called MPI_Init. It serves one task at a time on its host,
 * and talks to its agent over descriptor 3. */
#ifndef MT_PMI_PMIX_SERVER_H
#define MT_PMI_PMIX_SERVER_H

#include <stdbool.h>

#define MT_PMIX_SERVER_ARGUMENT "--serve-pmix"

enum mt_pmix_frame {
    /* To the server. */
    MT_PMIX_START = 1, /* a folder for its own files */
    MT_PMIX_RESET,     /* the task has succeeded, and is to be forgotten */
    MT_PMIX_SETUP,     /* the world's name, a folder, this host's index, (host, processes)... */
    MT_PMIX_FENCED,    /* all hosts' data, joined */
    MT_PMIX_SUPPLY,    /* another server's MT_PMIX_FETCH, then the member that it came from */
    MT_PMIX_FETCHED,   /* a request's number, a status, the data */
    /* From the server. */
    MT_PMIX_ENV,      /* a rank, the variables that it needs */
    MT_PMIX_FENCE,    /* this host's data */
    MT_PMIX_FETCH,    /* the rank on another host whose data it wants, the request's number */
    MT_PMIX_SUPPLIED, /* the member that asked, then the body of its MT_PMIX_FETCHED */
    MT_PMIX_EVENT,    /* mt_client_event, a rank, a status */
    MT_PMIX_REJECTED, /* why the task cannot be served */
    MT_PMIX_IS_RESET, /* nothing more comes of the last task */
};

bool mt_pmix_is_built_in(void);
int mt_pmix_serve(void); /* returns the exit status */

#endif
