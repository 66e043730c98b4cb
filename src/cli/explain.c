/* `mtsched explain` says why a task waits, failed or was skipped. Only a live rank 0 knows what a
 * waiting task lacks, so it is asked; the rest comes from the journal. */
#include "base/text.h"
#include "base/units.h"
#include "cli/asking.h"
#include "cli/commands.h"
#include "os/loop.h"
#include "report/status.h"

#define ANSWER_PATIENCE_US (15 * MT_SECOND_US)

static bool on_reply(struct mt_asking *asking, struct mt_frame reply) {
    if (reply.kind == MT_REPLY_EXPLANATION)
        mt_buf_add_text(asking->context, mt_api_get_text(&reply.body));
    return reply.kind == MT_REPLY_EXPLANATION;
}

static void ask_why(const char *run_dir, const char *id, mt_buf *why) {
    struct mt_asking asking = {.on_reply = on_reply, .context = why};
    mt_api_put_text(mt_asking_begin(&asking, run_dir, MT_REQUEST_EXPLAIN), id);
    asking.connection.deadline_us = mt_now_us() + ANSWER_PATIENCE_US;
    enum mt_contact contact = mt_ask(&asking);
    if (contact == MT_CONTACT_SIGNALLED)
        mt_die_of_signal(mt_connection_signal());
    if (contact != MT_CONTACT_MADE)
        mt_say("warning: going by the journal alone: %s", asking.error.text);
}

int mt_command_explain(struct mt_settings *settings) {
    const char *run_dir = settings->operands.at[0], *id = settings->operands.at[1];
    struct mt_history *history = mt_open_run(run_dir, &settings->error);
    struct mt_named named = {0};
    bool is_found = history && mt_find_in_run(history, id, &named, &settings->error);
    if (is_found)
        mt_report_explanation(run_dir, history, &named.spans, id, ask_why);
    mt_named_release(&named);
    mt_history_destroy(history);
    return is_found ? MT_EXIT_OK : mt_usage_error(settings->error.text);
}
