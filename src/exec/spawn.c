#include "exec/spawn.h"

#include "base/text.h"
#include "base/units.h"
#include "comm/caller.h"
#include "exec/affinity.h"
#include "exec/private_folder.h"
#include "exec/shell.h"
#include "os/files.h"
#include "rundir/environments.h"
#include "site/submitters.h"
#include "site/task_environment.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHILD_STACK_BYTES = 8 << 20, SOCKET_FD = 3, CHILD_FDS = 4 };
enum { SPARE_FDS = 12 }; /* for looking through /proc and saving output */

struct mt_spawner {
    mt_buf inherited_words, own_words;
    mt_vector inherited, own, envp;
    /* The last environment that a task had in place of the run's. */
    char *callers_name;
    mt_buf callers_words;
    mt_vector callers;
    char *run_dir;
    const char *folder;
    struct mt_shell shell;
    char *start_dir, *forward_lock_path;
    const char *submitters; /* the folder that leads a task's PATH, or NULL */
    uint32_t rank;
    struct mt_openers *openers;
    mode_t umask;
    struct mt_expansion expansion;
    struct mt_plain_tasks plain_tasks;
    int null_fd;
    struct rlimit user_file_limit;
    char *stack;
};

/* What the child needs between clone and exec, in the memory that it shares with its parent. */
struct launch {
    struct mt_shell_call call; /* an argument vector counts as its own shell */
    const char *cwd;
    struct mt_opening *opening;
    bool may_await_files;
    int fds[CHILD_FDS];
    const mt_forwards *forwards;
    bool is_pinned;
    struct mt_affinity affinity;
    const struct rlimit *file_limit;
    int failure;
    bool failed_at_cwd;
};

static bool have_same_name(const char *a, const char *b) {
    while (*a == *b && *a != '=') {
        a++;
        b++;
    }
    return *a == *b;
}

/* Appends those variables that no later one, and none of `overrides`, replaces. */
static void add_effective(mt_vector *envp, const mt_vector *variables, const mt_vector *overrides) {
    for (size_t i = 0; i < variables->count; i++) {
        bool is_replaced = false;
        for (size_t j = overrides == variables ? i + 1 : 0; j < overrides->count && !is_replaced;
             j++)
            is_replaced = have_same_name(variables->at[i], overrides->at[j]);
        if (!is_replaced)
            MT_PUSH(*envp, variables->at[i]);
    }
}

/* Appends a variable's name and its "=", and returns its value. */
static const char *begin_variable(const struct mt_spawner *spawner, mt_buf *words,
                                  const char *variable) {
    const char *value = strchr(variable, '=') + 1;
    mt_buf_add(words, variable, (size_t)(value - variable));
    if (spawner->submitters && mt_text_starts_with(variable, "PATH="))
        mt_buf_printf(words, "%s:", spawner->submitters);
    return value;
}

static void inherit(struct mt_spawner *spawner, struct mt_words env, const char *folder) {
    mt_buf *words = &spawner->inherited_words;
    /* These come first, so that the user's own replace them. */
    if (folder)
        mt_private_folder_add_settings(folder, words);
    for (const char *variable; (variable = mt_words_next(&env));) {
        if (folder && mt_text_starts_with(variable, "PATH=") &&
            mt_submitters_link(folder, variable + strlen("PATH=")))
            spawner->submitters = folder;
        if (!mt_gpus_is_list_variable(variable) && !mt_is_untrue_of_tasks(variable))
            mt_words_add(words, begin_variable(spawner, words, variable));
    }
}

struct mt_spawner *mt_spawner_create(struct mt_words env, const char *start_dir,
                                     const char *run_dir, const char *folder, uint32_t rank,
                                     struct mt_openers *openers) {
    struct mt_spawner *spawner = mt_alloc(1, sizeof *spawner);
    inherit(spawner, env, folder);
    mt_vector_add_words(&spawner->own, mt_words_of(&spawner->inherited_words));
    add_effective(&spawner->inherited, &spawner->own, &spawner->own);
    spawner->shell = mt_shell_find(&spawner->inherited);
    spawner->start_dir = mt_strdup(start_dir);
    spawner->run_dir = mt_strdup(run_dir);
    spawner->folder = folder;
    spawner->forward_lock_path = mt_format("%s/forwards.lock", run_dir);
    spawner->rank = rank;
    spawner->openers = openers;
    umask(spawner->umask = umask(0));
    spawner->null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    spawner->stack = mt_alloc(CHILD_STACK_BYTES, 1);
    /* Each task takes four descriptors here; the tasks get the user's limit back. */
    getrlimit(RLIMIT_NOFILE, &spawner->user_file_limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){spawner->user_file_limit.rlim_max,
                                              spawner->user_file_limit.rlim_max});
    return spawner;
}

