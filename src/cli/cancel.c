/* `mtsched cancel` asks a live run to cancel the tasks that are named, or to stop if none is. */
#include "base/text.h"
#include "base/units.h"
#include "cli/asking.h"
#include "cli/commands.h"

static bool on_reply(struct mt_asking *asking, struct mt_frame reply) {
    (void)asking;
    if (reply.kind == MT_REPLY_WARNING) {
        mt_print_warning(reply);
    } else if (reply.kind == MT_REPLY_STOPPING) {
        puts("mtsched: the run is stopping; the command that started it continues it");
    } else if (reply.kind == MT_REPLY_CANCELLED) {
        uint32_t count = (uint32_t)mt_get_fixed(&reply.body, 4);
        printf("mtsched: cancelled %u task%s%s\n", count, mt_plural(count),
               count == 0 ? ": those named have already ended" : "");
    }
    return reply.kind == MT_REPLY_STOPPING || reply.kind == MT_REPLY_CANCELLED;
}

int mt_command_cancel(struct mt_settings *settings) {
    struct mt_asking asking = {.on_reply = on_reply};
    bool names_tasks = settings->operands.count > 1;
    int status = MT_EXIT_OK;
    bool had_jobs = !names_tasks && mt_cancel_batch(settings->operands.at[0], &status);
    mt_buf *body = mt_asking_begin(&asking, settings->operands.at[0],
                                   names_tasks ? MT_REQUEST_CANCEL : MT_REQUEST_STOP);
    if (names_tasks)
        mt_put_fixed(body, 0, 1);
    for (size_t i = 1; i < settings->operands.count; i++)
        mt_api_put_text(body, settings->operands.at[i]);
    enum mt_contact contact = mt_ask(&asking);
    if (contact == MT_CONTACT_MADE || (contact == MT_CONTACT_NOT_LIVE && had_jobs))
        return status;
    if (asking.refusal == MT_REFUSED_NAME)
        mt_error_prefix(&asking.error, "nothing was cancelled: ");
    return mt_usage_error(asking.error.text);
}
