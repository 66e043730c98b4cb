/* `mtsched wait` returns when the tasks that are named, or all, have ended. A live run says when
 * that is. Of a run that is over, the journal tells. */
#include "base/text.h"
#include "base/units.h"
#include "cli/asking.h"
#include "cli/commands.h"
#include "journal/history.h"
#include "launch/chain_run.h"
#include "launch/chain_status.h"
#include "rundir/run_dir.h"

#include <string.h>
#include <unistd.h>

#define LOOK_INTERVAL_US (250 * MT_MILLISECOND_US)

static bool on_reply(struct mt_asking *asking, struct mt_frame reply) {
    uint32_t *counts = asking->context;
    if (reply.kind != MT_REPLY_ENDED)
        return false;
    for (enum mt_state state = MT_SUCCEEDED; state < MT_STATE_COUNT; state++)
        counts[state] = (uint32_t)mt_get_fixed(&reply.body, 4);
    return true;
}

static bool count_in_journal(struct mt_settings *settings, uint32_t *counts, uint32_t *stale) {
    struct mt_history *history = mt_open_run(settings->operands.at[0], &settings->error);
    struct mt_named named = {0};
    bool is_found = history && mt_find_operands_in_run(history, settings, &named);
    if (is_found && settings->operands.count == 1) {
        mt_history_count(history, counts);
        *stale = mt_history_count_stale(history);
    }
    for (size_t i = 0; is_found && i < named.spans.count; i++) {
        for (uint32_t j = 0; j < named.spans.at[i].count; j++) {
            counts[mt_history_state(history, named.spans.at[i].first_task + j)]++;
            *stale += mt_history_is_stale(history, named.spans.at[i].first_task + j);
        }
    }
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

static int conclude_from_journal(struct mt_settings *settings) {
    uint32_t counts[MT_STATE_COUNT] = {0}, stale = 0;
    if (!count_in_journal(settings, counts, &stale))
        return mt_usage_error(settings->error.text);
    if (conclude(counts) != MT_EXIT_OK)
        return MT_EXIT_FAILED;
    if (stale > 0)
        mt_say("%u succeeded, of which %u stale", counts[MT_SUCCEEDED], stale);
    else if (settings->operands.count == 1 && mt_chain_has_work_left(settings->operands.at[0]))
        mt_say("the run's batch jobs have ended before they had done all that was asked");
    else
        return MT_EXIT_OK;
    return MT_EXIT_FAILED;
}

/* The last job of a chain may yet find results stale, or the job file changed. */
static bool awaits_end_of_chain(const struct mt_settings *settings) {
    const char *run_dir = settings->operands.at[0];
    const struct mt_tender *view =
        settings->operands.count > 1 || mt_own_task_in(run_dir) ? NULL : mt_chain_look(run_dir);
    if (!view || !mt_chain_goes_on(view))
        return false;
    MT_EACH (option, view->chain.order.options)
        if (strcmp(*option, "--stay") == 0)
            return false;
    return true;
}

/* Between two batch jobs, waits for the next unless the tasks have ended. Returns whether it did.
 */
static bool await_next_job(struct mt_settings *settings) {
    const char *run_dir = settings->operands.at[0];
    const struct mt_tender *chain = mt_chain_look(run_dir);
    uint32_t counts[MT_STATE_COUNT] = {0}, stale = 0;
    if (!mt_chain_goes_on(chain) ||
        (!mt_chain_awaits_first_start(&chain->chain, mt_chain_run_read(run_dir).session_began) &&
         count_in_journal(settings, counts, &stale) &&
         counts[MT_WAITING] + counts[MT_RUNNING] == 0))
        return false;
    do
        usleep(LOOK_INTERVAL_US);
    while (!mt_connection_signal() && !mt_run_dir_is_live(run_dir) &&
           mt_chain_goes_on(mt_chain_look(run_dir)));
    return true;
}

static enum mt_contact ask_run(struct mt_settings *settings, struct mt_asking *asking) {
    mt_buf *body = mt_asking_begin(asking, settings->operands.at[0], MT_REQUEST_WAIT);
    mt_put_fixed(body, MT_LENDS, 1);
    for (size_t i = 1; i < settings->operands.count; i++)
        mt_api_put_text(body, settings->operands.at[i]);
    return mt_ask(asking);
}

int mt_command_wait(struct mt_settings *settings) {
    uint32_t counts[MT_STATE_COUNT] = {0};
    struct mt_asking asking;
    enum mt_contact contact;
    bool is_chain = awaits_end_of_chain(settings);
    do {
        asking = (struct mt_asking){.on_reply = on_reply, .context = counts};
        contact = ask_run(settings, &asking);
    } while (contact == MT_CONTACT_NOT_LIVE && await_next_job(settings) && !mt_connection_signal());
    if (is_chain && (contact == MT_CONTACT_MADE || contact == MT_CONTACT_NOT_LIVE)) {
        while (!mt_connection_signal() && awaits_end_of_chain(settings))
            usleep(LOOK_INTERVAL_US);
        contact = MT_CONTACT_NOT_LIVE;
    }
    if (contact == MT_CONTACT_SIGNALLED ||
        (contact == MT_CONTACT_NOT_LIVE && mt_connection_signal()))
        return mt_die_of_signal(mt_connection_signal());
    if (asking.refusal == MT_REFUSED_DEADLOCK) {
        mt_say("%s", asking.error.text);
        return MT_EXIT_FAILED;
    }
    if (contact == MT_CONTACT_NOT_LIVE)
        return conclude_from_journal(settings);
    return contact == MT_CONTACT_MADE ? conclude(counts) : mt_usage_error(asking.error.text);
}
