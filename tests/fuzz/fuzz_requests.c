/* Any bytes as a stream of frames, each read as every kind of body that has a reader, and then
 * as the requests of clients that make calls. */
#include "api/protocol.h"
#include "callers.h"
#include "fuzz.h"
#include "model/encoding.h"

#include <string.h>

static void read_as_result(struct mt_reader body) {
    struct mt_task_result result = mt_api_get_result(&body);
    mt_buf again = {0};
    mt_api_put_result(&again, &result);
    struct mt_reader in = mt_reader_of(again.at, again.count);
    struct mt_task_result same = mt_api_get_result(&in);
    MT_ASSERT(!in.bad && in.left == 0 && same.state == result.state &&
              same.exit_code == result.exit_code && strcmp(same.reason, result.reason) == 0);
    MT_RELEASE(again);
}

static void read_as_submission(struct mt_reader body) {
    struct mt_error error;
    struct mt_workload *tasks = mt_workload_create("");
    mt_get_fixed(&body, 1);
    mt_get_fixed(&body, 8);
    if (!body.bad)
        mt_workload_decode(tasks, body, NULL, &error);
    mt_workload_destroy(tasks);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct mt_reader stream = mt_reader_of(data, size);
    size_t left = size;
    for (struct mt_frame frame; mt_api_next(&stream, &frame) == MT_FRAME_WHOLE;
         left = stream.left) {
        MT_ASSERT(!frame.body.bad && left - stream.left == frame.body.left + 9);
        read_as_result(frame.body);
        read_as_submission(frame.body);
        while (frame.body.left > 0)
            mt_api_get_text(&frame.body);
    }
    MT_ASSERT(stream.left == left);
    fuzz_callers(mt_reader_of(data, size));
    return 0;
}
