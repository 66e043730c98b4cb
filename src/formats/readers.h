/* There is one reader for each format. It may alter the text, and its errors start with "LINE:". */
#ifndef MT_FORMATS_READERS_H
#define MT_FORMATS_READERS_H

#include "formats/formats.h"

typedef bool mt_reader_fn(struct mt_workload *workload, char *text,
                          const struct mt_read_options *options, struct mt_error *error);

mt_reader_fn mt_job_file_read, mt_json_lines_read, mt_command_list_read, mt_dag_read;
mt_reader_fn mt_wfformat_read, mt_dax_read, mt_gpu_trace_read, mt_swf_read, mt_sbatch_read;

/* Fills `workload` with the tasks of `plain`, which was read from a format without defaults, under
 * the options' settings. */
bool mt_read_with_settings(struct mt_workload *workload, const struct mt_workload *plain,
                           const struct mt_read_options *options, struct mt_error *error);

/* Whether the line is the header row of a GPU trace, and no command that mentions its columns. */
bool mt_is_gpu_trace_header(const char *line);
/* If the arrival times are dates, in seconds since 1970, makes them count from the earliest. */
void mt_count_arrivals_from(struct mt_workload *workload, int64_t earliest_us);

#endif
