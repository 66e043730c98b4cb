/* Reads, writes and removes files and folders. A function without an mt_error parameter leaves the
 * cause of a failure in errno. */
#ifndef MT_OS_FILES_H
#define MT_OS_FILES_H

#include "base/buf.h"
#include "base/error.h"

#include <sys/types.h>

/* Appends the file to `content`. Past `limit_bytes` it fails with EFBIG. */
bool mt_read_file(const char *path, size_t limit_bytes, mt_buf *content);
/* Reads a user's file as UTF-8 text. The error starts with the path. */
bool mt_read_text_file(const char *path, mt_buf *content, struct mt_error *error);
/* Appends the rest of standard input, under the same limit. Opening /dev/stdin would not do: it
 * reads a file from its start, and fails for a socket. */
bool mt_read_stdin(mt_buf *content, struct mt_error *error);
/* Maps a whole file for reading. Unmapping accepts an empty reader. */
bool mt_map_file(const char *path, struct mt_reader *content);
bool mt_map_descriptor(int fd, struct mt_reader *content);
void mt_unmap_file(struct mt_reader content);
bool mt_write_all(int fd, const void *data, size_t size);
bool mt_write_file(const char *path, const void *data, size_t size);
/* Writes PATH.new and renames it, so that a crash leaves the old content or the new. */
bool mt_replace_file(const char *path, const void *data, size_t size);

/* Opens a user's file for appending, and makes its missing folders. Returns -1 on failure. */
int mt_open_for_appending(const char *path, bool empties, struct mt_error *error);
/* Waits until the data is on disk, which is when a network file system reports a full quota.
 * Devices and pipes, which have no disk, count as synced. */
bool mt_sync_file(int fd);
/* The same for the entry of a new file in its folder. Not every file system can do that. */
void mt_sync_parent_folder(const char *path);
/* False, with ENOENT, once the open file has been removed or replaced. */
bool mt_is_file_at(int fd, const char *path);

/* Whether both exist and are one file, also through links. */
bool mt_is_same_file(const char *path, const char *other_path);

/* Whatever the umask, no other user can write to a folder of mtsched's own. */
enum { MT_OWN_FOLDER_MODE = 0755 };
bool mt_make_parent_folders(const char *path, mode_t mode);
/* Follows no link. A path that is not there counts as removed. */
bool mt_remove_tree(const char *path);

/* The caller frees both results. `path` need not exist. */
char *mt_path_from(const char *folder, const char *path);
char *mt_current_folder(void);

/* Closes every descriptor from `first` up. Safe between vfork and exec. */
void mt_close_from(int first);
void mt_close(int *fd); /* sets `*fd` to -1, and does nothing if it is -1 already */

/* An NFS client remembers for up to a minute that a name was missing, though another host has made
 * it since. Opening the folder makes it forget, so this opens every folder on the way to `path`. */
void mt_refresh_path(const char *path);
/* Like open without O_CREAT, and access, for a file that another host may just have made. */
int mt_open_fresh(const char *path, int flags);
bool mt_exists_fresh(const char *path);

#endif