static bool load_callers_environment(struct mt_spawner *spawner, const char *name,
                                     struct mt_error *error) {
    if (!name || (spawner->callers_name && strcmp(name, spawner->callers_name) == 0))
        return true;
    mt_buf stored = {0}, *words = &spawner->callers_words;
    if (!mt_environment_load(spawner->run_dir, name, &stored, error)) {
        MT_RELEASE(stored);
        return false;
    }
    words->count = spawner->callers.count = spawner->own.count = 0;
    if (spawner->folder)
        mt_private_folder_add_settings(spawner->folder, words);
    struct mt_words rest = mt_words_of(&stored);
    for (const char *variable; (variable = mt_words_next(&rest));)
        if (strchr(variable, '='))
            mt_words_add(words, begin_variable(spawner, words, variable));
    MT_EACH (variable, spawner->inherited)
        if (mt_variable_is_the_runs(*variable))
            mt_words_add(words, *variable);
    mt_vector_add_words(&spawner->own, mt_words_of(words));
    add_effective(&spawner->callers, &spawner->own, &spawner->own);
    free(spawner->callers_name);
    spawner->callers_name = mt_strdup(name);
    MT_RELEASE(stored);
    return true;
}

static void add_variable(mt_buf *words, const char *name, const char *value) {
    mt_buf_add_text(words, name);
    MT_PUSH(*words, '=');
    mt_words_add(words, value);
}

static void add_pmc_variables(struct mt_spawner *spawner, const struct mt_order *order) {
    mt_buf *words = &spawner->own_words;
    add_variable(words, "PMC_TASK", spawner->expansion.values.of[MT_PLACEHOLDER_ID]);
    mt_buf_printf(words, "PMC_CPUS=%u%cPMC_MEMORY=%" PRId64 "%cPMC_RANK=%u%c",
                  order->placement.cpus, 0, (order->memory_bytes + MT_MIB - 1) / MT_MIB, 0,
                  spawner->rank, 0);
}

static void build_environment(struct mt_spawner *spawner, const struct mt_order *order,
                              const struct launch *launch) {
    const struct mt_expansion *expansion = &spawner->expansion;
    mt_buf *words = &spawner->own_words;
    words->count = spawner->own.count = spawner->envp.count = 0;
    for (enum mt_placeholder which = 0; which < MT_PLACEHOLDER_COUNT; which++)
        if (which != MT_PLACEHOLDER_ITEM || order->instance.number >= 0)
            add_variable(words, mt_placeholder_variable(which), expansion->values.of[which]);
    for (size_t i = 0; i < expansion->columns.count; i++)
        mt_buf_printf(words, MT_COLUMN_VARIABLE "%zu=%s%c", i + 1, expansion->columns.at[i], 0);
    if (expansion->command.is_pmc)
        add_pmc_variables(spawner, order);
    mt_buf_printf(words, "MTSCHED_CPUS=%u%cOMP_NUM_THREADS=%u%c", order->placement.cpus, 0,
                  order->placement.cpus, 0);
    mt_gpus_add_variables(words, order->placement.gpu_kind, order->placement.gpus);
    const char *separator = "MTSCHED_CPU_LIST=";
    for (struct mt_reader processors = order->placement.processors; processors.left > 0;
         separator = ",")
        mt_buf_printf(words, "%s%u", separator, mt_get_u32(&processors));
    if (order->placement.processors.left > 0)
        MT_PUSH(*words, 0);
    if (launch->cwd) {
        char *absolute = mt_path_from(spawner->start_dir, launch->cwd);
        add_variable(words, "PWD", absolute);
        free(absolute);
    }
    if (order->process == MT_NONE)
        mt_plain_task_environment_add(&spawner->plain_tasks, words, order->placement.cpus);
    mt_buf_add(words, order->extra_env.at, order->extra_env.size);
    struct mt_words given = expansion->command.env;
    for (const char *variable; (variable = mt_words_next(&given)); MT_PUSH(*words, 0))
        mt_placeholders_fill(words, begin_variable(spawner, words, variable), &expansion->values);
    MT_EACH (forward, *launch->forwards)
        if (forward->kind == MT_FORWARD_PIPE)
            mt_buf_printf(words, "%s=%d%c", forward->source, forward->task_fd, 0);
    mt_vector_add_words(&spawner->own, mt_words_of(words));
    add_effective(&spawner->envp,
                  expansion->command.environment ? &spawner->callers : &spawner->inherited,
                  &spawner->own);
    add_effective(&spawner->envp, &spawner->own, &spawner->own);
    MT_PUSH(spawner->envp, NULL);
}

