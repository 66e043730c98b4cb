/* `mtsched cancel` asks a live run to cancel the tasks that are named, or to stop if none is. */
#include "cli/commands.h"

int mt_command_cancel(struct mt_settings *settings) {
    mt_buf ids = {0};
    for (size_t i = 1; i < settings->operands.count; i++)
        mt_put_text(&ids, settings->operands.at[i]);
    int status = mt_ask_run(settings->operands.at[0],
                            ids.count > 0 ? MT_REQUEST_CANCEL_TASKS : MT_REQUEST_CANCEL_RUN, &ids);
    MT_RELEASE(ids);
    return status;
}
