/* The floor for any task runner: spawn_loop TASKS WORKERS starts /bin/true and nothing else. */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int spawn_in_turn(long count) {
    char *argv[] = {"/bin/true", NULL};
    for (; count > 0; count--) {
        pid_t pid;
        int status;
        if (posix_spawn(&pid, argv[0], NULL, NULL, argv, environ) != 0 ||
            waitpid(pid, &status, 0) != pid || status != 0)
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    long tasks = argc == 3 ? strtol(argv[1], NULL, 10) : 0,
         workers = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (tasks < 1 || workers < 1) {
        fputs("usage: spawn_loop TASKS WORKERS\n", stderr);
        return 2;
    }
    for (long worker = 0; worker < workers; worker++)
        if (fork() == 0)
            return spawn_in_turn(tasks / workers + (worker < tasks % workers));
    for (int status; workers > 0; workers--)
        if (wait(&status) < 0 || status != 0)
            return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
