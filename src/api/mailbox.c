/* A request file holds its kind, its body and a CRC-32C. An answer holds "+" or "-" and text. */
#include "api/mailbox.h"

#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"
#include "os/files.h"
#include "os/loop.h"
#include "os/signals.h"
#include "rundir/run_dir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER "%s/requests"
#define LONGEST_NAP_US (100 * MT_MILLISECOND_US)
#define SLOW_US (10 * MT_SECOND_US)

enum { NAME_LENGTH = 32, CRC_BYTES = 4 };
enum stage { REQUEST, TAKEN, ANSWER, GONE };

static const char *const suffixes[] = {".request", ".taken", ".answer"};

static char *path_of(const char *run_dir, const char *name, enum stage stage) {
    return mt_format(FOLDER "/%s%s", run_dir, name, suffixes[stage]);
}

static bool is_our_name(const char *name) {
    return strspn(name, "0123456789abcdef") == NAME_LENGTH && name[NAME_LENGTH] == '.';
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Opening the folder is also what makes NFS show changes in it. */
static mt_strings list_files(const char *run_dir) {
    mt_strings names = {0};
    char *folder = mt_format(FOLDER, run_dir);
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (is_our_name(entry->d_name))
            MT_PUSH(names, mt_strdup(entry->d_name));
    if (entries)
        closedir(entries);
    free(folder);
    mt_sort(names.at, names.count, sizeof *names.at, compare_names);
    return names;
}

static void make_folder(const char *run_dir) {
    char *folder = mt_format(FOLDER, run_dir);
    mkdir(folder, S_IRWXU);
    free(folder);
}

void mt_mailbox_open(const char *run_dir) {
    make_folder(run_dir);
    mt_strings names = list_files(run_dir);
    MT_EACH (name, names) {
        char *path = mt_format(FOLDER "/%s", run_dir, *name);
        unlink(path);
        free(path);
    }
    mt_strings_release(&names);
}

/* Returns why the request cannot be served, or NULL. */
static const char *read_request(const char *path, struct mt_request *request) {
    struct stat status;
    mt_buf *body = &request->body;
    /* A request runs commands as the run's user, so it must be that user's, or root's. */
    if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        (status.st_uid != geteuid() && status.st_uid != 0))
        return "the run takes requests only from the user who started it, and from root";
    if (!mt_has_room_for(2 * (size_t)status.st_size + 1))
        return "the request is too large for the memory that the run has left";
    if (!mt_read_file(path, SIZE_MAX / 2, body))
        return errno == EACCES ? "the run may not read the request; loosen the umask"
                               : "the run cannot read the request";
    if (body->count <= CRC_BYTES)
        return "the request is cut off";
    body->count -= CRC_BYTES;
    struct mt_reader checksum = mt_reader_of(body->at + body->count, CRC_BYTES);
    if (mt_get_fixed(&checksum, CRC_BYTES) != mt_crc32c(body->at, body->count))
        return "the request is damaged";
    request->kind = body->at[0];
    mt_buf_drop_front(body, 1);
    return NULL;
}

void mt_mailbox_take(const char *run_dir, mt_requests *requests) {
    mt_strings names = list_files(run_dir);
    MT_EACH (file, names) {
        if (strcmp(*file + NAME_LENGTH, suffixes[REQUEST]) != 0)
            continue;
        (*file)[NAME_LENGTH] = '\0';
        char *path = path_of(run_dir, *file, REQUEST), *taken = path_of(run_dir, *file, TAKEN);
        if (rename(path, taken) == 0) {
            MT_PUSH(*requests, (struct mt_request){.name = mt_strdup(*file)});
            MT_LAST(*requests).flaw = read_request(taken, &MT_LAST(*requests));
        }
        free(path);
        free(taken);
    }
    mt_strings_release(&names);
}

/* The answer gets a new file, since root may own the request's. On failure the client asks
 * again. */
static void write_answer(const char *path, struct mt_answer *answer) {
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        return;
    bool is_whole = mt_write_all(fd, answer->is_refusal ? "-" : "+", 1) &&
                    mt_write_all(fd, mt_buf_text(&answer->text), answer->text.count + 1) &&
                    mt_write_all(fd, answer->warnings.at, answer->warnings.count);
    if (close(fd) != 0 || !is_whole)
        unlink(path);
}

void mt_answer_release(struct mt_answer *answer) {
    MT_RELEASE(answer->text);
    MT_RELEASE(answer->warnings);
}

void mt_mailbox_answer(const char *run_dir, mt_requests *requests) {
    MT_EACH (request, *requests) {
        char *taken = path_of(run_dir, request->name, TAKEN),
             *answer = path_of(run_dir, request->name, ANSWER);
        write_answer(answer, &request->answer);
        unlink(taken);
        free(taken);
        free(answer);
        free(request->name);
        MT_RELEASE(request->body);
        mt_answer_release(&request->answer);
    }
    requests->count = 0;
}

uint64_t mt_unique_token(void) {
    char host[256] = {0};
    gethostname(host, sizeof host - 1);
    return mt_hash_pair(mt_hash_pair(mt_hash_text(host), (uint64_t)getpid()),
                        mt_hash_pair((uint64_t)mt_wall_clock_us(), (uint64_t)mt_now_us()));
}

struct pending_request {
    const char *run_dir;
    char *paths[GONE];
    mt_buf content;
    bool is_owner; /* of the run */
};

/* Writes the request. A starting run may remove the draft or lack the folder: the caller
 * retries. */
