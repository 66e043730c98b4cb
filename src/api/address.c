#include "api/address.h"

#include "api/protocol.h"
#include "os/files.h"
#include "rundir/run_dir.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_NAME "%s/address"

struct mt_socket_name mt_socket_name_draw(void) {
    struct mt_socket_name name;
    snprintf(name.text, sizeof name.text, "mtsched-%016" PRIx64, mt_unique_token());
    return name;
}

socklen_t mt_socket_address(const char *name, struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t length = strnlen(name, sizeof address->sun_path - 1);
    memcpy(address->sun_path + 1, name, length);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

uid_t mt_socket_peer(int fd) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? peer.uid : (uid_t)-1;
}

static uintmax_t inode_of(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

bool mt_address_publish(const char *run_dir, const char *name) {
    char *path = mt_format(FILE_NAME, run_dir),
         *text = mt_format("%s %ju\n", name, inode_of(run_dir));
    int fd = mt_run_dir_create_file(run_dir, path, O_WRONLY | O_TRUNC);
    bool is_written = fd >= 0 && mt_write_all(fd, text, strlen(text));
    is_written &= fd >= 0 && close(fd) == 0;
    free(text);
    free(path);
    return is_written;
}

struct mt_socket_name mt_address_read(const char *run_dir) {
    struct mt_socket_name name = {{0}};
    char *path = mt_format(FILE_NAME, run_dir), text[64] = {0};
    int fd = mt_open_fresh(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    size_t length = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strcspn(text, " ") : 0;
    if (length < sizeof name.text && strtoumax(text + length, NULL, 10) == inode_of(run_dir))
        memcpy(name.text, text, length);
    mt_close(&fd);
    free(path);
    return name;
}
