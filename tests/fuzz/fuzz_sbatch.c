/* Any bytes as a script for sbatch. What is accepted must be one array of the stated size. */
#include "formats/formats.h"
#include "fuzz.h"
#include "session.h"

#include <string.h>

static int64_t stated_count(const struct mt_def *def) {
    static const char name[] = "SLURM_ARRAY_TASK_COUNT=";
    struct mt_words env = mt_command_decode(mt_reader_of(def->command, def->command_size)).env;
    for (const char *variable; (variable = mt_words_next(&env));)
        if (strncmp(variable, name, strlen(name)) == 0)
            return strtoll(variable + strlen(name), NULL, 10);
    return -1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    mt_buf text = {0};
    struct mt_error error;
    struct mt_workload *workload = NULL;
    if (fuzz_decode(mt_reader_of(data, size), &text))
        workload = mt_workload_parse("input", mt_buf_text(&text),
                                     &(struct mt_read_options){.format = MT_FORMAT_SBATCH}, &error);
    if (workload && mt_workload_resolve(workload, &error))
        MT_ASSERT(workload->defs.count == 1 &&
                  workload->task_count == stated_count(&workload->defs.at[0]));
    mt_workload_destroy(workload);
    MT_RELEASE(text);
    return 0;
}
