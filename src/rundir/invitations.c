#include "rundir/invitations.h"

#include "base/siphash.h"
#include "os/files.h"
#include "rundir/run_dir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER "join"
enum { LONGEST_FILE = 1024, TOKEN_DIGITS = 16 };

/* Every version begins both files in this way. */
static void put_head(mt_buf *out, const char *version, uint64_t serial) {
    mt_put_text(out, version);
    mt_put_uint(out, serial);
}

void mt_put_join_request(mt_buf *out, const struct mt_join_request *request) {
    put_head(out, request->version, request->serial);
    mt_put_text(out, request->network);
}

void mt_put_invitation(mt_buf *out, const struct mt_invitation *invitation) {
    put_head(out, invitation->version, invitation->serial);
    mt_put_uint(out, invitation->failure);
    mt_put_uint(out, invitation->key[0]);
    mt_put_uint(out, invitation->key[1]);
    mt_put_uint(out, invitation->port);
    for (uint32_t i = 0; i < invitation->address_count; i++)
        mt_put_uint(out, invitation->addresses[i]);
}

bool mt_get_join_request(struct mt_reader in, const char *own_version,
                         struct mt_join_request *request) {
    *request = (struct mt_join_request){0};
    snprintf(request->version, sizeof request->version, "%s", mt_get_text(&in));
    request->serial = mt_get_uint(&in);
    if (strcmp(request->version, own_version) == 0)
        snprintf(request->network, sizeof request->network, "%s", mt_get_text(&in));
    return !in.bad;
}

bool mt_get_invitation(struct mt_reader in, const char *own_version,
                       struct mt_invitation *invitation) {
    *invitation = (struct mt_invitation){0};
    snprintf(invitation->version, sizeof invitation->version, "%s", mt_get_text(&in));
    invitation->serial = mt_get_uint(&in);
    if (strcmp(invitation->version, own_version) != 0)
        return !in.bad;
    invitation->failure = (uint32_t)mt_get_at_most(&in, INT32_MAX);
    invitation->key[0] = mt_get_uint(&in);
    invitation->key[1] = mt_get_uint(&in);
    invitation->port = (uint16_t)mt_get_at_most(&in, UINT16_MAX);
    while (in.left > 0 && !in.bad && invitation->address_count < MT_MOST_ADDRESSES)
        invitation->addresses[invitation->address_count++] = mt_get_u32(&in);
    return !in.bad;
}

void mt_proof_make(const struct mt_invitation *invitation, enum mt_prover prover, uint32_t address,
                   uint8_t proof[MT_PROOF_BYTES]) {
    for (size_t at = 0; at < MT_PROOF_BYTES; at += sizeof(uint64_t)) {
        uint32_t claim[] = {prover, (uint32_t)at, address, invitation->port};
        uint64_t hash = mt_siphash(invitation->key, claim, sizeof claim);
        memcpy(proof + at, &hash, sizeof hash);
    }
}

/* It takes the same time wherever the difference lies. */
bool mt_proof_holds(const struct mt_invitation *invitation, enum mt_prover prover, uint32_t address,
                    const uint8_t proof[MT_PROOF_BYTES]) {
    uint8_t right[MT_PROOF_BYTES], difference = 0;
    mt_proof_make(invitation, prover, address, right);
    for (size_t i = 0; i < MT_PROOF_BYTES; i++)
        difference |= right[i] ^ proof[i];
    return difference == 0;
}

/* Host names need not be unique, so this goes by the running kernel and the network namespace. */
void mt_own_network(char network[160]) {
    mt_buf boot = {0};
    char host[65] = "", space[40] = "";
    if (!mt_read_file("/proc/sys/kernel/random/boot_id", LONGEST_FILE, &boot))
        gethostname(host, sizeof host - 1);
    if (readlink("/proc/self/ns/net", space, sizeof space - 1) < 0)
        space[0] = '\0';
    snprintf(network, 160, "%.40s%s%s", mt_buf_text(&boot), host, space);
    MT_RELEASE(boot);
}

char *mt_join_file_name(uint64_t token, const char *kind) {
    return mt_format(FOLDER "/%016" PRIx64 ".%s", token, kind);
}

static char *path_of(const char *run_dir, uint64_t token, const char *kind) {
    return mt_format("%s/" FOLDER "/%016" PRIx64 ".%s", run_dir, token, kind);
}

static bool is_own(const struct stat *status) {
    return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

bool mt_join_folder_make(const char *run_dir, struct mt_error *error) {
    char *folder = mt_format("%s/" FOLDER, run_dir);
    char *lock = mt_run_dir_lock_file(run_dir);
    struct stat status;
    bool is_made = stat(lock, &status) != 0 || status.st_uid == geteuid() ||
                   mt_fail(error, "only its owner can join the run in %s", run_dir);
    if (is_made && mkdir(folder, S_IRWXU) != 0 && errno != EEXIST)
        is_made = mt_fail(error, "cannot make %s: %s", folder, strerror(errno));
    free(lock);
    free(folder);
    return is_made;
}

bool mt_join_folder_exists(const char *run_dir) {
    char *folder = mt_format("%s/" FOLDER, run_dir);
    bool exists = access(folder, F_OK) == 0;
    free(folder);
    return exists;
}

void mt_join_files_list(const char *run_dir, const char *kind, mt_tokens *tokens) {
    char *folder = mt_format("%s/" FOLDER, run_dir);
    mt_refresh_path(folder);
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        char *rest;
        uint64_t token = strtoull(entry->d_name, &rest, 16);
        if (rest == entry->d_name + TOKEN_DIGITS && *rest == '.' && strcmp(rest + 1, kind) == 0)
            MT_PUSH(*tokens, token);
    }
    if (entries)
        closedir(entries);
    free(folder);
}

bool mt_join_file_write(const char *run_dir, uint64_t token, const char *kind, const mt_buf *data) {
    char *path = path_of(run_dir, token, kind), *draft = mt_format("%s.new", path);
    unlink(draft);
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    bool is_written = fd >= 0 && mt_write_all(fd, data->at, data->count);
    is_written = fd >= 0 && close(fd) == 0 && is_written && rename(draft, path) == 0;
    int cause = errno;
    if (!is_written)
        unlink(draft);
    free(draft);
    free(path);
    errno = cause;
    return is_written;
}

bool mt_join_file_read(const char *run_dir, uint64_t token, const char *kind, mt_buf *data) {
    char *path = path_of(run_dir, token, kind);
    int fd = mt_open_fresh(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    MT_RESERVE(*data, LONGEST_FILE);
    ssize_t size = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && is_own(&status)
                       ? read(fd, data->at, LONGEST_FILE)
                       : -1;
    data->count = (size_t)MT_MAX(size, 0);
    mt_close(&fd);
    free(path);
    return size > 0;
}

void mt_join_file_remove(const char *run_dir, uint64_t token, const char *kind) {
    char *path = path_of(run_dir, token, kind);
    unlink(path);
    free(path);
}
