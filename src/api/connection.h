/* A client's connection to a live run: over the socket on one of the run's hosts, and otherwise
 * through files. Everything here blocks, until SIGINT, SIGTERM or SIGHUP comes. */
#ifndef MT_API_CONNECTION_H
#define MT_API_CONNECTION_H

#include "api/protocol.h"
#include "base/error.h"

#include <pthread.h>

enum mt_contact {
    MT_CONTACT_MADE,
    MT_CONTACT_LOST,     /* the run may still be there, or come back */
    MT_CONTACT_NOT_LIVE, /* and `launch` is not about to start it */
    MT_CONTACT_SIGNALLED,
    MT_CONTACT_TIMED_OUT,
    MT_CONTACT_FAILED, /* the error says why */
    MT_CONTACT_INPUT,  /* stdin is ready */
};

/* Set the first two members, and zero the rest. */
struct mt_connection {
    const char *run_dir;
    int64_t deadline_us; /* or MT_NEVER */
    bool has_seen_run;   /* live, at some time */
    bool awaits_stdin;   /* while it waits for a frame; closing clears it */
    bool is_open, has_bridge;
    int fd, bridge_fd;
    pthread_t bridge;
    mt_buf in;
    size_t consumed;
};

/* Waits for a run that is starting or restarting, and exchanges greetings. It never returns
 * MT_CONTACT_LOST. Close the connection whatever it returns; it can then be opened again. */
enum mt_contact mt_connection_open(struct mt_connection *connection, struct mt_error *error);
void mt_connection_close(struct mt_connection *connection);

enum mt_contact mt_connection_send(struct mt_connection *connection, const mt_buf *frames);
/* The frame is valid until the next call. */
enum mt_contact mt_connection_next(struct mt_connection *connection, struct mt_frame *frame);

/* Each signal interrupts one call above. This returns the latest, or 0. */
int mt_connection_signal(void);
/* The id of the task that this process belongs to, if that is a task of this run; or NULL. */
const char *mt_own_task_in(const char *run_dir);

#endif
