/* Joins the PMIx server that its variables name, and prints the size of the world there. It gives
 * its argument as its user and group id, whoever runs it. */
#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static unsigned stated_id;

uid_t geteuid(void) {
    return stated_id;
}

gid_t getegid(void) {
    return stated_id;
}

int main(int argc, char **argv) {
    stated_id = argc > 1 ? (unsigned)strtoul(argv[1], NULL, 10) : 0;
    pmix_proc_t self;
    pmix_value_t *size;
    if (PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS) {
        puts("refused");
        return 0;
    }
    self.rank = PMIX_RANK_WILDCARD;
    if (PMIx_Get(&self, PMIX_JOB_SIZE, NULL, 0, &size) != PMIX_SUCCESS)
        return 1;
    printf("joined a world of %u\n", size->data.uint32);
    return PMIx_Finalize(NULL, 0) != PMIX_SUCCESS;
}
