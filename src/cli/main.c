/* Finds the command that the first word names, parses the rest for it, and calls it. A first word
 * that names no command starts the arguments of `run`. */
#include "agents/nested.h"
#include "api/bridge.h"
#include "api/connection.h"
#include "base/text.h"
#include "cli/commands.h"
#include "comm/launcher.h"
#include "formats/input.h"
#include "launch/chain_job.h"
#include "launch/chain_tending.h"
#include "pmi/pmix_server.h"
#include "site/submitters.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static const struct {
    enum mt_subcommand_id id;
    mt_command_fn *call;
} functions[] = {{MT_FOR_MAP, mt_command_map},         {MT_FOR_RUN, mt_command_run},
                 {MT_FOR_LAUNCH, mt_command_launch},   {MT_FOR_CHECK, mt_command_check},
                 {MT_FOR_CONVERT, mt_command_convert}, {MT_FOR_SIMULATE, mt_command_simulate},
                 {MT_FOR_TRAIN, mt_command_train},     {MT_FOR_STATUS, mt_command_status},
                 {MT_FOR_REPORT, mt_command_report},   {MT_FOR_OUTPUT, mt_command_output},
                 {MT_FOR_EXPLAIN, mt_command_explain}, {MT_FOR_SUBMIT, mt_command_submit},
                 {MT_FOR_CANCEL, mt_command_cancel},   {MT_FOR_EXEC, mt_command_exec},
                 {MT_FOR_WAIT, mt_command_wait},       {MT_FOR_DOCTOR, mt_command_doctor},
                 {MT_FOR_BATCH, mt_command_batch}};

static bool has_flag(int argc, char **argv, const char *flag) {
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], flag) == 0)
            return true;
    return false;
}

/* Only rank 0 uses standard input. But srun sends it to all ranks, and stalls unless all read it.
 * Returns whether this rank has any work left. */
static bool leave_stdin_to_rank_0(struct mt_settings *settings) {
    enum mt_subcommand_id id = settings->command->id;
    bool is_read = id == MT_FOR_MAP || (settings->run.file && mt_is_stdin(settings->run.file));
    if (!is_read || mt_speaks_for_all())
        return true;
    if (id & (MT_FOR_CHECK | MT_FOR_CONVERT | MT_FOR_SIMULATE)) {
        if (!mt_launcher_is_hydra()) /* whose other ranks never see its end */
            mt_discard_stdin(NULL);
        return false;
    }
    settings->discards_stdin = true;
    return true;
}

static int call(const struct mt_subcommand *command, int argc, char **argv) {
    struct mt_settings settings;
    mt_command_fn *function = NULL;
    for (size_t i = 0; i < MT_COUNT_OF(functions); i++)
        if (functions[i].id == command->id)
            function = functions[i].call;
    MT_ASSERT(function);
    bool valid = mt_arguments_parse(&settings, command, argc, argv);
    int status = valid && !leave_stdin_to_rank_0(&settings) ? MT_EXIT_OK
                 : valid || command->id == MT_FOR_RUN       ? function(&settings)
                                                            : mt_usage_error(settings.error.text);
    if (!valid && command->id == MT_FOR_EXEC)
        status = MT_EXIT_EXEC_FAILED;
    mt_arguments_release(&settings);
    return status;
}

/* `topic` is the word that may name a command, or NULL. */
static int show_help(const char *topic) {
    const struct mt_subcommand *command = topic ? mt_subcommand_named(topic) : NULL;
    if (mt_speaks_for_all() && command)
        mt_print_help(command);
    else if (mt_speaks_for_all())
        mt_print_overview();
    return MT_EXIT_OK;
}

static int dispatch(int argc, char **argv) {
    if (argc < 2)
        return mt_usage_error(
            "missing the job FILE. Usage: mpirun -n 64 mtsched jobs.json; see mtsched --help");
    if (strcmp(argv[1], "help") == 0)
        return show_help(argv[2]);
    if (has_flag(argc, argv, "--help") || has_flag(argc, argv, "-h"))
        return show_help(argv[1]);
    if (has_flag(argc, argv, "--version")) {
        if (mt_speaks_for_all())
            printf("mtsched " MT_VERSION "\nbuilt with %s, %s PMIx\n", mt_mpi_name(),
                   mt_pmix_is_built_in() ? "with" : "without");
        return MT_EXIT_OK;
    }
    if (mt_subcommand_named(argv[1]))
        return call(mt_subcommand_named(argv[1]), argc - 2, argv + 2);
    struct mt_suggestion near = {.typed = argv[1]};
    for (const struct mt_subcommand *command = mt_subcommands; command->name; command++)
        mt_suggestion_consider(&near, command->name);
    if (!near.best || strpbrk(argv[1], "-./") || access(argv[1], F_OK) == 0)
        return call(mt_subcommand_named("run"), argc - 1, argv + 1);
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

static int await_run(const char *run_dir) {
    struct mt_connection connection = {.run_dir = run_dir, .deadline_us = MT_NEVER};
    struct mt_error error;
    enum mt_contact contact = mt_connection_open(&connection, &error);
    mt_connection_close(&connection);
    return contact == MT_CONTACT_MADE ? MT_EXIT_OK : MT_EXIT_FAILED;
}

int main(int argc, char **argv) {
    save_address_space();
    if (argc > 0 && mt_is_submitter(basename(argv[0])))
        return mt_submitter_run(basename(argv[0]), argv);
    if (argc > 0 && strcmp(basename(argv[0]), MT_REMOTE_SHELL_NAME) == 0)
        return mt_remote_shell(argc, argv);
    if (argc == 2 && strcmp(argv[1], MT_PMIX_SERVER_ARGUMENT) == 0)
        return mt_pmix_serve();
    if (argc == 2 && strcmp(argv[1], MT_DOCTOR_PROBE_ARGUMENT) == 0)
        return mt_doctor_probe();
    if (argc == 3 && strcmp(argv[1], MT_BRIDGE_ARGUMENT) == 0) {
        mt_bridge_serve(argv[2], STDIN_FILENO);
        return MT_EXIT_OK;
    }
    if (argc == 3 && strcmp(argv[1], MT_AWAIT_ARGUMENT) == 0)
        return await_run(argv[2]);
    if (argc == 4 && strcmp(argv[1], MT_BATCH_JOB_ARGUMENT) == 0)
        return mt_chain_job_run(argv[2], argv[3]);
    int status = dispatch(argc, argv);
    bool has_failed = fflush(stdout) != 0 || ferror(stdout);
    return mt_with_output_failure(status, !has_failed ? 0 : errno ? errno : EIO);
}
