/* Looks at a user's file, to tell later whether it has changed. Any thread may call these. */
#ifndef MT_OS_FILE_STATE_H
#define MT_OS_FILE_STATE_H

#include "base/mem.h"

enum { MT_LARGEST_COMPARED_BYTES = 1 << 20 };

enum mt_file_kind { MT_FILE_ABSENT, MT_FILE_REGULAR, MT_FILE_FOLDER, MT_FILE_SPECIAL };

struct mt_file_state {
    enum mt_file_kind kind;
    int failure; /* the errno of an absent file */
    int64_t size;
    uint64_t quick;   /* a hash of its size and modification time */
    uint64_t content; /* a hash, or 0 if it was not read */
    uint64_t device;
    int64_t changed_ns; /* when its data or attributes last changed, by the file system's clock */
};

/* These are bits. */
enum mt_look {
    MT_LOOK_AFRESH = 1,   /* ask a file server, and not this host's memory of its answers */
    MT_LOOK_EXPECTED = 2, /* do so also for a name that this host remembers as missing */
    MT_LOOK_INSIDE = 4,   /* a folder's size and hashes cover all files below it */
    MT_LOOK_AT_LINK = 8,
};

struct mt_file_state mt_file_look(const char *path, unsigned how);
/* Sets `content`, unless the file is too large or cannot be read. */
void mt_file_hash_content(const char *path, struct mt_file_state *state);
/* Whether its file system is of a kind that hosts do not share. */
bool mt_file_is_local(const char *path);

#endif
