#include "formats/home.h"

#include "base/hash.h"
#include "model/placeholders.h"

#include <pwd.h>
#include <string.h>
#include <unistd.h>

const char *mt_home_folder(void) {
    const char *home = getenv("HOME");
    const struct passwd *user = home && *home ? NULL : getpwuid(getuid());
    return user ? user->pw_dir : home && *home ? home : "~";
}

const char *mt_expand_home(struct mt_workload *workload, const char *path, bool has_placeholders) {
    if (path[0] != '~' || (path[1] != '/' && path[1] != '\0'))
        return path;
    mt_buf whole = {0};
    (has_placeholders ? mt_placeholders_escape : mt_buf_add_text)(&whole, mt_home_folder());
    mt_buf_add_text(&whole, path + 1);
    const char *kept = mt_arena_text(&workload->arena, mt_buf_text(&whole), whole.count);
    mt_map_put(&workload->bare_words, mt_hash_text(kept), 0);
    MT_RELEASE(whole);
    return kept;
}
