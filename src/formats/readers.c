#include "formats/readers.h"

#include "base/text.h"
#include "base/units.h"

#include <string.h>

bool mt_read_options_have_setting(const struct mt_read_options *options, const char *key) {
    struct mt_words settings = options->settings;
    for (const char *setting; (setting = mt_words_next(&settings));)
        if (mt_text_starts_with(setting, key) && setting[strlen(key)] == '=')
            return true;
    return false;
}

void mt_count_arrivals_from(struct mt_workload *workload, int64_t earliest_us) {
    const int64_t earliest_date_us = 100000000 * MT_SECOND_US; /* in 1973 */
    MT_EACH (def, workload->defs)
        def->submit_at_us -= earliest_us >= earliest_date_us ? earliest_us : 0;
}
