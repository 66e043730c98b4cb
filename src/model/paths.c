#include "model/paths.h"

#include <string.h>

static bool ends_in_name(const mt_buf *path) {
    if (path->count == 0)
        return false;
    const uint8_t *end = path->at + path->count;
    bool goes_up = path->count >= 2 && end[-1] == '.' && end[-2] == '.' &&
                   (path->count == 2 || end[-3] == '/');
    return end[-1] != '/' && !goes_up;
}

static void add_names(mt_buf *out, const char *path) {
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 1 && *path == '.')
            continue;
        if (length == 2 && path[0] == '.' && path[1] == '.' && ends_in_name(out)) {
            while (out->count > 0 && MT_LAST(*out) != '/')
                out->count--;
            out->count -= out->count > 1;
            continue;
        }
        if (out->count > 0 && MT_LAST(*out) != '/')
            MT_PUSH(*out, '/');
        mt_buf_add(out, path, length);
    }
}

char *mt_path_tidy(mt_buf *out, const char *start_dir, const char *folder, const char *path) {
    out->count = 0;
    folder = *path == '/' || !folder ? "" : folder;
    if (*path == '/' || *folder == '/')
        MT_PUSH(*out, '/');
    add_names(out, folder);
    add_names(out, path);
    size_t length = out->count > 0 && out->at[0] == '/' ? strlen(start_dir) : 0;
    if (length > 0 && out->count > length && out->at[length] == '/' &&
        memcmp(out->at, start_dir, length) == 0)
        mt_buf_drop_front(out, length + 1);
    if (out->count == 0)
        MT_PUSH(*out, '.');
    return mt_buf_text(out);
}

bool mt_path_is_below(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && path[length] == '/';
}
