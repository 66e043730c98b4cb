/* Finds the processes of a child.
 *
 * A main process adopts its orphaned descendants, so while it lives its tree is complete. When it
 * exits they come to the keeper, where their session says whose they are. A daemon has a session of
 * its own, and is known by the task id in its environment. What belongs to no child is a stray. */
#include "exec/child_parts.h"
#include "model/placeholders.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { REST_PER_SEARCH = 100 }; /* looking for strays takes at most a hundredth of the time */

struct mt_child *mt_child_of_session(const struct mt_children *children, pid_t session) {
    MT_EACH (child, children->list)
        if ((*child)->process.pid == session && !(*child)->has_ended)
            return *child;
    MT_EACH (child, children->list)
        if (mt_pids_contain(&(*child)->sessions, session))
            return *child;
    return NULL;
}

static struct mt_child *child_named_by(const struct mt_children *children, pid_t daemon,
                                       struct mt_child *heir) {
    const char *name = mt_placeholder_variable(MT_PLACEHOLDER_ID);
    mt_buf content = {0};
    mt_process_read(&content, daemon, "environ");
    struct mt_words env = mt_words_of(&content);
    env.size += env.size > 0 && env.at[env.size - 1] != '\0';
    const char *id = NULL;
    for (const char *variable; !id && (variable = mt_words_next(&env));)
        if (strncmp(variable, name, strlen(name)) == 0 && variable[strlen(name)] == '=')
            id = variable + strlen(name) + 1;
    struct mt_child *found = id ? NULL : heir;
    MT_EACH (child, children->list)
        if (id && (*child)->has_exited && !(*child)->has_ended &&
            strcmp((*child)->process.task_id, id) == 0)
            found = *child;
    MT_RELEASE(content);
    return found;
}

static bool is_spared(struct mt_children *children, pid_t stray) {
    int64_t now_us = mt_loop_awake_us(children->loop);
    MT_EACH (spared, children->spared)
        if (spared->pid == stray)
            return now_us < spared->until_us;
    if (!mt_process_is_mpi_daemon(stray))
        return false;
    MT_PUSH(children->spared, (struct mt_spared){stray, now_us + MT_MPI_DAEMON_GRACE_US});
    return true;
}

void mt_children_forget_spared(struct mt_children *children, pid_t pid) {
    for (size_t i = children->spared.count; i-- > 0;)
        if (children->spared.at[i].pid == pid)
            children->spared.at[i] = children->spared.at[--children->spared.count];
}

void mt_children_adopt_orphans(struct mt_children *children, struct mt_child *heir) {
    mt_pids own = {0}, strays = {0};
    mt_process_add_own_children(&own);
    MT_EACH (pid, own) {
        pid_t session = getsid(*pid);
        if (mt_child_of_session(children, session) ||
            mt_map_get(&children->warm_sessions, (uint64_t)session) != MT_NONE)
            continue;
        struct mt_child *child =
            mt_process_is_mpi_daemon(*pid) ? NULL : child_named_by(children, *pid, heir);
        if (child)
            MT_PUSH(child->sessions, session);
        else
            MT_PUSH(strays, *pid);
    }
    struct mt_process_table table = {0};
    mt_process_add_descendants(&table, &strays);
    MT_EACH (pid, strays)
        if (!is_spared(children, *pid))
            kill(*pid, SIGKILL);
    children->strays_are_possible = strays.count > 0; /* they may have forked meanwhile */
    mt_process_table_release(&table);
    MT_RELEASE(own);
    MT_RELEASE(strays);
}

int64_t mt_children_kill_strays(struct mt_children *children) {
    int64_t now_us = mt_loop_awake_us(children->loop);
    if (children->strays_are_possible && now_us >= children->next_stray_search_us) {
        int64_t began_us = mt_now_us();
        mt_children_adopt_orphans(children, NULL);
        children->next_stray_search_us =
            now_us + MT_MIN((mt_now_us() - began_us) * REST_PER_SEARCH, MT_SECOND_US);
    }
    return children->strays_are_possible ? children->next_stray_search_us : MT_NEVER;
}

mt_pids mt_child_processes(struct mt_child *child, struct mt_process_table *table) {
    mt_pids pids = {0}, own = {0};
    if (child->process.pid == 0 || child->has_ended)
        return pids;
    if (child->has_exited)
        mt_process_add_own_children(&own);
    else
        MT_PUSH(pids, child->process.pid);
    MT_EACH (pid, own)
        if (mt_child_of_session(child->owner, getsid(*pid)) == child)
            MT_PUSH(pids, *pid);
    mt_process_add_descendants(table, &pids);
    /* A main process that has just died shows no tree, and its daemons must stay known. */
    for (size_t i = child->sessions.count; i-- > 0;)
        if (!mt_session_may_live(child->sessions.at[i]))
            child->sessions.at[i] = child->sessions.at[--child->sessions.count];
    MT_EACH (pid, pids) {
        pid_t session = getsid(*pid);
        if (session > 0 && session != child->process.pid &&
            !mt_pids_contain(&child->sessions, session) && !mt_process_is_mpi_daemon(*pid))
            MT_PUSH(child->sessions, session);
    }
    MT_RELEASE(own);
    return pids;
}

void mt_child_signal(struct mt_child *child, int signal, struct mt_process_table *table) {
    mt_pids pids = mt_child_processes(child, table);
    /* The group as a whole, which also reaches a process that is being forked just now. */
    if (pids.count > 0)
        kill(-child->process.pid, signal);
    MT_EACH (pid, pids)
        if (getpgid(*pid) != child->process.pid)
            kill(*pid, signal);
    MT_RELEASE(pids);
}
