/* The sub-communicator of one multi-node task, made from its group's communicator by its members
 * alone. A `call` gets it whole; for a command it carries frames between the members. */
#ifndef MT_COMM_TEAM_H
#define MT_COMM_TEAM_H

#include "base/buf.h"
#include "comm/world.h"

typedef void mt_team_frame_fn(void *context, uint32_t member, uint8_t type, struct mt_reader body);

struct mt_team;

/* Blocks and spins until every member has called it, and for ever if one is dead: keep it off the
 * loop. Members that share several teams must form them in the same order. NULL on failure. */
struct mt_team *mt_team_form(const struct mt_world *world, const mt_ids *ranks, uint32_t serial);
void mt_team_destroy(struct mt_team *team);
/* Points to its MPI_Comm. */
const void *mt_team_communicator(const struct mt_team *team);

void mt_team_listen(struct mt_team *team, mt_team_frame_fn *handler, void *context);
mt_buf *mt_team_begin(struct mt_team *team, uint32_t member, uint8_t type);
/* Sends and receives. Returns when to call again, given whether a frame is expected. */
int64_t mt_team_step(struct mt_team *team, int64_t now_us, const bool *is_expecting);

#endif
