/* An agent's PMIx servers. Each serves one task at a time. Starting one takes longer than all else
 * that makes processes one world, so a server whose task went well stays a while for the next. */
#ifndef MT_AGENTS_PMIX_SERVERS_H
#define MT_AGENTS_PMIX_SERVERS_H

#include "agents/services.h"

struct mt_pmix_server;

struct mt_pmix_user {
    mt_frame_fn *on_frame;
    void (*on_failure)(void *context, const char *reason);
    void *context;
};

/* Returns an idle server or a new one, or NULL. Send it MT_PMIX_SETUP first. */
struct mt_pmix_server *mt_pmix_server_take(struct mt_services *services, struct mt_pmix_user user,
                                           struct mt_error *error);
struct mt_channel *mt_pmix_server_channel(const struct mt_pmix_server *server);
/* Its user hears no more of it. */
void mt_pmix_server_give_back(struct mt_pmix_server *server, bool has_gone_well);

/* For the keeper's result of an MT_HELPER_PROCESS. */
void mt_pmix_servers_note_end(struct mt_services *services, const struct mt_result *result);
int64_t mt_pmix_servers_step(struct mt_services *services, int64_t now_us);
/* The keeper ends their processes. */
void mt_pmix_servers_release(struct mt_services *services);

#endif
