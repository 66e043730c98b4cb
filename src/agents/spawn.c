#include "agents/spawn.h"

#include "agents/affinity.h"
#include "agents/task_files.h"
#include "base/units.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHILD_STACK_BYTES = 8 << 20, SOCKET_FD = 3, CHILD_FDS = 4 };

struct mt_spawner {
    mt_buf inherited_words, own_words, plain_words;
    mt_vector inherited, own, envp, argv;
    char *start_dir;
    uint32_t rank;
    struct mt_expansion expansion;
    int null_fd;
    struct rlimit user_file_limit;
    char *stack;
};

/* What the child needs between clone and exec, in the memory that it shares with its parent. */
struct launch {
    char **argv, **shell_argv; /* either may be NULL; the second is tried if the first fails */
    const char *cwd;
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

struct mt_spawner *mt_spawner_create(struct mt_words env, const char *start_dir, uint32_t rank) {
    struct mt_spawner *spawner = mt_alloc(1, sizeof *spawner);
    mt_buf_add(&spawner->inherited_words, env.at, env.size);
    mt_vector_add_words(&spawner->own, mt_words_of(&spawner->inherited_words));
    add_effective(&spawner->inherited, &spawner->own, &spawner->own);
    spawner->start_dir = mt_strdup(start_dir);
    spawner->rank = rank;
    spawner->null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    spawner->stack = mt_alloc(CHILD_STACK_BYTES, 1);
    /* Each task takes four descriptors here; the tasks get the user's limit back. */
    getrlimit(RLIMIT_NOFILE, &spawner->user_file_limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){spawner->user_file_limit.rlim_max,
                                              spawner->user_file_limit.rlim_max});
    return spawner;
}

void mt_spawner_destroy(struct mt_spawner *spawner) {
    if (!spawner)
        return;
    MT_RELEASE(spawner->inherited_words);
    MT_RELEASE(spawner->own_words);
    MT_RELEASE(spawner->plain_words);
    MT_RELEASE(spawner->inherited);
    MT_RELEASE(spawner->own);
    MT_RELEASE(spawner->envp);
    MT_RELEASE(spawner->argv);
    mt_expansion_release(&spawner->expansion);
    mt_close(&spawner->null_fd);
    free(spawner->start_dir);
    free(spawner->stack);
    free(spawner);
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
        if (which != MT_PLACEHOLDER_ITEM || order->number >= 0)
            add_variable(words, mt_placeholder_variable(which), expansion->values.of[which]);
    for (size_t i = 0; i < expansion->columns.count; i++)
        mt_buf_printf(words, MT_COLUMN_VARIABLE "%zu=%s%c", i + 1, expansion->columns.at[i], 0);
    if (expansion->command.is_pmc)
        add_pmc_variables(spawner, order);
    mt_buf_printf(words, "MTSCHED_CPUS=%u%cOMP_NUM_THREADS=%u%c", order->placement.cpus, 0,
                  order->placement.cpus, 0);
    add_variable(words, "CUDA_VISIBLE_DEVICES", order->placement.gpus);
    add_variable(words, "ROCR_VISIBLE_DEVICES", order->placement.gpus);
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
    mt_buf_add(words, order->extra_env.at, order->extra_env.size);
    struct mt_words given = expansion->command.env;
    for (const char *variable; (variable = mt_words_next(&given)); MT_PUSH(*words, 0)) {
        const char *value = strchr(variable, '=');
        mt_buf_add(words, variable, (size_t)(value - variable));
        mt_placeholders_fill(words, value, &expansion->values);
    }
    MT_EACH (forward, *launch->forwards)
        if (forward->kind == MT_FORWARD_PIPE)
            mt_buf_printf(words, "%s=%d%c", forward->source, forward->task_fd, 0);
    mt_vector_add_words(&spawner->own, mt_words_of(words));
    add_effective(&spawner->envp, &spawner->inherited, &spawner->own);
    add_effective(&spawner->envp, &spawner->own, &spawner->own);
    MT_PUSH(spawner->envp, NULL);
}

/* A path and plain words mean the same without a shell, and start twice as fast. */
static char **split_plain_script(struct mt_spawner *spawner, const char *script) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./,:@= ";
    size_t first_length = strcspn(script, " =");
    if (script[strspn(script, plain)] != '\0' || script[first_length] == '=' ||
        !memchr(script, '/', first_length))
        return NULL;
    spawner->plain_words.count = spawner->argv.count = 0;
    mt_buf_add_text(&spawner->plain_words, script);
    char *rest = mt_buf_text(&spawner->plain_words);
    do
        MT_PUSH(spawner->argv, strtok_r(rest, " ", &rest));
    while (MT_LAST(spawner->argv));
    return spawner->argv.at;
}

