/* Any bytes as a job file. One that is accepted must also schedule, and resume from its journal. */
#include "fuzz.h"
#include "session.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    mt_buf journal = {0};
    for (int session = 0; session == 0 || (session == 1 && journal.count > 0); session++) {
        struct mt_error error;
        struct mt_history *history =
            mt_history_parse(mt_reader_of(journal.at, journal.count), &error);
        MT_ASSERT(history);
        mt_buf next = fuzz_session(mt_reader_of(data, size), history, false, 8);
        fuzz_require_intact(&next);
        mt_history_destroy(history);
        MT_RELEASE(journal);
        journal = next;
    }
    MT_RELEASE(journal);
    return 0;
}
