#include "rank0/output_paths.h"

#include "base/hash.h"
#include "base/text.h"
#include "model/expansion.h"
#include "os/files.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Asking the file system about the path of each of a million tasks would take minutes. */
enum { MOST_FOLDERS_RESOLVED = 1024, MOST_FILES_RESOLVED = 1024, MOST_LINKS = 8 };

/* What `users` holds for a file, other than the only task that writes to it. */
enum { SHARED = MT_MAX_TASKS + 1, FORWARDED_TO, DEVICE };

struct mt_output_paths {
    const struct mt_workload *workload;
    const char *start_dir;
    mt_buf def_has_paths;             /* a byte for each definition that was scanned */
    mt_buf shared_streams;            /* by task, a bit for each stream; it may end early */
    struct mt_map users, first_users; /* by the hash of a path */
    uint32_t first_new_task;          /* of the scan in progress */
    struct mt_names folders, files;
    mt_strings resolved_folders, resolved_files;
    struct mt_expansion expansion;
    mt_buf filled;
};

struct mt_output_paths *mt_output_paths_create(const struct mt_workload *workload,
                                               const char *start_dir) {
    struct mt_output_paths *paths = mt_alloc(1, sizeof *paths);
    paths->workload = workload;
    paths->start_dir = start_dir;
    return paths;
}

void mt_output_paths_destroy(struct mt_output_paths *paths) {
    if (!paths)
        return;
    MT_RELEASE(paths->def_has_paths);
    MT_RELEASE(paths->shared_streams);
    MT_RELEASE(paths->filled);
    mt_map_release(&paths->users);
    mt_map_release(&paths->first_users);
    mt_names_release(&paths->folders);
    mt_names_release(&paths->files);
    mt_strings_release(&paths->resolved_files);
    mt_strings_release(&paths->resolved_folders);
    mt_expansion_release(&paths->expansion);
    free(paths);
}

static char *resolve_folder(struct mt_output_paths *paths, const char *folder);

/* `path` is absolute. Its last name need not exist, and is not followed. */
static char *resolve(struct mt_output_paths *paths, const char *path) {
    const char *name = strrchr(path, '/') + 1;
    char *folder = mt_strndup(path, (size_t)(name - 1 - path));
    char *resolved = resolve_folder(paths, folder);
    free(folder);
    if (strcmp(name, "..") == 0 && strrchr(resolved, '/'))
        *strrchr(resolved, '/') = '\0';
    if (strcmp(name, "..") == 0 || strcmp(name, ".") == 0 || *name == '\0')
        return resolved;
    char *joined = mt_format("%s/%s", resolved, name);
    free(resolved);
    return joined;
}

/* Resolves the links in a folder's path. The root folder is written as the empty string. */
static char *resolve_folder(struct mt_output_paths *paths, const char *folder) {
    uint32_t known = mt_names_find(&paths->folders, folder);
    if (known != MT_NONE)
        return mt_strdup(paths->resolved_folders.at[known]);
    if (*folder == '\0' || strlen(folder) > PATH_MAX)
        return mt_strdup(folder);
    bool may_ask = paths->resolved_folders.count < MOST_FOLDERS_RESOLVED;
    char *resolved = may_ask ? realpath(folder, NULL) : NULL;
    if (resolved && strcmp(resolved, "/") == 0)
        *resolved = '\0';
    if (!resolved)
        resolved = resolve(paths, folder);
    if (may_ask) {
        mt_names_intern(&paths->folders, folder);
        MT_PUSH(paths->resolved_folders, mt_strdup(resolved));
    }
    return resolved;
}

/* Paths such as /dev/stdout differ from process to process, so they are never shared files. */
static bool is_special(const char *path) {
    return mt_text_starts_with(path, "/proc/") ||
           (mt_text_starts_with(path, "/dev/") && !mt_text_starts_with(path, "/dev/shm/"));
}

/* Takes over `path`. A link may name a file that no task has made yet. */
static char *follow_links(struct mt_output_paths *paths, char *path) {
    uint32_t known = mt_names_find(&paths->files, path);
    if (known != MT_NONE) {
        free(path);
        return mt_strdup(paths->resolved_files.at[known]);
    }
    if (paths->resolved_files.count == MOST_FILES_RESOLVED)
        return path;
    mt_names_intern(&paths->files, path);
    for (int links = 0; links < MOST_LINKS && !is_special(path); links++) {
        char target[PATH_MAX] = {0};
        if (readlink(path, target, sizeof target - 1) <= 0)
            break;
        strrchr(path, '/')[0] = '\0';
        char *next = mt_path_from(path, target);
        free(path);
        path = resolve(paths, next);
        free(next);
    }
    MT_PUSH(paths->resolved_files, mt_strdup(path));
    return path;
}