/* `files` gets what the parent closes after the start. */
static bool open_streams(struct mt_spawner *spawner, const struct mt_order *order,
                         struct launch *launch, int *files, struct mt_spawned *spawned,
                         struct mt_error *error) {
    const char *input = mt_expansion_path(&spawner->expansion, MT_PATH_STDIN);
    if (input && (files[0] = mt_open_task_input(input)) < 0)
        return mt_fail(error, "cannot read stdin from \"%s\": %s", input, strerror(errno));
    launch->fds[0] = input ? files[0] : spawner->null_fd;
    for (int stream = 0; stream < MT_STREAM_COUNT; stream++) {
        const char *path = mt_expansion_path(&spawner->expansion,
                                             stream == MT_STDOUT ? MT_PATH_STDOUT : MT_PATH_STDERR);
        /* The root of a multi-node task has emptied the files that its processes share. */
        if (path &&
            (files[1 + stream] = mt_open_task_output(path, order->process == MT_NONE, error)) < 0)
            return false;
        if (!path && (pipe2(spawned->pipes[stream], O_CLOEXEC) != 0 ||
                      fcntl(spawned->pipes[stream][0], F_SETFL, O_NONBLOCK) != 0))
            return mt_fail(error, "cannot make a pipe: %s", strerror(errno));
        launch->fds[1 + stream] = path ? files[1 + stream] : spawned->pipes[stream][1];
        if (path && stream == MT_STDERR)
            spawned->stderr_path = mt_strdup(path);
    }
    return true;
}

__attribute__((no_sanitize("address"))) static int become_task(void *context) {
    struct launch *launch = context;
    setpgid(0, 0);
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
    if (!launch->failed_at_cwd && launch->argv)
        execvp(launch->argv[0], launch->argv);
    if (!launch->failed_at_cwd && launch->shell_argv)
        execv(launch->shell_argv[0], launch->shell_argv);
    launch->failure = errno;
    return EXIT_FAILURE;
}

static bool explain_failure(const struct launch *launch, struct mt_error *error) {
    const char *program = (launch->shell_argv ? launch->shell_argv : launch->argv)[0];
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
    return explain_failure(launch, error);
}

bool mt_spawn(struct mt_spawner *spawner, const struct mt_order *order, int socket,
              struct mt_spawned *spawned, struct mt_error *error) {
    struct mt_expansion *expansion = &spawner->expansion;
    mt_expansion_fill(expansion, order);
    bool is_shell = expansion->command.kind == MT_COMMAND_SHELL;
    char *shell = is_shell && access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
    char *shell_argv[] = {shell, "-c", "--", expansion->argv.at[0], NULL};
    struct launch launch = {.argv = is_shell ? split_plain_script(spawner, expansion->argv.at[0])
                                             : expansion->argv.at,
                            .shell_argv = is_shell ? shell_argv : NULL,
                            .cwd = mt_expansion_path(expansion, MT_PATH_CWD),
                            .is_pinned = order->placement.processors.left > 0,
                            .affinity = mt_affinity_of(order->placement.processors)};
    if (spawner->user_file_limit.rlim_cur < spawner->user_file_limit.rlim_max)
        launch.file_limit = &spawner->user_file_limit;
    launch.fds[SOCKET_FD] = socket;
    *spawned = (struct mt_spawned){.pipes = {{-1, -1}, {-1, -1}},
                                   .has_memory_limit = !expansion->command.is_pmc};
    if (!mt_forwards_open(&spawned->forwards, expansion, error))
        return false;
    launch.forwards = &spawned->forwards;
    build_environment(spawner, order, &launch);
    int files[] = {-1, -1, -1};
    bool started = open_streams(spawner, order, &launch, files, spawned, error) &&
                   start_child(spawner, &launch, &spawned->pid, error);
    for (size_t i = 0; i < MT_COUNT_OF(files); i++)
        mt_close(&files[i]);
    if (started)
        return true;
    for (int end = 0; end < 2 * MT_STREAM_COUNT; end++)
        mt_close(&spawned->pipes[end / 2][end % 2]);
    mt_forwards_release(&spawned->forwards);
    free(spawned->stderr_path);
    return false;
}
