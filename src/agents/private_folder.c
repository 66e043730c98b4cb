#include "agents/private_folder.h"

#include "base/text.h"
#include "os/files.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

#define SEGMENT_PREFIX "sm_segment."

/* An Open MPI 5 program that is a world of one makes the empty folders ompi.HOST.UID/jf.0/JOB/0 in
 * TMPDIR, and never removes JOB. No setting moves them but TMPDIR, which tasks use for their own
 * data. Its shared-memory file, sm_segment.HOST.UID.JOB.0, tells which JOB was the task's. */
static void remove_session_folder(const char *segment) {
    char *owner = mt_strdup(segment + strlen(SEGMENT_PREFIX)), *rank = strrchr(owner, '.');
    char *job = rank ? memrchr(owner, '.', (size_t)(rank - owner)) : NULL;
    if (job) {
        *job++ = '\0';
        const char *temporary = getenv("TMPDIR");
        char *path = mt_format("%s/ompi.%s/jf.0/%lu/0", temporary ? temporary : "/tmp", owner,
                               strtoul(job, NULL, 16));
        rmdir(path);
        *strrchr(path, '/') = '\0';
        rmdir(path);
        free(path);
    }
    free(owner);
}

void mt_private_folder_remove(const char *folder) {
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (mt_text_starts_with(entry->d_name, SEGMENT_PREFIX))
            remove_session_folder(entry->d_name);
    if (entries)
        closedir(entries);
    mt_remove_tree(folder);
}