static bool post(const struct pending_request *pending, struct mt_error *error) {
    bool is_starting = mt_run_dir_is_starting(pending->run_dir);
    if (pending->is_owner) /* the run could not use a folder that root had made */
        make_folder(pending->run_dir);
    return mt_replace_file(pending->paths[REQUEST], pending->content.at, pending->content.count) ||
           (errno == ENOENT && is_starting) ||
           mt_fail(error, "cannot write a request in " FOLDER ": %s", pending->run_dir,
                   strerror(errno));
}

/* Looks in the order of the stages, so that it can neither miss a file nor see half an answer. */
static enum stage stage_of(const struct pending_request *pending) {
    mt_strings refreshed = list_files(pending->run_dir);
    mt_strings_release(&refreshed);
    enum stage stage = REQUEST;
    while (stage < GONE && access(pending->paths[stage], F_OK) != 0)
        stage++;
    return stage;
}

static bool read_answer(const struct pending_request *pending, struct mt_answer *answer,
                        struct mt_error *error) {
    mt_buf *text = &answer->text;
    if (!mt_read_file(pending->paths[ANSWER], MT_MIB, text) || text->count == 0)
        return mt_fail(error, "cannot read the run's answer: %s", strerror(errno));
    unlink(pending->paths[ANSWER]);
    bool is_granted = text->at[0] == '+';
    mt_buf_drop_front(text, 1);
    size_t length = strlen(mt_buf_text(text));
    if (length < text->count)
        mt_buf_add(&answer->warnings, text->at + length + 1, text->count - length - 1);
    text->count = length;
    return is_granted || mt_fail(error, "%s", mt_buf_text(text));
}

static bool withdraw(const struct pending_request *pending, const char *why,
                     struct mt_error *error) {
    if (unlink(pending->paths[REQUEST]) == 0)
        return mt_fail(error, "%s; nothing was done", why);
    return mt_fail(error, "%s; `mtsched report %s` shows whether the request took effect", why,
                   pending->run_dir);
}

/* Returns whether one of the signals came. */
static bool nap(const sigset_t *signals, int64_t waited_us) {
    int64_t nap_us = MT_MIN(waited_us / 4 + 2 * MT_MILLISECOND_US, LONGEST_NAP_US);
    return sigtimedwait(signals, NULL, &(struct timespec){.tv_nsec = nap_us * 1000}) > 0;
}

static bool await_answer(const struct pending_request *pending, const sigset_t *signals,
                         int64_t patience_us, struct mt_answer *answer, struct mt_error *error) {
    bool is_interrupted = false, has_complained = false;
    for (int64_t began_us = mt_now_us();;) {
        int64_t waited_us = mt_now_us() - began_us;
        bool is_live = mt_run_dir_is_live(pending->run_dir);
        enum stage stage = stage_of(pending);
        if (stage == ANSWER)
            return read_answer(pending, answer, error);
        if (!is_live)
            return withdraw(pending, "the run ended before it answered", error);
        if (is_interrupted || waited_us > patience_us)
            return withdraw(pending, "gave up waiting for the run's answer", error);
        if (stage == GONE && !post(pending, error))
            return false;
        if (waited_us > SLOW_US && !has_complained)
            mt_say("still waiting for the run's answer; it may be starting, or its disk slow");
        has_complained |= waited_us > SLOW_US;
        is_interrupted = nap(signals, waited_us);
    }
}

static bool check_run(struct pending_request *pending, struct mt_error *error) {
    const char *run_dir = pending->run_dir;
    struct stat status;
    char *lock = mt_run_dir_lock_file(run_dir);
    mt_refresh_path(lock);
    bool exists = stat(lock, &status) == 0, is_closed = !exists && errno == EACCES;
    free(lock);
    if (is_closed)
        return mt_fail(error, "the run in %s is another user's", run_dir);
    if (!exists)
        return mt_fail(error, "%s is not a run directory%s", run_dir,
                       access(run_dir, F_OK) == 0 ? "" : ": it does not exist");
    if (!mt_run_dir_is_live(run_dir))
        return mt_fail(
            error,
            "no run is live in %s; start it again first, with --stay if it has nothing left to do",
            run_dir);
    pending->is_owner = status.st_uid == geteuid();
    return pending->is_owner || geteuid() == 0 ||
           mt_fail(error, "the run in %s is another user's", run_dir);
}

bool mt_mailbox_ask(const char *run_dir, enum mt_request_kind kind, const mt_buf *body,
                    int64_t patience_us, struct mt_answer *answer, struct mt_error *error) {
    struct pending_request pending = {.run_dir = run_dir};
    if (!check_run(&pending, error))
        return false;
    char *name = mt_format("%016" PRIx64 "%016" PRIx64, mt_wall_clock_us(), mt_unique_token());
    for (enum stage stage = REQUEST; stage < GONE; stage++)
        pending.paths[stage] = path_of(run_dir, name, stage);
    MT_PUSH(pending.content, (uint8_t)kind);
    mt_buf_add(&pending.content, body->at, body->count);
    mt_put_fixed(&pending.content, mt_crc32c(pending.content.at, pending.content.count), CRC_BYTES);
    sigset_t signals, before;
    sigemptyset(&signals);
    if (!mt_signal_was_ignored(SIGINT))
        sigaddset(&signals, SIGINT);
    if (!mt_signal_was_ignored(SIGTERM))
        sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, &before);
    bool is_granted = await_answer(&pending, &signals, patience_us, answer, error);
    sigprocmask(SIG_SETMASK, &before, NULL);
    for (enum stage stage = REQUEST; stage < GONE; stage++)
        free(pending.paths[stage]);
    MT_RELEASE(pending.content);
    free(name);
    return is_granted;
}
