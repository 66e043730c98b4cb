/* Turns a script with #SBATCH --array into a job file with one array. Its directives become
 * defaults, so --set overrules them as sbatch's command line would. */
#ifndef MT_FORMATS_SBATCH_H
#define MT_FORMATS_SBATCH_H

#include "formats/formats.h"

/* Appends the job file, and adds to `warnings`. Errors start with "LINE:". */
bool mt_sbatch_translate(mt_buf *out, const char *source, const char *text,
                         const struct mt_read_options *options, mt_strings *warnings,
                         struct mt_error *error);

#endif
