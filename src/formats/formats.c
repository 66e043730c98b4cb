#include "formats/formats.h"

#include "formats/job_file.h"
#include "os/files.h"

struct mt_workload *mt_workload_parse(const char *source, char *text,
                                      const struct mt_read_options *options,
                                      struct mt_error *error) {
    struct mt_workload *workload = mt_workload_create(source);
    if (mt_job_file_read(workload, text, options, error))
        return workload;
    mt_error_prefix(error, "%s:", source);
    mt_workload_destroy(workload);
    return NULL;
}

struct mt_workload *mt_workload_read(const char *path, const struct mt_read_options *options,
                                     struct mt_error *error) {
    mt_buf content = {0};
    struct mt_workload *workload = NULL;
    if (mt_read_text_file(path, &content, error))
        workload = mt_workload_parse(path, mt_buf_text(&content), options, error);
    MT_RELEASE(content);
    return workload;
}
