/* Each line of the input as the body of a ledger's record. Extents must never overlap. */
#include "fuzz.h"
#include "journal/records.h"
#include "rundir/ledger.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    mt_buf records = {0};
    for (const uint8_t *line = data, *end; (end = memchr(line, '\n', (size_t)(data + size - line)));
         line = end + 1) {
        size_t begun_at =
            mt_record_begin(&records, *line == 'w' ? MT_RECORD_WRITTEN : MT_RECORD_EXTENTS);
        mt_buf_add(&records, line + (*line == 'w'), (size_t)(end - line) - (*line == 'w'));
        mt_record_end(&records, begun_at);
    }
    struct mt_ledger ledger = {0};
    mt_ledger_parse(&ledger, mt_reader_of(records.at, records.count));
    MT_EACH (extents, ledger.files)
        for (size_t i = 1; i < extents->count; i++)
            MT_ASSERT(extents->at[i - 1].offset + extents->at[i - 1].size <= extents->at[i].offset);
    mt_ledger_release(&ledger);
    MT_RELEASE(records);
    return 0;
}
