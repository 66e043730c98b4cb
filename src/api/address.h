/* Where a live run listens. Its socket has a name in Linux's abstract namespace, the same on every
 * host, so it needs no file, no short path and no local file system. Each start of the run draws a
 * new name, and writes it to RUN/address with the inode number of the run directory, which tells a
 * copy of that directory from the original. */
#ifndef MT_API_ADDRESS_H
#define MT_API_ADDRESS_H

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

struct mt_socket_name {
    char text[32]; /* empty if there is none */
};

struct mt_socket_name mt_socket_name_draw(void);
socklen_t mt_socket_address(const char *name, struct sockaddr_un *address);
/* Returns the user at the other end, or -1. */
uid_t mt_socket_peer(int fd);

/* Leaves the cause of a failure in errno. */
bool mt_address_publish(const char *run_dir, const char *name);
struct mt_socket_name mt_address_read(const char *run_dir);

#endif
