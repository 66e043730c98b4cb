/* Reads a workload from a file in any supported format. The result is not resolved yet. */
#ifndef MT_FORMATS_FORMATS_H
#define MT_FORMATS_FORMATS_H

#include "model/command.h"
#include "model/workload.h"

enum mt_format {
    MT_FORMAT_BY_CONTENT,
    MT_FORMAT_JSON,
    MT_FORMAT_JSON_LINES,
    MT_FORMAT_COMMANDS,
    MT_FORMAT_DAG,
    MT_FORMAT_WFFORMAT,
    MT_FORMAT_DAX,
    MT_FORMAT_GPU_TRACE,
    MT_FORMAT_SWF,
    MT_FORMAT_SBATCH
};

typedef MT_VEC(const char *) mt_texts;

struct mt_read_options {
    enum mt_format format;
    bool needs_commands;
    bool keeps_requests;      /* imported workflow tasks ask for their recorded cores and memory */
    uint32_t host_gpus;       /* a traced GPU job wider than this takes whole hosts; 0: no limit */
    struct mt_words settings; /* each KEY=VALUE of --set */
    bool keeps_original;      /* see `original` in the workload */
    const char *stdin_copy;   /* a file that is read in place of "-"; or NULL */
    const mt_texts *items;    /* `map` adds these to "items", since JSON cannot hold all bytes */
    /* For tasks that go to a live run: where the relative paths of their lists start. Any of those
     * may be the output of a task there. */
    const char *list_folder;
};

bool mt_read_options_have_setting(const struct mt_read_options *options, const char *key);

bool mt_format_parse(const char *name, enum mt_format *format, struct mt_error *error);
/* Goes by the content. The file's name decides only if the text could be a list of commands. */
enum mt_format mt_format_of(const char *path, const char *text);

/* The path may be "-". */
struct mt_workload *mt_workload_read(const char *path, const struct mt_read_options *options,
                                     struct mt_error *error);
/* Does the same for UTF-8 text in memory, which it alters. `source` names it in errors. */
struct mt_workload *mt_workload_parse(const char *source, char *text,
                                      const struct mt_read_options *options,
                                      struct mt_error *error);

#endif
