#include "report/sink.h"

#include "base/text.h"
#include "os/files.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SPILL_BYTES = 1 << 16 };

static bool is_standard_output(const struct stat *file) {
    struct stat out;
    return fstat(STDOUT_FILENO, &out) == 0 && out.st_dev == file->st_dev &&
           out.st_ino == file->st_ino;
}

/* The path without links, of a file that need not exist. NULL if its folder does not. */
static char *resolve(const char *name) {
    char *path = realpath(name, NULL);
    if (path || errno != ENOENT)
        return path;
    const char *slash = strrchr(name, '/'), *base = slash ? slash + 1 : name;
    char *given_folder = mt_format("%.*s.", (int)(base - name), name);
    char *folder = realpath(given_folder, NULL);
    int cause = errno;
    path = folder ? mt_format("%s/%s", folder, base) : NULL;
    free(given_folder);
    free(folder);
    errno = cause;
    return path;
}

/* What follows that `part` of the run directory in `path`, or NULL if the path lies elsewhere. */
static const char *path_within(const char *path, const char *run_dir, const char *part) {
    char *given = mt_format("%s%s", run_dir, part), *folder = realpath(given, NULL);
    const char *rest = folder && mt_text_starts_with(path, folder) ? path + strlen(folder) : NULL;
    free(given);
    free(folder);
    return rest && (*rest == '/' || *rest == '\0') ? rest : NULL;
}

/* A live run may yet make files that are not there now, so this goes by name. */
static bool belongs_to_run(const char *path, const char *run_dir) {
    if (path_within(path, run_dir, "/journal") || path_within(path, run_dir, "/output"))
        return true;
    const char *rest = path_within(path, run_dir, "");
    return rest && fnmatch("/*.@(html|htm|json|trace)", rest, FNM_EXTMATCH | FNM_PATHNAME) != 0;
}

static bool open_draft(struct mt_sink *sink, const struct stat *old) {
    mode_t mask = umask(0);
    umask(mask);
    char *draft_path = mt_format("%s.XXXXXX", sink->path);
    int fd = old && access(sink->path, W_OK) != 0 ? -1 : mkstemp(draft_path);
    sink->draft_path = draft_path;
    if (fd < 0)
        return false;
    fchmod(fd, old ? old->st_mode & 0777 : 0666 & ~mask); /* not every file system has modes */
    sink->file = fdopen(fd, "w");
    MT_ASSERT(sink->file);
    return true;
}

static void release(struct mt_sink *sink) {
    MT_RELEASE(sink->pending);
    free(sink->path);
    free(sink->draft_path);
    sink->path = sink->draft_path = NULL;
}

bool mt_sink_open(struct mt_sink *sink, const char *name, const char *run_dir, const char *source,
                  struct mt_error *error) {
    struct stat old;
    bool exists = stat(name, &old) == 0;
    *sink = (struct mt_sink){.name = name};
    if (*name == '\0')
        return mt_fail(error, "the name of the file to write is empty");
    if (strcmp(name, "-") == 0 || (exists && is_standard_output(&old))) {
        sink->file = stdout;
        return true;
    }
    if (mt_is_same_file(name, source))
        return mt_fail(error, "will not write %s: it is the run's job file", name);
    if (exists && !S_ISREG(old.st_mode)) {
        sink->file = fopen(name, "we");
    } else if ((sink->path = resolve(name)) && belongs_to_run(sink->path, run_dir)) {
        release(sink);
        return mt_fail(error,
                       "will not write %s: in the run directory, a report must lie at the top "
                       "and end in .html, .json or .trace, apart from the run's own files",
                       name);
    } else if (sink->path) {
        open_draft(sink, exists ? &old : NULL);
    }
    if (sink->file)
        return true;
    mt_error_set(error, "cannot write %s: %s", name, strerror(errno));
    release(sink);
    return false;
}

static void note_failure(struct mt_sink *sink, bool went_well) {
    if (!went_well && sink->failure == 0)
        sink->failure = errno;
}

static void write_pending(struct mt_sink *sink) {
    if (sink->failure == 0 && sink->pending.count > 0)
        note_failure(sink, fwrite(sink->pending.at, sink->pending.count, 1, sink->file) == 1);
    sink->pending.count = 0;
}

void mt_sink_spill(struct mt_sink *sink) {
    if (sink->pending.count >= SPILL_BYTES)
        write_pending(sink);
}

bool mt_sink_close(struct mt_sink *sink, struct mt_error *error) {
    write_pending(sink);
    bool is_stdout = sink->file == stdout;
    if (!is_stdout)
        note_failure(sink, fclose(sink->file) == 0);
    if (sink->draft_path && sink->failure == 0)
        note_failure(sink, rename(sink->draft_path, sink->path) == 0);
    if (sink->draft_path && sink->failure != 0)
        unlink(sink->draft_path);
    release(sink);
    if (sink->failure == 0)
        return true;
    errno = sink->failure;
    return is_stdout || mt_fail(error, "cannot write %s: %s", sink->name, strerror(errno));
}
