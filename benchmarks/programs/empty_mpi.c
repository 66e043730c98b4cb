/* An MPI job that does nothing: its time is what "net" figures leave out. */
#include <mpi.h>
#include <stddef.h>

int main(void) {
    MPI_Init(NULL, NULL);
    return MPI_Finalize();
}
