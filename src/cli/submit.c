/* `mtsched submit` sends the tasks of a file, or one program, to a live run. The request carries a
 * token, by which the run knows it if it has to be sent again. */
#include "base/text.h"
#include "base/units.h"
#include "cli/asking.h"
#include "cli/commands.h"
#include "cli/program_task.h"
#include "formats/formats.h"
#include "formats/input.h"
#include "model/encoding.h"
#include "os/files.h"
#include "rundir/environments.h"

#include <string.h>

enum { MOST_NAMED = 5 };

struct sending {
    bool is_program, must_fit;
    char *misfit_id; /* of a task that had to fit */
    mt_buf environment;
    uint32_t misfits;
};

/* The run watches a file that one of its tasks submits, so it must be able to find it. */
static void name_for_run(struct mt_workload *workload, const char *run_dir, const char *folder) {
    char *whole = mt_path_from(folder, workload->source);
    mt_buf shorter = {0};
    free(workload->source);
    workload->source = mt_strdup(mt_path_in_project(run_dir, whole, &shorter));
    MT_RELEASE(shorter);
    free(whole);
}

static bool encode_file(struct mt_settings *settings, mt_buf *tasks) {
    const char *file = settings->operands.at[1];
    struct mt_read_options *reading = &settings->run.reading;
    struct mt_error *error = &settings->error;
    reading->needs_commands = true;
    char *folder = mt_current_folder();
    reading->list_folder = folder;
    struct mt_workload *workload = mt_workload_read(file, reading, error);
    if (workload && !mt_is_stdin(file) && mt_own_task_in(settings->operands.at[0]))
        name_for_run(workload, settings->operands.at[0], folder);
    free(folder);
    if (!workload)
        return false;
    MT_EACH (warning, workload->warnings)
        mt_say("warning: %s", *warning);
    mt_workload_encode(tasks, workload);
    mt_workload_destroy(workload);
    return true;
}

static const char *next_id(struct mt_reader *definitions) {
    mt_get_fixed(definitions, 8);
    return mt_api_get_text(definitions);
}

static void print_added(struct mt_added added, struct mt_reader definitions) {
    mt_buf text = {0};
    mt_buf_printf(&text, "added %u task%s", added.tasks, mt_plural(added.tasks));
    /* The ids are those of the whole file. */
    for (uint32_t i = 0; added.unchanged == 0 && i < added.added; i++) {
        const char *id = next_id(&definitions);
        if (i < MOST_NAMED)
            mt_buf_printf(&text, "%s%s", i == 0 ? ": " : ", ", id);
        else if (i + 1 == added.added)
            mt_buf_printf(&text, " ... %s", id);
    }
    if (added.replaced > 0)
        mt_buf_printf(&text, "; replaced %u of an earlier attempt", added.replaced);
    if (added.unchanged > 0)
        mt_buf_printf(&text, "; the run has %u already", added.unchanged);
    mt_print_line(stdout, "mtsched: %s",
                  added.added == 0 && added.unchanged > 0
                      ? "the run has these tasks already, from an earlier attempt to submit them"
                      : mt_buf_text(&text));
    MT_RELEASE(text);
}

static bool on_reply(struct mt_asking *asking, struct mt_frame reply) {
    struct sending *sending = asking->context;
    struct mt_reader warning = reply.body;
    if (reply.kind == MT_REPLY_WARNING &&
        (mt_get_fixed(&warning, 1) != MT_WARNING_MISFIT || sending->misfits++ < MOST_NAMED))
        mt_print_warning(reply);
    if (reply.kind != MT_REPLY_ADDED)
        return false;
    if (sending->misfits > MOST_NAMED)
        mt_say("warning: at least %u more tasks cannot run here", sending->misfits - MOST_NAMED);
    struct mt_added added = mt_api_get_added(&reply.body);
    if (sending->must_fit && sending->misfits > 0)
        sending->misfit_id = mt_strdup(next_id(&reply.body));
    else if (sending->is_program)
        mt_print_line(stdout, "%s", next_id(&reply.body));
    else
        print_added(added, reply.body);
    return true;
}

static bool prepare(struct mt_asking *asking) {
    struct sending *sending = asking->context;
    return !sending->is_program ||
           mt_environment_store(asking->connection.run_dir, mt_words_of(&sending->environment),
                                true, &asking->error);
}

static bool is_cancelled(struct mt_asking *asking, struct mt_frame reply) {
    (void)asking;
    return reply.kind == MT_REPLY_CANCELLED;
}

static int take_back(const char *run_dir, const char *id) {
    struct mt_asking asking = {.on_reply = is_cancelled};
    mt_buf *body = mt_asking_begin(&asking, run_dir, MT_REQUEST_CANCEL);
    mt_put_fixed(body, 0, 1);
    mt_api_put_text(body, id);
    return mt_usage_error(mt_ask(&asking) == MT_CONTACT_MADE ? "--must-fit: the task was cancelled"
                                                             : asking.error.text);
}

int mt_command_submit(struct mt_settings *settings) {
    if (settings->must_fit && !settings->program)
        return mt_usage_error("--must-fit goes with -- PROGRAM, and not with a FILE");
    struct sending sending = {.is_program = settings->program != NULL,
                              .must_fit = settings->must_fit};
    struct mt_asking asking = {.on_reply = on_reply, .prepare = prepare, .context = &sending};
    mt_buf *body = mt_asking_begin(&asking, settings->operands.at[0], MT_REQUEST_SUBMIT);
    mt_put_fixed(body, MT_ENCODED, 1);
    mt_put_fixed(body, mt_unique_token(), 8);
    bool is_read = sending.is_program
                       ? mt_program_task_encode(settings, 0, body, &sending.environment)
                       : encode_file(settings, body);
    int status = !is_read                             ? mt_usage_error(settings->error.text)
                 : mt_ask(&asking) == MT_CONTACT_MADE ? MT_EXIT_OK
                                                      : mt_usage_error(asking.error.text);
    if (sending.misfit_id)
        status = take_back(settings->operands.at[0], sending.misfit_id);
    free(sending.misfit_id);
    MT_RELEASE(asking.request);
    MT_RELEASE(sending.environment);
    return status;
}
