/* One reader for each format. Each may alter the text; errors start with "LINE:". */
#ifndef MT_FORMATS_READERS_H
#define MT_FORMATS_READERS_H

#include "formats/formats.h"

typedef bool mt_reader_fn(struct mt_workload *workload, char *text,
                          const struct mt_read_options *options, struct mt_error *error);

mt_reader_fn mt_job_file_read, mt_json_lines_read, mt_command_list_read, mt_dag_read;
mt_reader_fn mt_wfformat_read, mt_dax_read, mt_gpu_trace_read, mt_swf_read;

/* A place within the header row of a GPU trace, or NULL if the text has none. */
const char *mt_gpu_trace_header(const char *text);

#endif
