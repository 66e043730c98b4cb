#include "rank0/reviser.h"

#include "base/units.h"
#include "formats/recipe.h"
#include "model/extras.h"
#include "os/files.h"
#include "os/worker.h"
#include "resume/revisions.h"

struct mt_reviser {
    const struct mt_run_context *run;
    struct mt_deliveries *deliveries;
    struct mt_console *console;
    struct mt_worker *worker;
    bool is_behind, is_closed;

    /* The thread's, while it works. The texts are the workload's, and never move. */
    uint32_t def, line;
    struct mt_extras extras;
    const char *source;
    struct mt_workload *read;
    struct mt_error failure;
    struct mt_recheck *recheck;
};

struct mt_reviser *mt_reviser_create(const struct mt_run_context *run,
                                     struct mt_deliveries *deliveries, struct mt_console *console) {
    struct mt_reviser *reviser = mt_alloc(1, sizeof *reviser);
    reviser->run = run;
    reviser->deliveries = deliveries;
    reviser->console = console;
    reviser->worker = mt_worker_create(run->loop);
    return reviser;
}

void mt_reviser_destroy(struct mt_reviser *reviser) {
    mt_worker_destroy(reviser->worker);
    free(reviser);
}

static void on_withdrawn(void *context, uint32_t def) {
    mt_deliveries_withdraw(((struct mt_reviser *)context)->deliveries, def);
}

static void on_moved(void *context, uint32_t task) {
    mt_deliveries_adopt(((struct mt_reviser *)context)->deliveries, task);
}

static void on_void(void *context, uint32_t task) {
    mt_deliveries_take_back(((struct mt_reviser *)context)->deliveries, task);
}

static bool is_in_files(void *context) {
    const struct mt_deliveries *deliveries = ((struct mt_reviser *)context)->deliveries;
    return mt_deliveries_are_cutting(deliveries) || mt_deliveries_cut_failure(deliveries);
}

static void on_failed(void *context, uint32_t id, const char *reason) {
    const struct mt_reviser *reviser = context;
    const struct mt_def *def = &reviser->run->workload->defs.at[id];
    if (def->task_count == 0)
        mt_console_say(reviser->console, "%s failed: %s", def->id, reason);
    else
        mt_console_keep_failure(reviser->console, &(struct mt_attempt_record){
                                                      .task = def->first_task, .reason = reason});
}

void mt_reviser_begin(struct mt_reviser *reviser) {
    mt_revisions_attach(reviser->run->session->revisions, mt_journal_of(reviser->run),
                        (struct mt_revision_listener){reviser, on_withdrawn, on_moved, on_void,
                                                      is_in_files, on_failed});
}

static void read_list(void *context) {
    struct mt_reviser *reviser = context;
    for (struct mt_words lists = reviser->extras.lists; lists.size > 0;)
        mt_refresh_path(mt_words_next(&lists));
    reviser->read =
        mt_recipe_read(reviser->extras.recipe, reviser->source, reviser->line, &reviser->failure);
}

static void take_list(struct mt_reviser *reviser) {
    const struct mt_run_context *run = reviser->run;
    uint32_t id = mt_revisions_take_list(run->session->revisions, reviser->def, reviser->read,
                                         reviser->failure.text, mt_run_time_us(run));
    if (id == MT_NONE || id == reviser->def)
        return;
    const struct mt_def *def = &run->workload->defs.at[id];
    mt_console_say(reviser->console, "%s has %u task%s, from %s", def->id, def->task_count,
                   mt_plural(def->task_count), reviser->extras.lists.at);
    MT_EACH (warning, reviser->read->warnings)
        mt_console_say(reviser->console, "warning: %s", *warning);
}

static void on_read(void *context) {
    struct mt_reviser *reviser = context;
    if (!reviser->is_closed) {
        take_list(reviser);
        reviser->is_behind = false;
    }
    mt_workload_destroy(reviser->read);
    reviser->read = NULL;
}

static void look_at_inputs(void *context) {
    mt_recheck_run(((struct mt_reviser *)context)->recheck);
}

static void on_looked(void *context) {
    struct mt_reviser *reviser = context;
    const struct mt_run_context *run = reviser->run;
    uint32_t count = reviser->is_closed
                         ? 0
                         : mt_revisions_take_recheck(run->session->revisions, reviser->recheck,
                                                     mt_run_time_us(run));
    if (count > 0)
        mt_console_say(reviser->console,
                       "%u submitted task%s out of date, since an input has changed", count,
                       mt_plural(count));
    reviser->is_behind = reviser->is_closed;
    mt_recheck_destroy(reviser->recheck);
}

static bool start_recheck(struct mt_reviser *reviser) {
    if (!(reviser->recheck = mt_revisions_next_recheck(reviser->run->session->revisions)))
        return false;
    mt_worker_submit(reviser->worker, look_at_inputs, on_looked, reviser);
    return true;
}

static bool start_reading(struct mt_reviser *reviser) {
    const struct mt_run_context *run = reviser->run;
    if ((reviser->def = mt_revisions_next_list(run->session->revisions)) == MT_NONE)
        return false;
    const struct mt_def *def = &run->workload->defs.at[reviser->def];
    reviser->line = def->line;
    reviser->extras = *def->extras;
    reviser->source = mt_def_source(run->workload, def);
    mt_worker_submit(reviser->worker, read_list, on_read, reviser);
    return true;
}

bool mt_reviser_step(struct mt_reviser *reviser) {
    bool has_changed = mt_revisions_step(reviser->run->session->revisions);
    reviser->is_behind = reviser->is_behind || start_recheck(reviser) || start_reading(reviser);
    return has_changed;
}

bool mt_reviser_is_behind(const struct mt_reviser *reviser) {
    return reviser->is_behind || mt_deliveries_are_cutting(reviser->deliveries);
}

bool mt_reviser_close(struct mt_reviser *reviser) {
    reviser->is_closed = true;
    return mt_worker_is_idle(reviser->worker);
}
