#include "os/signals.h"

#include "os/loop.h"

#include <signal.h>
#include <stdio.h>

static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2};

static unsigned long ignored_at_start; /* one bit for each signal number */

static void note_ignored_signals(void) {
    for (size_t i = 0; i < MT_COUNT_OF(stop_signals); i++) {
        struct sigaction action;
        if (sigaction(stop_signals[i], NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            ignored_at_start |= 1UL << stop_signals[i];
    }
}

/* This runs before any library is set up, because UCX takes SIGHUP for itself as it is loaded. */
__attribute__((used, section(".preinit_array"))) static void (*const before_libraries)(void) =
    note_ignored_signals;

bool mt_signal_was_ignored(int signal) {
    const char *inherited = getenv(MT_IGNORED_SIGNALS_VARIABLE);
    return (ignored_at_start | (inherited ? strtoul(inherited, NULL, 16) : 0)) >> signal & 1;
}

int mt_stop_signals_open(int extra) {
    int heeded[MT_COUNT_OF(stop_signals) + 2] = {0};
    size_t count = 0;
    sigset_t unheard;
    sigemptyset(&unheard);
    sigaddset(&unheard, SIGPIPE);
    for (size_t i = 0; i < MT_COUNT_OF(stop_signals); i++) {
        if (mt_signal_was_ignored(stop_signals[i])) {
            signal(stop_signals[i], SIG_IGN);
            /* It is blocked as well, in case MPI installs a handler for it later. */
            sigaddset(&unheard, stop_signals[i]);
        } else {
            heeded[count++] = stop_signals[i];
        }
    }
    heeded[count] = extra;
    pthread_sigmask(SIG_BLOCK, &unheard, NULL);
    return mt_signals_open(heeded);
}

void mt_ignored_signals_export(void) {
    char bits[24];
    /* SIGTERM is left out, because `launch` and mpirun end the ranks with it. */
    snprintf(bits, sizeof bits, "%lx", ignored_at_start & ~(1UL << SIGTERM));
    setenv(MT_IGNORED_SIGNALS_VARIABLE, bits, 1);
}
