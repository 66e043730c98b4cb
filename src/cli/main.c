#include "agents/nested.h"
#include "agents/pmix_server.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/run_options.h"
#include "comm/launcher.h"
#include "os/printer.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *usage, *help;
} commands[] = {
    {"run", mt_command_run, "[run] FILE [options]", "run or continue a workload"},
    {"launch", mt_command_launch, "launch [-n N] [--hosts A,B] FILE [options]",
     "start mpirun; again after a crash"},
    {"check", mt_command_check, "check FILE", "validate and describe it; run nothing"},
    {"convert", mt_command_convert, "convert FILE", "print any supported input as a job file"},
    {"simulate", mt_command_simulate, "simulate FILE --cluster FILE [options]",
     "predict a run; --policy a,b compares"},
    {"train", mt_command_train, "train --out MODEL [FILE...] [options]",
     "train a model for --policy learned"},
    {"status", mt_command_status, "status RUN [--watch]", "progress; exits with the run's code"},
    {"report", mt_command_report, "report RUN [--json|--csv|--html OUT|--trace OUT]",
     "what became of each task"},
    {"output", mt_command_output, "output RUN TASK [--stderr] [--attempt N]",
     "what a task, or an array, printed"},
    {"explain", mt_command_explain, "explain RUN TASK", "why it waits, failed or was skipped"},
    {"submit", mt_command_submit, "submit RUN FILE [--format F]", "add tasks to a live run"},
    {"cancel", mt_command_cancel, "cancel RUN [TASK...]", "cancel tasks, or stop the run"},
    {"doctor", mt_command_doctor, "doctor [--run-dir DIR]",
     "check this cluster, under your launcher"},
};

bool mt_is_spokesman(void) {
    return mt_launcher_detect().rank == 0 || getenv("MTSCHED_TASK_ID");
}

int mt_usage_error(const char *text) {
    if (mt_is_spokesman())
        mt_say("%s", text);
    else
        sleep(1); /* a launcher ends all ranks when one fails, and rank 0 must get its word in */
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

static int with_output_failure(int status, int cause) {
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
    return with_output_failure(status, mt_printer_failure());
}

static void print_help(void) {
    puts("mtsched runs many tasks inside one MPI job:  mpirun -n 64 mtsched jobs.json\n\nUsage:");
    for (size_t i = 0; i < MT_COUNT_OF(commands); i++)
        printf("  mtsched %-48s %s\n", commands[i].usage, commands[i].help);
    puts("  mtsched --help | --version\n\nOptions of run, launch and simulate:");
    mt_options_print_help(mt_run_option_table);
    puts("\nOptions of train:");
    mt_options_print_help(mt_train_option_table);
    puts("\nOptions marked * can differ from rank to rank; the others are rank 0's. Most of\n"
         "them can also be set as MTSCHED_<NAME>, such as MTSCHED_RUN_DIR.\n\n"
         "Exit status: 0 every task succeeded; 1 some did not; 2 bad usage or input;\n"
         "75 tasks are still waiting, and the same command continues the run.");
}

static bool has_flag(int argc, char **argv, const char *flag) {
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], flag) == 0)
            return true;
    return false;
}

static int dispatch(int argc, char **argv) {
    bool wants_help = has_flag(argc, argv, "--help") || has_flag(argc, argv, "-h") ||
                      (argc == 2 && strcmp(argv[1], "help") == 0);
    if (wants_help || has_flag(argc, argv, "--version")) {
        if (mt_is_spokesman() && wants_help)
            print_help();
        else if (mt_is_spokesman())
            printf("mtsched " MT_VERSION "\nbuilt with %s, %s PMIx\n", mt_mpi_name(),
                   mt_pmix_is_built_in() ? "with" : "without");
        return MT_EXIT_OK;
    }
    if (argc < 2)
        return mt_usage_error(
            "missing the job FILE. Usage: mpirun -n 64 mtsched jobs.json; see mtsched --help");
    struct mt_suggestion near = {.typed = argv[1]};
    for (size_t i = 0; i < MT_COUNT_OF(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run(argc - 2, argv + 2);
        mt_suggestion_consider(&near, commands[i].name);
    }
    if (!near.best || strpbrk(argv[1], "-./") || access(argv[1], F_OK) == 0)
        return mt_command_run(argc - 1, argv + 1);
    struct mt_error error;
    mt_error_set(&error, "\"%s\" is neither a command nor a file; did you mean \"%s\"?", argv[1],
                 near.best);
    return mt_usage_error(error.text);
}

/* glibc reserves 64 MiB of addresses for each thread that allocates, all of which `ulimit -v`
 * counts. Without a limit they cost nothing, and the threads of a call should keep them. */
static void save_address_space(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        mallopt(M_ARENA_MAX, 1);
}

int main(int argc, char **argv) {
    save_address_space();
    if (argc > 0 && strcmp(basename(argv[0]), MT_REMOTE_SHELL_NAME) == 0)
        return mt_remote_shell(argc, argv);
    if (argc == 2 && strcmp(argv[1], MT_PMIX_SERVER_ARGUMENT) == 0)
        return mt_pmix_serve();
    if (argc == 2 && strcmp(argv[1], MT_DOCTOR_PROBE_ARGUMENT) == 0)
        return mt_doctor_probe();
    int status = dispatch(argc, argv);
    bool has_failed = fflush(stdout) != 0 || ferror(stdout);
    return with_output_failure(status, !has_failed ? 0 : errno ? errno : EIO);
}
