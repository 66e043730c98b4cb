/* The parts of the world that only this folder sees. */
#ifndef MT_COMM_WORLD_MPI_H
#define MT_COMM_WORLD_MPI_H

#include "comm/bell.h"
#include "comm/world.h"

#include <mpi.h>

struct mt_world_mpi {
    MPI_Comm host, group;
    struct mt_bells *bells;
    struct mt_stream *stream; /* the transport's; mt_world_finish closes it */
};

#endif
