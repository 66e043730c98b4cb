/* Reads a workload from a file. The result is not linked yet. */
#ifndef MT_FORMATS_FORMATS_H
#define MT_FORMATS_FORMATS_H

#include "model/workload.h"

struct mt_read_options {
    bool needs_commands;
};

struct mt_workload *mt_workload_read(const char *path, const struct mt_read_options *options,
                                     struct mt_error *error);
/* The same for UTF-8 text in memory, which it alters. `source` names it in errors. */
struct mt_workload *mt_workload_parse(const char *source, char *text,
                                      const struct mt_read_options *options,
                                      struct mt_error *error);

#endif
