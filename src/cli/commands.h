/* The commands, and what they share. Each gets its parsed command line and returns the exit status.
 * Only `run` is also called with a command line that was refused, since under a launcher its rank
 * must still join the others. */
#ifndef MT_CLI_COMMANDS_H
#define MT_CLI_COMMANDS_H

#include "cli/arguments.h"
#include "journal/history.h"
#include "model/naming.h"

typedef int mt_command_fn(struct mt_settings *settings);
mt_command_fn mt_command_run, mt_command_launch, mt_command_check, mt_command_convert,
    mt_command_simulate, mt_command_train, mt_command_report, mt_command_output, mt_command_status,
    mt_command_explain, mt_command_submit, mt_command_cancel, mt_command_doctor;
mt_command_fn mt_command_map;
mt_command_fn mt_command_exec, mt_command_wait;
mt_command_fn mt_dry_run; /* stands in for `run` and `launch` */
mt_command_fn mt_command_batch;

struct mt_forecast {
    uint32_t stale;
    enum mt_exit status; /* as the run would begin */
    bool is_settled;     /* it would neither run a task nor change what the journal says */
};

/* Takes the steps of a dry run, and prints them only if --dry-run was given. */
bool mt_forecast_run(struct mt_settings *settings, struct mt_forecast *forecast);
/* Ends the run's batch jobs. Returns false if it has none; else sets the exit status. */
bool mt_cancel_batch(const char *run_dir, int *status);

void mt_print_overview(void);
void mt_print_help(const struct mt_subcommand *command);

/* `doctor` starts mtsched with this argument as its trial MPI program. */
#define MT_DOCTOR_PROBE_ARGUMENT "--probe-mpi"
int mt_doctor_probe(void);

/* Reads a run for showing it, and warns of damage. */
struct mt_history *mt_open_run(const char *run_dir, struct mt_error *error);
/* Finds the tasks of that name, and prints any warning about it. */
bool mt_find_in_run(const struct mt_history *history, const char *name, struct mt_named *named,
                    struct mt_error *error);
/* The same for the operands after RUN. */
bool mt_find_operands_in_run(const struct mt_history *history, struct mt_settings *settings,
                             struct mt_named *named);

/* Whether this process should print what every rank would. Under a launcher, only rank 0 does. */
bool mt_speaks_for_all(void);
/* Waits until the printer has written everything, or one of `signals` other than SIGCHLD comes.
 * Returns `status`, which becomes a failure if standard output could not be written. */
int mt_finish_printing(int status, int signals);
/* The same for a write that ended with the errno `cause`, or with 0. */
int mt_with_output_failure(int status, int cause);
/* These say what is wrong, once even under a launcher, and return 2. */
int mt_usage_error(const char *text);
int mt_refuse_separate_worlds(uint32_t ranks);

enum { MT_EXIT_EXEC_FAILED = 125 }; /* `exec` leaves the other codes to its task */
/* Ends this process as the signal would have, so that a shell's loop stops too. */
int mt_die_of_signal(int number);

/* Reads standard input to its end. It can serve as the function of a thread. */
void *mt_discard_stdin(void *unused);

#endif
