/* Takes 100 MiB more each second, up to 2 GiB, and prints the MiB that it has after each. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_MIB = 2048, STEP_US = 10000 };

int main(void) {
    for (int mib = 1; mib <= MOST_MIB; mib++) {
        if (mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
                 -1, 0) == MAP_FAILED)
            return 1;
        printf("%d\n", mib);
        fflush(stdout);
        usleep(STEP_US);
    }
    return 0;
}
