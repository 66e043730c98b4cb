/* `mtsched explain` says why a task waits, failed or was skipped. Only a live rank 0 knows what a
 * waiting task lacks, so it is asked; the rest comes from the journal. */
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "report/status.h"

#define ANSWER_PATIENCE_US (15 * MT_SECOND_US)

static void ask_why(const char *run_dir, const char *id, mt_buf *why) {
    mt_buf body = {0};
    struct mt_answer answer = {0};
    struct mt_error error;
    mt_put_text(&body, id);
    if (mt_mailbox_ask(run_dir, MT_REQUEST_EXPLAIN, &body, ANSWER_PATIENCE_US, &answer, &error))
        mt_buf_add(why, answer.text.at, answer.text.count);
    else
        mt_say("warning: going by the journal alone: %s", error.text);
    MT_RELEASE(body);
    mt_answer_release(&answer);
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