static char *copy_of_path(struct mt_spawner *spawner, enum mt_path which) {
    const char *path = mt_expansion_path(&spawner->expansion, which);
    return path ? mt_strdup(path) : NULL;
}

/* Returns false also while a thread is at it. */
static bool open_files(struct mt_spawner *spawner, const struct mt_order *order,
                       struct launch *launch, struct mt_error *error) {
    struct mt_opening *opening = launch->opening;
    if (opening->state == MT_OPENING_UNBEGUN) {
        opening->input_path = copy_of_path(spawner, MT_PATH_STDIN);
        for (int stream = 0; stream < MT_STREAM_COUNT; stream++)
            if (!order->captures_file[stream])
                opening->paths[stream] =
                    copy_of_path(spawner, (enum mt_path)(MT_PATH_STDOUT + stream));
        /* The root of a multi-node task has emptied the files that its processes share. */
        opening->empties = order->process == MT_NONE && !order->is_continued;
        mt_opening_begin(opening, spawner->openers, launch->may_await_files);
    }
    if (opening->state == MT_OPENING_UNDER_WAY)
        return false;
    if (opening->input >= 0)
        launch->fds[0] = opening->input;
    errno = opening->failure;
    return opening->failure == 0 || (*error = opening->error, false);
}

static bool connect_outputs(struct mt_spawner *spawner, const struct mt_order *order,
                            struct launch *launch, struct mt_spawned *spawned,
                            struct mt_error *error) {
    for (int stream = 0; stream < MT_STREAM_COUNT; stream++) {
        spawned->passes_on[stream] =
            order->is_followed &&
            !mt_expansion_path(&spawner->expansion, (enum mt_path)(MT_PATH_STDOUT + stream));
        spawned->files[stream] = launch->opening->files[stream];
        launch->opening->files[stream] = (struct mt_task_file){.fd = -1};
        bool has_file = spawned->files[stream].fd >= 0;
        if (!has_file && (pipe2(spawned->pipes[stream], O_CLOEXEC) != 0 ||
                          fcntl(spawned->pipes[stream][0], F_SETFL, O_NONBLOCK) != 0))
            return mt_fail(error, "cannot make a pipe: %s", strerror(errno));
        launch->fds[1 + stream] = has_file ? spawned->files[stream].fd : spawned->pipes[stream][1];
    }
    int newest = launch->fds[1 + MT_STDERR];
    /* Only one pipe keeps the order of the two streams. */
    if ((spawner->expansion.command.manners & MT_JOINS_STREAMS) && spawned->passes_on[MT_STDOUT] &&
        spawned->passes_on[MT_STDERR])
        launch->fds[1 + MT_STDERR] = launch->fds[1 + MT_STDOUT];
    /* Descriptors are given out lowest first, so all above the newest one were free just now. */
    if ((rlim_t)newest + SPARE_FDS < spawner->user_file_limit.rlim_max)
        return true;
    errno = EMFILE;
    return mt_fail(error, "cannot make a pipe: %s", strerror(EMFILE));
}

/* As under mpirun, the first process gets the input. */
static bool open_fed_input(const struct mt_spawner *spawner, const struct mt_order *order,
                           struct launch *launch, struct mt_spawned *spawned,
                           struct mt_error *error) {
    if (!(spawner->expansion.command.manners & MT_FEEDS_STDIN) || !order->is_followed ||
        order->is_auxiliary || (order->process != MT_NONE && order->process != 0))
        return true;
    if (pipe2(spawned->input, O_CLOEXEC) != 0 || fcntl(spawned->input[1], F_SETFL, O_NONBLOCK) != 0)
        return mt_fail(error, "cannot make a pipe: %s", strerror(errno));
    launch->fds[0] = spawned->input[0];
    return true;
}

