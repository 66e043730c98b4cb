#include "comm/team.h"

#include "comm/world_mpi.h"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

enum { TAG_RANGE = 30000 }; /* MPI promises tags up to 32767 */

struct mt_team {
    MPI_Comm comm;
};

struct mt_team *mt_team_form(const struct mt_world *world, const mt_ids *ranks, uint32_t serial) {
    MPI_Group everyone, members;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &everyone);
    MPI_Group_incl(everyone, (int)ranks->count, (const int *)ranks->at, &members);
    /* MPICH 4.0 crashes on a parent whose group has never been asked for. */
    MPI_Group parent;
    MPI_Comm_group(world->mpi->group, &parent);
    MPI_Group_free(&parent);
    int status =
        MPI_Comm_create_group(world->mpi->group, members, (int)(serial % TAG_RANGE), &comm);
#ifdef MPIX_ERR_PROC_FAILED_PENDING
    /* Under ULFM, a communicator with a dead rank cannot be a parent. */
    if (status != MPI_SUCCESS) {
        char *name = mt_format("mtsched.%u", serial);
        status = MPI_Comm_create_from_group(members, name, MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
        free(name);
    }
#endif
    MPI_Group_free(&members);
    MPI_Group_free(&everyone);
    if (status != MPI_SUCCESS)
        return NULL;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    struct mt_team *team = mt_alloc(1, sizeof *team);
    team->comm = comm;
    return team;
}

void mt_team_destroy(struct mt_team *team) {
    if (!team)
        return;
    MPI_Comm_free(&team->comm);
    free(team);
}

const void *mt_team_communicator(const struct mt_team *team) {
    return &team->comm;
}
