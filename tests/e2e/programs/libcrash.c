/* A "call" task that takes its agent with it. */
#include <mtsched.h>

#include <signal.h>

/* SIGKILL, as from the kernel when memory runs out: no sanitizer reports it and no core is left. */
MTSCHED_CALL(crash) {
    (void)comm, (void)argc, (void)argv;
    return raise(SIGKILL);
}
