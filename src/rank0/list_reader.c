#include "rank0/list_reader.h"

#include "base/units.h"
#include "formats/recipe.h"
#include "model/extras.h"
#include "os/files.h"
#include "os/worker.h"
#include "resume/revisions.h"

struct mt_list_reader {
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
};

struct mt_list_reader *mt_list_reader_create(const struct mt_run_context *run,
                                             struct mt_deliveries *deliveries,
                                             struct mt_console *console) {
    struct mt_list_reader *reader = mt_alloc(1, sizeof *reader);
    reader->run = run;
    reader->deliveries = deliveries;
    reader->console = console;
    reader->worker = mt_worker_create(run->loop);
    return reader;
}

void mt_list_reader_destroy(struct mt_list_reader *reader) {
    mt_worker_destroy(reader->worker);
    free(reader);
}

static void on_withdrawn(void *context, uint32_t def) {
    mt_deliveries_withdraw(((struct mt_list_reader *)context)->deliveries, def);
}

static void on_moved(void *context, uint32_t task) {
    mt_deliveries_adopt(((struct mt_list_reader *)context)->deliveries, task);
}

static void on_void(void *context, uint32_t task) {
    mt_deliveries_take_back(((struct mt_list_reader *)context)->deliveries, task);
}

static void on_failed(void *context, uint32_t id, const char *reason) {
    const struct mt_list_reader *reader = context;
    const struct mt_def *def = &reader->run->workload->defs.at[id];
    if (def->task_count == 0)
        mt_console_say(reader->console, "%s failed: %s", def->id, reason);
    else
        mt_console_keep_failure(reader->console, &(struct mt_attempt_record){
                                                     .task = def->first_task, .reason = reason});
}

void mt_list_reader_begin(struct mt_list_reader *reader) {
    mt_revisions_attach(
        reader->run->session->revisions, mt_journal_of(reader->run),
        (struct mt_revision_listener){reader, on_withdrawn, on_moved, on_void, on_failed});
}

static void read_list(void *context) {
    struct mt_list_reader *reader = context;
    for (struct mt_words lists = reader->extras.lists; lists.size > 0;)
        mt_refresh_path(mt_words_next(&lists));
    reader->read =
        mt_recipe_read(reader->extras.recipe, reader->source, reader->line, &reader->failure);
}

static void take_list(struct mt_list_reader *reader) {
    const struct mt_run_context *run = reader->run;
    uint32_t id = mt_revisions_take_list(run->session->revisions, reader->def, reader->read,
                                         reader->failure.text, mt_run_time_us(run));
    if (id == MT_NONE || id == reader->def)
        return;
    const struct mt_def *def = &run->workload->defs.at[id];
    mt_console_say(reader->console, "%s has %u task%s, from %s", def->id, def->task_count,
                   mt_plural(def->task_count), reader->extras.lists.at);
    MT_EACH (warning, reader->read->warnings)
        mt_console_say(reader->console, "warning: %s", *warning);
}

static void on_read(void *context) {
    struct mt_list_reader *reader = context;
    if (!reader->is_closed) {
        take_list(reader);
        reader->is_behind = false;
    }
    mt_workload_destroy(reader->read);
    reader->read = NULL;
}

bool mt_list_reader_step(struct mt_list_reader *reader) {
    const struct mt_run_context *run = reader->run;
    bool has_changed = mt_revisions_step(run->session->revisions);
    if (reader->is_behind ||
        (reader->def = mt_revisions_next_list(run->session->revisions)) == MT_NONE)
        return has_changed;
    const struct mt_def *def = &run->workload->defs.at[reader->def];
    reader->line = def->line;
    reader->extras = *def->extras;
    reader->source = mt_def_source(run->workload, def);
    reader->is_behind = true;
    mt_worker_submit(reader->worker, read_list, on_read, reader);
    return has_changed;
}

bool mt_list_reader_is_behind(const struct mt_list_reader *reader) {
    return reader->is_behind;
}

bool mt_list_reader_close(struct mt_list_reader *reader) {
    reader->is_closed = true;
    return mt_worker_is_idle(reader->worker);
}
