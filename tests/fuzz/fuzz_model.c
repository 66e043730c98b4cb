/* Any bytes as a model, given a right checksum. One that is accepted must plan every task. */
#include "fuzz.h"
#include "learn/problem.h"
#include "neural/model_file.h"
#include "policies/learned.h"

enum { CHECKSUM_BYTES = 4 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    mt_buf file = {0};
    struct mt_error error;
    mt_buf_add(&file, data, size - MT_MIN(size, CHECKSUM_BYTES));
    mt_put_fixed(&file, mt_crc32c(file.at, file.count), CHECKSUM_BYTES);
    struct mt_learned_options options = {
        mt_model_decode(mt_reader_of(file.at, file.count), NULL, &error), .rollouts = 2};
    if (options.network) {
        struct mt_problem problem = mt_problem_create(&(struct mt_curriculum){0}, 0, false);
        mt_plan_learned(problem.schedule, &(struct mt_plan_request){.learned = &options});
        MT_ASSERT(problem.schedule->placed.count == problem.graph->count);
        mt_problem_release(&problem);
    }
    mt_network_destroy(options.network);
    MT_RELEASE(file);
    return 0;
}
