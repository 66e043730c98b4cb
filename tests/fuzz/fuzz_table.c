/* Any bytes as a table of items. Every row that is accepted must carry both columns. */
#include "formats/items.h"
#include "fuzz.h"
#include "session.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char columns[] = "name\0size";
    mt_buf text = {0};
    struct mt_error error;
    struct mt_workload *workload = mt_workload_create("input");
    struct mt_array *array = mt_alloc(1, sizeof *array);
    /* Here a file's content is its path: see session.c. */
    if (fuzz_decode(mt_reader_of(data, size), &text))
        mt_items_read_table(workload, array, mt_buf_text(&text),
                            (struct mt_words){columns, sizeof columns}, (struct mt_words){0},
                            MT_COLUMNS_MUST_EXIST, &error);
    MT_EACH (item, array->items) {
        int separators = 0;
        for (const char *c = *item; *c; c++)
            separators += *c == MT_COLUMN_SEPARATOR;
        MT_ASSERT(separators == 2);
    }
    mt_array_destroy(array);
    mt_workload_destroy(workload);
    MT_RELEASE(text);
    return 0;
}
