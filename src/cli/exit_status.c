/* How a command ends. A complaint is printed once however many ranks share it, and output that
 * could not be written turns a success into a failure. */
#include "base/text.h"
#include "cli/commands.h"
#include "comm/launcher.h"
#include "os/printer.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

bool mt_speaks_for_all(void) {
    return mt_launcher_detect().rank == 0 || getenv("MTSCHED_TASK_ID");
}

int mt_usage_error(const char *text) {
    if (mt_speaks_for_all())
        mt_say("%s", text);
    else
        sleep(1); /* a launcher ends all ranks when one fails, so give rank 0 time to print */
    return MT_EXIT_USAGE;
}

int mt_refuse_separate_worlds(uint32_t ranks) {
    char *text = mt_format("the launcher started %u ranks, but MPI does not see them as one job. "
                           "Use the mpirun of the MPI that mtsched was "
                           "built with (%s), or srun --mpi=pmix (--mpi=pmi2 for MPICH)",
                           ranks, mt_mpi_name());
    int status = mt_usage_error(text);
    free(text);
    return status;
}

int mt_with_output_failure(int status, int cause) {
    if (cause == 0 || cause == EPIPE || status != MT_EXIT_OK)
        return status;
    mt_say("cannot write the output: %s", strerror(cause));
    return MT_EXIT_FAILED;
}

int mt_finish_printing(int status, int signals) {
    /* A signal that is pending already was meant for the run, so it does not cut the summary. */
    while (mt_signals_next(signals) != 0)
        continue;
    while (!mt_printer_await(MT_NEVER, signals) && mt_signals_next(signals) == SIGCHLD)
        continue;
    mt_print_divert(NULL);
    return mt_with_output_failure(status, mt_printer_failure());
}

int mt_die_of_signal(int number) {
    signal(number, SIG_DFL);
    raise(number);
    return 128 + number;
}
