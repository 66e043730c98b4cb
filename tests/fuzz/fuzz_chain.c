/* The input as a listing of each batch system, and each of its lines as an event of a chain. */
#include "fuzz.h"
#include "rundir/chain_decision.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (int kind = MT_QUEUE_SLURM; kind < MT_QUEUE_KINDS; kind++) {
        mt_buf text = {0};
        mt_queue_entries entries = {0};
        mt_buf_add(&text, data, size);
        mt_queue_parse((enum mt_queue_kind)kind, mt_buf_text(&text), &entries);
        MT_EACH (entry, entries)
            MT_ASSERT(*entry->id >= '0' &&
                      *entry->id <= '9'); /* so no program takes it for an option */
        mt_queue_entries_release(&entries);
        MT_RELEASE(text);
    }
    struct mt_chain chain = {0};
    for (const uint8_t *line = data, *end; (end = memchr(line, '\n', (size_t)(data + size - line)));
         line = end + 1) {
        chain.event_count++;
        mt_chain_apply_encoded(&chain, mt_reader_of(line, (size_t)(end - line)));
        struct mt_chain_decision decision =
            mt_chain_decide(&chain, &(struct mt_chain_facts){.wanted = 2});
        MT_ASSERT(decision.job <= chain.jobs.count);
        MT_ASSERT(decision.action != MT_CHAIN_SUBMIT ||
                  mt_chain_total(&chain) < chain.order.max_total);
    }
    mt_chain_release(&chain);
    return 0;
}
