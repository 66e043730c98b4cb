/* The guard stands between an agent and its keeper, and does nothing but wait for the keeper.
 *
 * If the agent dies, the keeper ends the tasks. If the keeper dies, its tasks come to the guard,
 * which ends them, also when the agent was killed in the same instant. Neither has mtsched in its
 * name or its command line, so that killing mtsched by name leaves them to tidy up. */
#ifndef MT_EXEC_GUARD_H
#define MT_EXEC_GUARD_H

enum { MT_GUARDED_SOCKET = 3 };

/* For a process that was just forked. It becomes the guard, and the call returns in the keeper:
 * with all signals blocked, and `socket` as its only inherited descriptor above the standard ones.
 * Returns the keeper's private folder, or NULL. Whichever of the two lives longer removes it. */
char *mt_guard_fork_keeper(int socket);

#endif
