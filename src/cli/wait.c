/* `mtsched wait` returns when the tasks that are named, or all, have ended. A live run says when
 * that is. Of a run that is over, the journal tells. */
#include "base/text.h"
#include "base/units.h"
#include "cli/asking.h"
#include "cli/commands.h"
#include "journal/history.h"

static bool on_reply(struct mt_asking *asking, struct mt_frame reply) {
    uint32_t *counts = asking->context;
    if (reply.kind != MT_REPLY_ENDED)
        return false;
    for (enum mt_state state = MT_SUCCEEDED; state < MT_STATE_COUNT; state++)
        counts[state] = (uint32_t)mt_get_fixed(&reply.body, 4);
    return true;
}

static bool count_in_journal(struct mt_settings *settings, uint32_t *counts) {
    struct mt_history *history = mt_open_run(settings->operands.at[0], &settings->error);
    struct mt_named named = {0};
    bool is_found = history && mt_find_operands_in_run(history, settings, &named);
    if (is_found && settings->operands.count == 1)
        mt_history_count(history, counts);
    for (size_t i = 0; is_found && i < named.spans.count; i++)
        for (uint32_t j = 0; j < named.spans.at[i].count; j++)
            counts[mt_history_state(history, named.spans.at[i].first_task + j)]++;
    mt_named_release(&named);
    mt_history_destroy(history);
    return is_found;
}

static int conclude(const uint32_t *counts) {
    uint32_t unfinished = counts[MT_WAITING] + counts[MT_RUNNING];
    mt_buf text = {0};
    for (enum mt_state state = MT_FAILED; state < MT_STATE_COUNT; state++)
        if (counts[state] > 0)
            mt_buf_printf(&text, "%s%u %s", text.count > 0 ? ", " : "", counts[state],
                          mt_state_name(state));
    if (unfinished > 0)
        mt_buf_printf(&text, "%s%u unfinished, and the run is not live", text.count > 0 ? ", " : "",
                      unfinished);
    bool have_all_succeeded = text.count == 0;
    if (!have_all_succeeded)
        mt_say("%u succeeded, %s", counts[MT_SUCCEEDED], mt_buf_text(&text));
    MT_RELEASE(text);
    return have_all_succeeded ? MT_EXIT_OK : MT_EXIT_FAILED;
}

int mt_command_wait(struct mt_settings *settings) {
    uint32_t counts[MT_STATE_COUNT] = {0};
    struct mt_asking asking = {.on_reply = on_reply, .context = counts};
    mt_buf *body = mt_asking_begin(&asking, settings->operands.at[0], MT_REQUEST_WAIT);
    mt_put_fixed(body, MT_LENDS, 1);
    for (size_t i = 1; i < settings->operands.count; i++)
        mt_api_put_text(body, settings->operands.at[i]);
    enum mt_contact contact = mt_ask(&asking);
    if (contact == MT_CONTACT_SIGNALLED)
        return mt_die_of_signal(mt_connection_signal());
    if (contact == MT_CONTACT_NOT_LIVE)
        return count_in_journal(settings, counts) ? conclude(counts)
                                                  : mt_usage_error(settings->error.text);
    return contact == MT_CONTACT_MADE ? conclude(counts) : mt_usage_error(asking.error.text);
}
