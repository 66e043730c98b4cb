#include "rundir/run_dir.h"

#include "os/files.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *mt_run_dir_default(const char *job_file) {
    const char *slash = strrchr(job_file, '/');
    const char *name = slash ? slash + 1 : job_file;
    const char *dot = strrchr(name, '.');
    return mt_format("%.*s.run", (int)(dot && dot > name ? (size_t)(dot - name) : strlen(name)),
                     name);
}

char *mt_run_dir_journal(const char *run_dir) {
    return mt_format("%s/journal", run_dir);
}

char *mt_run_dir_lock_file(const char *run_dir) {
    return mt_format("%s/lock", run_dir);
}

char *mt_run_dir_output(const char *run_dir, uint32_t session, uint32_t rank) {
    return mt_format("%s/output/%u-%u.out", run_dir, session, rank);
}

char *mt_run_dir_task(const char *run_dir, uint32_t session, uint32_t task, uint32_t attempt) {
    return mt_format("%s/tasks/%u-%u-%u", run_dir, session, task, attempt);
}

/* Whether `name` is `pattern`, in which each # stands for a number as %u prints it. */
static bool matches(const char *name, const char *pattern) {
    for (; *pattern; pattern++) {
        size_t length = *pattern != '#' ? *name == *pattern
                        : *name == '0'  ? 1
                                        : strspn(name, "0123456789");
        if (length == 0)
            return false;
        name += length;
    }
    return *name == '\0';
}

/* The user may have a folder called output or tasks too, so only mtsched's names are removed. */
static bool is_our_name(const char *folder, const char *name) {
    if (strcmp(folder, "output") == 0)
        return matches(name, "#-#.out");
    return matches(name, "#-#-#") || matches(name, "#-#-#.nodes");
}

static bool clear_folder(const char *run_dir, const char *name, struct mt_error *error) {
    char *folder = mt_format("%s/%s", run_dir, name);
    DIR *entries = opendir(folder);
    bool cleared = true;
    for (const struct dirent *entry; cleared && entries && (entry = readdir(entries));) {
        char *path = mt_format("%s/%s", folder, entry->d_name);
        if (is_our_name(name, entry->d_name) && !mt_remove_tree(path))
            cleared = mt_fail(error, "cannot remove %s: %s", path, strerror(errno));
        free(path);
    }
    if (entries)
        closedir(entries);
    rmdir(folder);
    free(folder);
    return cleared;
}

void mt_run_dir_leave_death_notice(const char *run_dir, uint32_t session, uint32_t rank) {
    char *folder = mt_format("%s/dead", run_dir),
         *path = mt_format("%s/%u-%u.dead", folder, session, rank);
    mkdir(folder, S_IRWXU);
    mt_write_file(path, "", 0);
    free(path);
    free(folder);
}

void mt_run_dir_take_death_notices(const char *run_dir, uint32_t session, mt_ids *ranks) {
    char *folder = mt_format("%s/dead", run_dir);
    mt_refresh_path(folder);
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        char *rest;
        bool is_current = strtoul(entry->d_name, &rest, 10) == session;
        uint32_t rank = (uint32_t)strtoul(rest + (*rest == '-'), &rest, 10);
        if (strcmp(rest, ".dead") == 0 && unlinkat(dirfd(entries), entry->d_name, 0) == 0 &&
            is_current)
            MT_PUSH(*ranks, rank);
    }
    if (entries)
        closedir(entries);
    free(folder);
}

/* The results of Python's named calls: see python/mtsched/_files.py. */
static bool clear_stored_results(const char *run_dir, struct mt_error *error) {
    char *path = mt_format("%s/python/named", run_dir);
    bool cleared =
        mt_remove_tree(path) || mt_fail(error, "cannot remove %s: %s", path, strerror(errno));
    free(path);
    return cleared;
}

bool mt_run_dir_clear(const char *run_dir, struct mt_error *error) {
    char *journal = mt_run_dir_journal(run_dir);
    bool had_journal = unlink(journal) == 0;
    bool cleared = had_journal || errno == ENOENT ||
                   mt_fail(error, "cannot remove %s: %s", journal, strerror(errno));
    free(journal);
    return cleared && (!had_journal || (clear_folder(run_dir, "output", error) &&
                                        clear_folder(run_dir, "tasks", error) &&
                                        clear_stored_results(run_dir, error)));
}
