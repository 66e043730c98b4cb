/* The client's end of a link through files: see request_files.h. To the client it is a socket like
 * the run's own. */
#ifndef MT_API_BRIDGE_H
#define MT_API_BRIDGE_H

/* A client in another language starts mtsched with this and RUN, and a socket as standard input. */
#define MT_BRIDGE_ARGUMENT "--bridge"
/* With this and RUN, mtsched waits for a run that is starting, and exits 0 if it is live. */
#define MT_AWAIT_ARGUMENT "--await"

/* Carries bytes between the socket and the files, until the socket is closed, or the link or this
 * start of the run ends. It then closes the socket, and leaves none of its files behind. */
void mt_bridge_serve(const char *run_dir, int socket);

#endif
