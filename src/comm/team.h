/* A team is the communicator of one multi-node `call`. Its members make it from their group's
 * communicator, and no other rank takes part. */
#ifndef MT_COMM_TEAM_H
#define MT_COMM_TEAM_H

#include "base/buf.h"
#include "comm/world.h"

struct mt_team;

/* Blocks and spins until every member has called it, and for ever if one is dead: keep it off the
 * loop. Members that share several teams must form them in the same order. NULL on failure. */
struct mt_team *mt_team_form(const struct mt_world *world, const mt_ids *ranks, uint32_t serial);
void mt_team_destroy(struct mt_team *team);
/* Points to its MPI_Comm. */
const void *mt_team_communicator(const struct mt_team *team);

#endif