static void visit_path(struct mt_output_paths *paths, uint32_t stream, const char *filled,
                       mt_destination_fn *visit, void *context) {
    char *absolute = mt_path_from(paths->start_dir, filled);
    char *path = *absolute == '/' && !is_special(absolute)
                     ? follow_links(paths, resolve(paths, absolute))
                     : mt_strdup(absolute);
    size_t length = strlen(paths->start_dir);
    bool is_below = strncmp(path, paths->start_dir, length) == 0 && path[length] == '/';
    visit(context, (struct mt_destination){stream, is_below ? path + length + 1 : path});
    free(absolute);
    free(path);
}

void mt_output_paths_visit(struct mt_output_paths *paths, uint32_t task, uint32_t attempt,
                           mt_destination_fn *visit, void *context) {
    const struct mt_workload *workload = paths->workload;
    struct mt_instance instance =
        mt_instance_of(&workload->defs.at[mt_workload_def_of(workload, task)], task, attempt);
    mt_expansion_fill(&paths->expansion, &instance);
    struct mt_command command = paths->expansion.command;
    for (uint32_t stream = 0; stream < MT_STREAM_COUNT; stream++) {
        const char *path =
            mt_expansion_path(&paths->expansion, (enum mt_path)(MT_PATH_STDOUT + stream));
        if (path)
            visit_path(paths, stream, path, visit, context);
    }
    uint32_t stream = MT_STREAM_FORWARD;
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        while (mt_words_next(&command.forwards[kind]))
            visit_path(paths, stream++,
                       mt_expansion_text(&paths->expansion, mt_words_next(&command.forwards[kind]),
                                         &paths->filled),
                       visit, context);
}

static void mark_shared(struct mt_output_paths *paths, uint32_t task, uint8_t streams) {
    while (paths->shared_streams.count <= task)
        MT_PUSH(paths->shared_streams, 0);
    paths->shared_streams.at[task] |= streams;
}

static uint8_t shared_streams(const struct mt_output_paths *paths, uint32_t task) {
    return task < paths->shared_streams.count ? paths->shared_streams.at[task] : 0;
}

struct scan {
    struct mt_output_paths *paths;
    uint32_t task;
    mt_ids to_scan_again; /* tasks whose file has turned out to be shared */
};

/* Any number of tasks can write to /dev/null or to a FIFO by themselves. */
static uint32_t sharing_of(const char *path) {
    struct stat status;
    return is_special(path) || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) ? DEVICE
                                                                                      : SHARED;
}

static void scan_destination(void *context, struct mt_destination destination) {
    struct scan *scan = context;
    struct mt_output_paths *paths = scan->paths;
    uint64_t key = mt_hash_text(destination.path);
    uint32_t before = mt_map_get(&paths->users, key), now = before;
    if (destination.stream >= MT_STREAM_FORWARD && before != DEVICE)
        now = FORWARDED_TO;
    else if (before == MT_NONE)
        now = scan->task;
    else if (before < SHARED && before != scan->task)
        now = sharing_of(destination.path);
    if (now != before)
        mt_map_put(&paths->users, key, now);
    if (before < SHARED && now != before && now != DEVICE) {
        MT_PUSH(scan->to_scan_again, before);
        if (before < paths->first_new_task)
            mt_map_put(&paths->first_users, key, before);
    }
    if (destination.stream < MT_STREAM_COUNT && (now == SHARED || now == FORWARDED_TO))
        mark_shared(paths, scan->task, (uint8_t)(1 << destination.stream));
}

/* Files are compared as the first attempts name them. */
static void scan_task(struct scan *scan, uint32_t task) {
    scan->task = task;
    mt_output_paths_visit(scan->paths, task, 1, scan_destination, scan);
}

static void add_written_paths(const struct mt_def *def, mt_buf *all) {
    struct mt_command command = mt_command_decode(mt_reader_of(def->command, def->command_size));
    for (int stream = 0; stream < MT_STREAM_COUNT; stream++)
        if (command.paths[MT_PATH_STDOUT + stream])
            mt_words_add(all, command.paths[MT_PATH_STDOUT + stream]);
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        while (mt_words_next(&command.forwards[kind]))
            mt_words_add(all, mt_words_next(&command.forwards[kind]));
}