/* A folder that is named after the item or the task cannot have been made beforehand. */
static bool make_cwd(const struct mt_expansion *expansion, const char *cwd,
                     struct mt_error *error) {
    const char *written = expansion->command.paths[MT_PATH_CWD];
    bool has_placeholder = false;
    for (const char *at = written; at && (at = strchr(at, '{')); at++)
        has_placeholder |= mt_placeholder_at(at, expansion->columns.count > 0).length > 0;
    return !has_placeholder || access(cwd, F_OK) == 0 ||
           (mt_make_parent_folders(cwd, 0777) && (mkdir(cwd, 0777) == 0 || errno == EEXIST)) ||
           mt_fail(error, "cannot make the cwd \"%s\": %s", cwd, strerror(errno));
}

__attribute__((no_sanitize("address"))) static int become_task(void *context) {
    struct launch *launch = context;
    setsid();
    /* Orphans stay below the task, so that any that reach the keeper are of a task that ended. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int fd = 0; fd < CHILD_FDS; fd++)
        if (launch->fds[fd] >= 0)
            dup2(launch->fds[fd], fd);
    MT_EACH (forward, *launch->forwards)
        if (forward->kind == MT_FORWARD_PIPE)
            dup2(forward->pipe[1], forward->task_fd);
    if (launch->file_limit)
        setrlimit(RLIMIT_NOFILE, launch->file_limit);
    if (launch->is_pinned)
        mt_affinity_apply(&launch->affinity);
    launch->failed_at_cwd = launch->cwd && chdir(launch->cwd) != 0;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (!launch->failed_at_cwd && launch->call.plain_argv)
        execv(launch->call.plain_argv[0], launch->call.plain_argv);
    if (!launch->failed_at_cwd)
        execvp(launch->call.program, launch->call.argv);
    launch->failure = errno;
    return EXIT_FAILURE;
}

static bool explain_failure(const struct launch *launch, struct mt_error *error) {
    const char *program = launch->call.program;
    if (launch->failed_at_cwd)
        return mt_fail(error, "cannot enter the cwd \"%s\": %s", launch->cwd,
                       strerror(launch->failure));
    if (launch->failure != ENOENT)
        return mt_fail(error, "cannot run \"%s\": %s", program, strerror(launch->failure));
    if (strchr(program, '/') && !launch->cwd && access(program, F_OK) == 0)
        return mt_fail(error,
                       "cannot run \"%s\": its interpreter was not found (is its first line right, "
                       "with no CR?)",
                       program);
    return mt_fail(error, "cannot run \"%s\": program not found%s", program,
                   strchr(program, '/') ? " (No such file or directory)" : " in PATH");
}

/* Shares memory until the exec, as vfork does, so the cost does not grow with the parent. */
static bool start_child(struct mt_spawner *spawner, struct launch *launch, pid_t *pid,
                        struct mt_error *error) {
    char **own_environment = environ;
    environ = spawner->envp.at; /* for execvp, which also finds the task's PATH there */
    *pid = clone(become_task, spawner->stack + CHILD_STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD,
                 launch);
    environ = own_environment;
    if (*pid < 0)
        return mt_fail(error, "cannot start a process: %s", strerror(errno));
    if (launch->failure == 0)
        return true;
    waitpid(*pid, NULL, 0);
    bool started = explain_failure(launch, error);
    errno = launch->failure;
    return started;
}

/* Another host may just have made the folder or the program. */
static bool start_afresh(struct mt_spawner *spawner, struct launch *launch, pid_t *pid,
                         struct mt_error *error) {
    if (launch->failure != ENOENT)
        return false;
    char *folder = mt_path_from(spawner->start_dir, launch->cwd ? launch->cwd : "."),
         *program = mt_path_from(folder, launch->call.program);
    mt_refresh_path(folder);
    mt_refresh_path(program);
    free(program);
    free(folder);
    launch->failure = 0;
    return start_child(spawner, launch, pid, error);
}

static bool prepare(struct mt_spawner *spawner, const struct mt_order *order, struct launch *launch,
                    struct mt_spawned *spawned, struct mt_error *error) {
    /* A crash of the host may have left the source file of an earlier attempt. */
    if (order->ticket.attempt > 1 && !order->is_continued)
        mt_forwards_remove_sources(&spawned->forwards);
    if (!load_callers_environment(spawner, spawner->expansion.command.environment, error))
        return false;
    build_environment(spawner, order, launch);
    return make_cwd(&spawner->expansion, launch->cwd, error) &&
           open_files(spawner, order, launch, error) &&
           open_fed_input(spawner, order, launch, spawned, error) &&
           connect_outputs(spawner, order, launch, spawned, error);
}

enum mt_spawning mt_spawn(struct mt_spawner *spawner, const struct mt_order *order, int socket,
                          struct mt_opening *opening, struct mt_spawned *spawned,
                          struct mt_error *error) {
    struct mt_opening own_opening = {0};
    struct mt_expansion *expansion = &spawner->expansion;
    mt_expansion_fill(expansion, &order->instance);
    char **words = expansion->argv.at;
    *spawned = MT_NOT_SPAWNED;
    spawned->has_memory_limit = !expansion->command.is_pmc;
    struct launch launch = {.call =
                                expansion->command.kind == MT_COMMAND_SHELL
                                    ? mt_shell_call(&spawner->shell, &expansion->command, *words)
                                    : (struct mt_shell_call){NULL, *words, words},
                            .cwd = mt_expansion_path(expansion, MT_PATH_CWD),
                            .opening = opening ? opening : &own_opening,
                            .fds = {spawner->null_fd, [SOCKET_FD] = socket},
                            .forwards = &spawned->forwards,
                            .is_pinned = order->placement.processors.left > 0,
                            .affinity = mt_affinity_of(order->placement.processors)};
    if (spawner->user_file_limit.rlim_cur < spawner->user_file_limit.rlim_max)
        launch.file_limit = &spawner->user_file_limit;
    bool has_pipes = mt_forwards_open(&spawned->forwards, expansion) ||
                     mt_fail(error, "cannot make a pipe: %s", strerror(errno));
    if (has_pipes && !mt_forwards_take_turn(&spawned->forwards, spawner->start_dir,
                                            spawner->forward_lock_path, &spawned->forward_lock)) {
        mt_spawned_release(spawned);
        return MT_SPAWN_AWAITS_TURN;
    }
    mode_t mask = expansion->command.manners & MT_UMASK_BITS;
    bool has_umask = (expansion->command.manners & MT_HAS_UMASK) && mask != spawner->umask;
    launch.may_await_files = opening && !has_umask;
    if (has_umask) {
        mt_openers_pause(spawner->openers);
        umask(mask);
    }
    bool started = has_pipes && prepare(spawner, order, &launch, spawned, error) &&
                   (start_child(spawner, &launch, &spawned->pid, error) ||
                    start_afresh(spawner, &launch, &spawned->pid, error));
    int cause = errno;
    if (has_umask) {
        umask(spawner->umask);
        mt_openers_resume(spawner->openers);
    }
    if (launch.opening->state == MT_OPENING_UNDER_WAY) {
        mt_spawned_release(spawned);
        return MT_SPAWN_AWAITS_FILES;
    }
    mt_opening_release(launch.opening);
    if (!started) {
        mt_spawned_release(spawned);
        bool is_shortage = cause == EMFILE || cause == ENFILE || cause == EAGAIN || cause == ENOMEM;
        if (!is_shortage && launch.failure != 0 && !launch.failed_at_cwd)
            spawned->cause =
                launch.failure == ENOENT ? MT_CAUSE_MISSING_PROGRAM : MT_CAUSE_BAD_PROGRAM;
        return is_shortage ? MT_SPAWN_MUST_WAIT : MT_SPAWN_FAILED;
    }
    for (int stream = 0; stream < MT_STREAM_COUNT; stream++)
        if (!spawned->files[stream].path)
            mt_close(&spawned->files[stream].fd);
    spawned->task_id = mt_strdup(expansion->values.of[MT_PLACEHOLDER_ID]);
    return MT_SPAWN_STARTED;
}

void mt_spawned_release(struct mt_spawned *spawned) {
    for (int stream = 0; stream < MT_STREAM_COUNT; stream++) {
        mt_close(&spawned->pipes[stream][0]);
        mt_close(&spawned->pipes[stream][1]);
        mt_close(&spawned->files[stream].fd);
        free(spawned->files[stream].path);
    }
    mt_forwards_release(&spawned->forwards);
    mt_close(&spawned->forward_lock);
    mt_close(&spawned->input[0]);
    mt_close(&spawned->input[1]);
    free(spawned->task_id);
    *spawned = MT_NOT_SPAWNED;
}
