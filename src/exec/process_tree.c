#include "exec/process_tree.h"

#include "os/files.h"
#include "os/loop.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum source { UNKNOWN, NOTHING, CHILDREN_FILES, WHOLE_TABLE };

/* A /proc from another PID namespace is not used, since its ids name unrelated processes. */
static enum source find_source(void) {
    char self[32] = {0}, path[64];
    if (readlink("/proc/self", self, sizeof self - 1) < 0 || strtol(self, NULL, 10) != getpid())
        return NOTHING;
    snprintf(path, sizeof path, "/proc/self/task/%d/children", getpid());
    return access(path, R_OK) == 0 ? CHILDREN_FILES : WHOLE_TABLE;
}

static enum source source(void) {
    static enum source found;
    if (found == UNKNOWN)
        found = find_source();
    return found;
}

bool mt_pids_contain(const mt_pids *pids, pid_t pid) {
    MT_EACH (member, *pids)
        if (*member == pid)
            return true;
    return false;
}

const char *mt_process_read(mt_buf *content, pid_t pid, const char *name) {
    char path[320];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    content->count = 0;
    if (source() != NOTHING)
        mt_read_file(path, 16 * MT_MIB, content);
    return mt_buf_text(content);
}

mt_pids mt_process_list_folder(const char *folder) {
    mt_pids numbers = {0};
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9')
            MT_PUSH(numbers, (pid_t)strtol(entry->d_name, NULL, 10));
    if (entries)
        closedir(entries);
    return numbers;
}

struct mt_process_status mt_process_status(pid_t pid) {
    /* The fields as proc(5) numbers them. */
    enum { PARENT = 4, FLAGS = 9, USER_TICKS = 14, SYSTEM_TICKS = 15, IGNORED_SIGNALS = 33 };
    enum { FORKED_WITHOUT_EXEC = 0x40 };
    struct mt_process_status status = {0};
    mt_buf content = {0};
    char *rest = strrchr(mt_process_read(&content, pid, "stat"), ')'); /* ") S PARENT ..." */
    if (rest && strlen(rest) > 4) {
        uint64_t fields[IGNORED_SIGNALS + 1];
        status.state = rest[2];
        rest += 3;
        for (int field = PARENT; field <= IGNORED_SIGNALS; field++)
            fields[field] = strtoull(rest, &rest, 10);
        status.parent = (pid_t)fields[PARENT];
        status.cpu_us = (int64_t)(fields[USER_TICKS] + fields[SYSTEM_TICKS]) * MT_SECOND_US /
                        sysconf(_SC_CLK_TCK);
        status.ignores_quit = fields[IGNORED_SIGNALS] >> (SIGQUIT - 1) & 1;
        status.is_forked = fields[FLAGS] & FORKED_WITHOUT_EXEC;
    }
    MT_RELEASE(content);
    return status;
}

static int compare_parents(const void *a, const void *b) {
    return MT_COMPARE(((const struct mt_parentage *)a)->parent,
                      ((const struct mt_parentage *)b)->parent);
}

static void read_table(struct mt_process_table *table) {
    mt_pids pids = mt_process_list_folder("/proc");
    MT_EACH (pid, pids) {
        pid_t session = getsid(*pid); /* Kernel threads have none, and can be most of the list. */
        if (session > 0 && mt_map_get(&table->left_out_sessions, (uint64_t)session) == MT_NONE)
            MT_PUSH(table->by_parent, (struct mt_parentage){*pid, mt_process_status(*pid).parent});
    }
    mt_sort(table->by_parent.at, table->by_parent.count, sizeof *table->by_parent.at,
            compare_parents);
    MT_RELEASE(pids);
}

static void add_children_from_table(struct mt_process_table *table, pid_t parent, mt_pids *pids) {
    if (table->by_parent.count == 0)
        read_table(table);
    size_t first = 0;
    for (size_t end = table->by_parent.count; first < end;) {
        size_t middle = (first + end) / 2;
        if (table->by_parent.at[middle].parent < parent)
            first = middle + 1;
        else
            end = middle;
    }
    for (; first < table->by_parent.count && table->by_parent.at[first].parent == parent; first++)
        MT_PUSH(*pids, table->by_parent.at[first].pid);
}

static void add_children_from_files(pid_t parent, mt_pids *pids) {
    char name[64];
    snprintf(name, sizeof name, "/proc/%d/task", parent);
    mt_pids threads = mt_process_list_folder(name);
    mt_buf content = {0};
    MT_EACH (thread, threads) {
        snprintf(name, sizeof name, "task/%d/children", *thread);
        mt_process_read(&content, parent, name);
        char *rest = mt_buf_text(&content);
        for (pid_t child; (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
            MT_PUSH(*pids, child);
    }
    MT_RELEASE(content);
    MT_RELEASE(threads);
}

void mt_process_add_own_children(mt_pids *pids) {
    siginfo_t unused;
    int look_only = WEXITED | WNOHANG | WNOWAIT;
    if (source() == NOTHING || waitid(P_ALL, 0, &unused, look_only) != 0)
        return;
    if (source() == CHILDREN_FILES) {
        add_children_from_files(getpid(), pids);
        return;
    }
    mt_pids all = mt_process_list_folder("/proc");
    MT_EACH (pid, all)
        if (waitid(P_PID, (id_t)*pid, &unused, look_only) == 0)
            MT_PUSH(*pids, *pid);
    MT_RELEASE(all);
}

void mt_process_add_descendants(struct mt_process_table *table, mt_pids *pids) {
    /* Reused ids can make a table that is read slowly circular. */
    enum { MOST_PROCESSES = 1 << 22 };
    for (size_t i = 0; i < pids->count && pids->count < MOST_PROCESSES; i++) {
        if (source() == CHILDREN_FILES)
            add_children_from_files(pids->at[i], pids);
        else if (source() == WHOLE_TABLE)
            add_children_from_table(table, pids->at[i], pids);
    }
}

void mt_process_table_release(struct mt_process_table *table) {
    MT_RELEASE(table->by_parent);
    mt_map_release(&table->left_out_sessions);
}

/* The kernel keeps a session's number in use for as long as it has members, and F_SETOWN refuses a
 * number that is not in use. Nothing is ever sent to the owner, since the file is not O_ASYNC. */
bool mt_session_may_live(pid_t session) {
    static int probe = -1;
    if (probe < 0)
        probe = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return fcntl(probe, F_SETOWN, session) == 0 || errno != ESRCH;
}

bool mt_process_is_mpi_daemon(pid_t pid) {
    mt_buf content = {0};
    const char *name = mt_process_read(&content, pid, "comm");
    bool is_daemon = strcmp(name, "orted\n") == 0 || strcmp(name, "prte\n") == 0;
    MT_RELEASE(content);
    return is_daemon;
}

void mt_process_kill_all_descendants(void) {
    for (int64_t began_us = mt_now_us(); mt_now_us() - began_us < MT_KILL_TIMEOUT_US;
         usleep(1000)) {
        pid_t reaped;
        while ((reaped = waitpid(-1, NULL, WNOHANG)) > 0)
            continue;
        if (reaped < 0)
            return;
        struct mt_process_table table = {0};
        mt_pids pids = {0};
        mt_process_add_own_children(&pids);
        mt_process_add_descendants(&table, &pids);
        MT_EACH (pid, pids)
            if (mt_now_us() - began_us >= MT_MPI_DAEMON_GRACE_US || !mt_process_is_mpi_daemon(*pid))
                kill(*pid, SIGKILL);
        MT_RELEASE(pids);
        mt_process_table_release(&table);
    }
}