static void claim_destination(void *context, struct mt_destination destination) {
    struct mt_output_paths *paths = context;
    uint64_t key = mt_hash_text(destination.path);
    if (mt_map_get(&paths->users, key) == MT_NONE)
        mt_map_put(&paths->users, key,
                   destination.stream >= MT_STREAM_FORWARD ? FORWARDED_TO
                                                           : sharing_of(destination.path));
}

/* An array without elements still names its files, so what earlier ones added there is cut out. */
static void scan_empty_array(struct mt_output_paths *paths, const struct mt_def *def,
                             struct mt_words written) {
    struct mt_command command = mt_command_decode(mt_reader_of(def->command, def->command_size));
    int streams = (command.paths[MT_PATH_STDOUT] != NULL) + (command.paths[MT_PATH_STDERR] != NULL);
    for (const char *path; (path = mt_words_next(&written)); streams--)
        if (!strchr(path, '{'))
            visit_path(paths, streams > 0 ? 0 : MT_STREAM_FORWARD, path, claim_destination, paths);
}

static void scan_def(struct scan *scan, const struct mt_def *def) {
    struct mt_output_paths *paths = scan->paths;
    mt_buf written = {0};
    if (!def->is_withdrawn)
        add_written_paths(def, &written);
    MT_PUSH(paths->def_has_paths, written.count > 0);
    if (def->task_count == 0 && written.count > 0)
        scan_empty_array(paths, def, mt_words_of(&written));
    bool are_all_alike = written.count > 0 && !memchr(written.at, '{', written.count);
    for (uint32_t i = 0; written.count > 0 && i < def->task_count; i++) {
        if (!are_all_alike || i < 2)
            scan_task(scan, def->first_task + i);
        else if (shared_streams(paths, def->first_task + 1) != 0)
            mark_shared(paths, def->first_task + i, shared_streams(paths, def->first_task + 1));
    }
    MT_RELEASE(written);
}

void mt_output_paths_scan(struct mt_output_paths *paths) {
    const struct mt_workload *workload = paths->workload;
    struct scan scan = {.paths = paths};
    while (paths->def_has_paths.count < workload->defs.count)
        scan_def(&scan, &workload->defs.at[paths->def_has_paths.count]);
    while (scan.to_scan_again.count > 0)
        scan_task(&scan, scan.to_scan_again.at[--scan.to_scan_again.count]);
    MT_RELEASE(scan.to_scan_again);
    paths->first_new_task = workload->task_count;
}

void mt_output_paths_share(struct mt_output_paths *paths, const char *path) {
    uint32_t user = mt_map_get(&paths->users, mt_hash_text(path));
    if (user < SHARED || user == MT_NONE)
        mt_map_put(&paths->users, mt_hash_text(path), SHARED);
    struct scan scan = {.paths = paths};
    if (user < SHARED)
        scan_task(&scan, user);
    MT_RELEASE(scan.to_scan_again);
}

void mt_output_paths_give_up(struct mt_output_paths *paths, const char *path, uint32_t task) {
    uint64_t key = mt_hash_text(path);
    if (mt_map_get(&paths->users, key) == task)
        mt_map_remove(&paths->users, key);
    if (mt_map_get(&paths->first_users, key) == task)
        mt_map_remove(&paths->first_users, key);
}

bool mt_output_paths_include(const void *paths, const char *path) {
    return mt_map_get(&((const struct mt_output_paths *)paths)->users, mt_hash_text(path)) !=
           MT_NONE;
}

bool mt_output_paths_concern(const struct mt_output_paths *paths, const struct mt_def *def) {
    return paths->def_has_paths.at[def - paths->workload->defs.at];
}

bool mt_output_is_shared(const struct mt_output_paths *paths, uint32_t task,
                         enum mt_stream stream) {
    return shared_streams(paths, task) >> stream & 1;
}

uint32_t mt_output_paths_first_user(const struct mt_output_paths *paths, const char *path) {
    return mt_map_get(&paths->first_users, mt_hash_text(path));
}

bool mt_output_paths_is_forwarded_to(const struct mt_output_paths *paths, const char *path) {
    return mt_map_get(&paths->users, mt_hash_text(path)) == FORWARDED_TO;
}
