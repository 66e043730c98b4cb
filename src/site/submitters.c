#include "site/submitters.h"

#include "base/error.h"
#include "base/text.h"
#include "site/task_environment.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NOT_FOUND_CODE = 127 };

static const char *const names[] = {"sbatch", "salloc", "qsub", "bsub"};

bool mt_is_submitter(const char *name) {
    for (size_t i = 0; i < MT_COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* Returns the path of the real program, or NULL. `others` gets the folders that have no link. */
static char *find_real(const char *name, const char *search_path, mt_buf *others) {
    struct stat self = {0}, found;
    stat("/proc/self/exe", &self);
    char *folders = mt_strdup(search_path), *rest = folders, *real = NULL;
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        char *path = mt_format("%s/%s", *folder ? folder : ".", name);
        bool exists = stat(path, &found) == 0 && S_ISREG(found.st_mode) && access(path, X_OK) == 0,
             is_link = exists && found.st_dev == self.st_dev && found.st_ino == self.st_ino;
        if (!is_link)
            mt_buf_printf(others, "%s%s", others->count > 0 ? ":" : "", folder);
        if (exists && !is_link && !real)
            real = mt_strdup(path);
        free(path);
    }
    free(folders);
    return real;
}

/* Links, since a script could not be run where /dev/shm is mounted noexec. */
bool mt_submitters_link(const char *folder, const char *search_path) {
    char program[PATH_MAX] = {0};
    if (readlink("/proc/self/exe", program, sizeof program - 1) <= 0)
        return false;
    bool any = false;
    for (size_t i = 0; i < MT_COUNT_OF(names); i++) {
        mt_buf others = {0};
        char *real = find_real(names[i], search_path, &others),
             *link = mt_format("%s/%s", folder, names[i]);
        any |= real && symlink(program, link) == 0;
        free(link);
        free(real);
        MT_RELEASE(others);
    }
    return any;
}

int mt_submitter_run(const char *name, char **argv) {
    const char *search_path = getenv("PATH");
    mt_buf others = {0};
    char *real = find_real(name, search_path ? search_path : "/usr/bin:/bin", &others);
    setenv("PATH", mt_buf_text(&others), 1);
    char **kept = environ;
    for (char **variable = environ; *variable; variable++)
        if (!mt_is_only_for_task(*variable))
            *kept++ = *variable;
    *kept = NULL;
    if (real)
        execv(real, argv);
    mt_say("cannot run %s: %s", name, real ? strerror(errno) : "program not found in PATH");
    free(real);
    MT_RELEASE(others);
    return NOT_FOUND_CODE;
}
