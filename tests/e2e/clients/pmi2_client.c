/* Uses Slurm's libpmi2 as an MPI library would, and prints the same line as programs/world.c. With
 * an argument, that rank aborts instead. */
#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : give_up(#condition))

static void give_up(const char *condition) {
    fprintf(stderr, "failed: %s\n", condition);
    _Exit(1);
}

static int rank, size;
static char job[PMI2_MAX_VALLEN], host[256];

/* The values hold the characters that the protocol itself uses. */
static void exchange(int *sum, int *neighbours, int *first_here) {
    char key[PMI2_MAX_KEYLEN], value[PMI2_MAX_VALLEN];
    snprintf(key, sizeof key, "of-%d", rank);
    snprintf(value, sizeof value, "%d;= ;;%s", rank, host);
    REQUIRE(PMI2_KVS_Put(key, value) == PMI2_SUCCESS && PMI2_KVS_Fence() == PMI2_SUCCESS);
    for (int other = size - 1, length; other >= 0; other--) {
        char *rest;
        snprintf(key, sizeof key, "of-%d", other);
        REQUIRE(PMI2_KVS_Get(job, other, key, value, sizeof value, &length) == PMI2_SUCCESS);
        *sum += (int)strtol(value, &rest, 10);
        REQUIRE(strncmp(rest, ";= ;;", 5) == 0);
        if (strcmp(rest + 5, host) == 0) {
            ++*neighbours;
            *first_here = other;
        }
    }
}

static void check_attributes(int first_here) {
    char value[PMI2_MAX_VALLEN];
    int found;
    if (rank == first_here)
        REQUIRE(PMI2_Info_PutNodeAttr("host", host) == PMI2_SUCCESS);
    REQUIRE(PMI2_Info_GetNodeAttr("host", value, sizeof value, &found, 1) == PMI2_SUCCESS);
    REQUIRE(found && strcmp(value, host) == 0);
    REQUIRE(PMI2_Info_GetNodeAttr("absent", value, sizeof value, &found, 0) == PMI2_SUCCESS);
    REQUIRE(!found);
    REQUIRE(PMI2_Info_GetJobAttr("PMI_process_mapping", value, sizeof value, &found) == 0);
    REQUIRE(found && strncmp(value, "(vector,", 8) == 0);
    REQUIRE(PMI2_Nameserv_lookup("absent", NULL, value, sizeof value) != PMI2_SUCCESS);
}

static void check_ring(void) {
    char own[16], left[16], right[16];
    int position, members;
    snprintf(own, sizeof own, "%d", rank);
    REQUIRE(PMIX_Ring(own, &position, &members, left, right, sizeof left) == PMI2_SUCCESS);
    REQUIRE(position == rank && members == size);
    REQUIRE(strtol(left, NULL, 10) == (rank + size - 1) % size);
    REQUIRE(strtol(right, NULL, 10) == (rank + 1) % size);
}

int main(int argc, char **argv) {
    int spawned, application, sum = 0, neighbours = 0, first_here = 0;
    gethostname(host, sizeof host - 1);
    REQUIRE(PMI2_Init(&spawned, &size, &rank, &application) == PMI2_SUCCESS);
    REQUIRE(PMI2_Job_GetId(job, sizeof job) == PMI2_SUCCESS);
    if (argc > 1 && strtol(argv[1], NULL, 10) == rank)
        PMI2_Abort(1, "as asked");
    exchange(&sum, &neighbours, &first_here);
    check_attributes(first_here);
    check_ring();
    printf("world %d %d %d %d %s\n", rank, size, sum, neighbours, host);
    return PMI2_Finalize() != PMI2_SUCCESS;
}
