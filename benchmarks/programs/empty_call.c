/* A task that costs nothing, so that only the scheduler is measured. */
#include "mtsched.h"

MTSCHED_CALL(nothing) {
    (void)comm, (void)argc, (void)argv;
    return 0;
}
