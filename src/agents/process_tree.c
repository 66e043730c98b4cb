#include "agents/process_tree.h"

#include "os/files.h"
#include "os/loop.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define KILL_ALL_TIMEOUT_US (5 * MT_SECOND_US) /* a process can be stuck in the kernel */

enum source { UNKNOWN, NOTHING, CHILDREN_FILES, WHOLE_TABLE };

/* The /proc of another namespace would make us kill strangers. */
static enum source find_source(void) {
    char self[32] = {0}, path[64];
    if (readlink("/proc/self", self, sizeof self - 1) < 0 || strtol(self, NULL, 10) != getpid())
        return NOTHING;
    snprintf(path, sizeof path, "/proc/self/task/%d/children", getpid());
    return access(path, R_OK) == 0 ? CHILDREN_FILES : WHOLE_TABLE;
}

static const char *read_proc(mt_buf *content, pid_t pid, const char *name) {
    char path[320];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    content->count = 0;
    mt_read_file(path, 16 * MT_MIB, content);
    return mt_buf_text(content);
}

static mt_pids numbered_entries(const char *folder) {
    mt_pids numbers = {0};
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        pid_t number = (pid_t)strtol(entry->d_name, NULL, 10);
        if (number > 0)
            MT_PUSH(numbers, number);
    }
    if (entries)
        closedir(entries);
    return numbers;
}

static void read_table(struct mt_process_table *table) {
    mt_pids pids = numbered_entries("/proc");
    mt_buf content = {0};
    MT_EACH (pid, pids) {
        const char *after_name = strrchr(read_proc(&content, *pid, "stat"), ')'); /* ") S PARENT" */
        if (after_name && strlen(after_name) > 4)
            MT_PUSH(table->all,
                    (struct mt_parentage){*pid, (pid_t)strtol(after_name + 4, NULL, 10)});
    }
    MT_RELEASE(content);
    MT_RELEASE(pids);
}

static void read_children_files(pid_t parent, mt_pids *pids) {
    char name[64];
    snprintf(name, sizeof name, "/proc/%d/task", parent);
    mt_pids threads = numbered_entries(name);
    mt_buf content = {0};
    MT_EACH (thread, threads) {
        snprintf(name, sizeof name, "task/%d/children", *thread);
        read_proc(&content, parent, name);
        char *rest = mt_buf_text(&content);
        for (pid_t child; (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
            MT_PUSH(*pids, child);
    }
    MT_RELEASE(content);
    MT_RELEASE(threads);
}

void mt_process_add_children(struct mt_process_table *table, pid_t parent, mt_pids *pids) {
    static enum source source;
    if (source == UNKNOWN)
        source = find_source();
    if (source == CHILDREN_FILES)
        read_children_files(parent, pids);
    if (source == WHOLE_TABLE && table->all.count == 0)
        read_table(table);
    MT_EACH (process, table->all)
        if (process->parent == parent)
            MT_PUSH(*pids, process->pid);
}

void mt_process_add_descendants(struct mt_process_table *table, mt_pids *pids) {
    /* Reused ids can make a table that is read slowly circular. */
    enum { MOST_PROCESSES = 1 << 22 };
    for (size_t i = 0; i < pids->count && pids->count < MOST_PROCESSES; i++)
        mt_process_add_children(table, pids->at[i], pids);
}

void mt_process_table_release(struct mt_process_table *table) {
    MT_RELEASE(table->all);
}

int64_t mt_process_memory_bytes(pid_t pid, bool exact) {
    mt_buf content = {0};
    const char *proportional =
        exact ? strstr(read_proc(&content, pid, "smaps_rollup"), "\nPss:") : NULL;
    const char *resident = proportional ? NULL : strchr(read_proc(&content, pid, "statm"), ' ');
    int64_t bytes = 0;
    if (proportional)
        bytes = strtoll(proportional + strlen("\nPss:"), NULL, 10) * 1024;
    else if (resident)
        bytes = strtoll(resident, NULL, 10) * sysconf(_SC_PAGESIZE);
    MT_RELEASE(content);
    return bytes;
}

bool mt_process_is_mpi_daemon(pid_t pid) {
    mt_buf content = {0};
    const char *name = read_proc(&content, pid, "comm");
    bool is_daemon = strcmp(name, "orted\n") == 0 || strcmp(name, "prte\n") == 0;
    MT_RELEASE(content);
    return is_daemon;
}

void mt_process_kill_all_descendants(void) {
    for (int64_t began_us = mt_now_us(); mt_now_us() - began_us < KILL_ALL_TIMEOUT_US;
         usleep(1000)) {
        pid_t reaped;
        while ((reaped = waitpid(-1, NULL, WNOHANG)) > 0)
            continue;
        if (reaped < 0)
            return;
        struct mt_process_table table = {0};
        mt_pids pids = {0};
        mt_process_add_children(&table, getpid(), &pids);
        mt_process_add_descendants(&table, &pids);
        MT_EACH (pid, pids)
            if (mt_now_us() - began_us >= MT_MPI_DAEMON_GRACE_US || !mt_process_is_mpi_daemon(*pid))
                kill(*pid, SIGKILL);
        MT_RELEASE(pids);
        mt_process_table_release(&table);
    }
}
