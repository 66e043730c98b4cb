/* The subcommands. Each takes the arguments after its name and returns the exit status. */
#ifndef MT_CLI_COMMANDS_H
#define MT_CLI_COMMANDS_H

#include "cli/arguments.h"

int mt_command_run(int argc, char **argv);
int mt_command_launch(int argc, char **argv);
int mt_command_check(int argc, char **argv);
int mt_command_convert(int argc, char **argv);
int mt_command_simulate(int argc, char **argv);
int mt_command_train(int argc, char **argv);
int mt_command_report(int argc, char **argv);
int mt_command_output(int argc, char **argv);
int mt_command_status(int argc, char **argv);
int mt_command_explain(int argc, char **argv);
int mt_command_submit(int argc, char **argv);
int mt_command_cancel(int argc, char **argv);
int mt_command_doctor(int argc, char **argv);

/* `run`, for a workload that another command makes up. */
struct mt_run_author;
int mt_run_written_by(const struct mt_run_author *author, int argc, char **argv);

/* The MPI program of `doctor`. */
#define MT_DOCTOR_PROBE_ARGUMENT "--probe-mpi"
int mt_doctor_probe(void);

extern const struct mt_option mt_train_option_table[];

/* Reads a run for showing it, and warns of damage. */
struct mt_history *mt_open_run(const char *run_dir, struct mt_error *error);

/* Under a launcher, only rank 0 speaks. */
bool mt_is_spokesman(void);
/* Waits until the printer has written everything, or one of `signals` other than SIGCHLD comes.
 * Returns `status`, which becomes a failure if standard output could not be written. */
int mt_finish_printing(int status, int signals);
/* Says what is wrong, once even under a launcher, and returns 2. */
int mt_usage_error(const char *text);
int mt_refuse_separate_worlds(uint32_t ranks);

#endif
