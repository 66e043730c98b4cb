#include "rank0/callers.h"

#include "base/text.h"
#include "formats/formats.h"
#include "model/extras.h"
#include "rank0/lenders.h"
#include "resume/calls.h"

#include <stdio.h>
#include <string.h>

enum { STATE_REFUSED = 255, LONGEST_PAYLOAD_BYTES = 1 << 20 };
/* Enough to make an array's own cost small. Its later calls go ahead of those in newer arrays, so
 * more would be unfair. */
enum { MOST_SPARE_IDS = 128 };

/* What the calls of an array have in common. */
struct pattern {
    struct mt_workload *task; /* NULL if it was refused */
    char *refusal;
    uint64_t kind;
    uint32_t def;   /* its latest array, or MT_NONE */
    uint32_t calls; /* so far */
};

struct caller {
    struct mt_client *client;
    uint64_t family;
    bool owns_family;
    MT_VEC(struct pattern) patterns;
    struct mt_map task_by_tag;   /* of its unfinished calls */
    struct mt_map recorded_tags; /* those whose end it hears of only once that is on disk */
};

struct mt_callers {
    const struct mt_run_context *run;
    const struct mt_roster *roster;
    MT_VEC(struct caller *) all;
    struct mt_map place_of_serial;
    struct mt_map named_tasks; /* unfinished, and to be kept if they succeed */
    uint32_t last_number, outsiders;
};

static struct caller *caller_of(const struct mt_callers *callers, uint32_t serial) {
    uint32_t place = mt_map_get(&callers->place_of_serial, serial);
    return place == MT_NONE ? NULL : callers->all.at[place];
}

static void refuse_call(const struct caller *caller, uint32_t tag, const char *why) {
    mt_buf *out = mt_client_reply(caller->client, MT_REPLY_CALL_ENDED, tag);
    mt_put_fixed(out, STATE_REFUSED, 1);
    mt_api_put_text(out, NULL);
    mt_api_put_text(out, why);
}

static void tell_end(const struct mt_callers *callers, const struct caller *caller, uint32_t tag,
                     const struct mt_call_end *end, bool is_recorded) {
    mt_buf *out =
        mt_client_answer(caller->client, MT_REPLY_CALL_ENDED, tag, is_recorded ? 0 : MT_NO_SYNC);
    mt_put_fixed(out, end->state, 1);
    mt_def_add_task_id(out, mt_sched_def_of(callers->run->sched, end->task), end->task);
    MT_PUSH(*out, 0);
    mt_api_put_text(out, end->reason);
    mt_buf_add(out, end->reply.at, end->reply.left);
}

static void on_call_ended(void *context, struct mt_awaiter awaiter, const struct mt_call_end *end) {
    struct mt_callers *callers = context;
    const struct mt_run_context *run = callers->run;
    if (end->state == MT_SUCCEEDED && mt_map_get(&callers->named_tasks, end->task) != MT_NONE)
        mt_calls_keep(run->session->revisions, mt_workload_def_of(run->workload, end->task));
    mt_map_remove(&callers->named_tasks, end->task);
    struct caller *caller = caller_of(callers, awaiter.caller);
    tell_end(callers, caller, awaiter.tag, end,
             mt_map_get(&caller->recorded_tags, awaiter.tag) != MT_NONE);
    mt_map_remove(&caller->task_by_tag, awaiter.tag);
    mt_map_remove(&caller->recorded_tags, awaiter.tag);
}

static bool check_task(const struct mt_run_context *run, const struct mt_workload *parsed,
                       struct mt_error *error) {
    const struct mt_def *def = parsed->defs.count == 1 ? parsed->defs.at : NULL;
    if (!def || def->array || def->extras || mt_def_shape(parsed, def)->is_call)
        return mt_fail(error, "a call is one task with a command");
    return run->options->replay_scale == 0 ||
           mt_fail(error, "the run is a --replay, which would only sleep for these tasks");
}

/* Returns a workload of one definition, which is marked as a call; or NULL. */
static struct mt_workload *parse_task(const struct mt_run_context *run, const char *json,
                                      struct mt_error *error) {
    /* The mention of a list is enough to refuse it: reading one would block the loop. */
    if (strstr(json, "\"items_from\":") || strstr(json, "\"product\":")) {
        mt_error_set(error, "a call is one task with a command");
        return NULL;
    }
    char *text = mt_strdup(json);
    struct mt_workload *parsed = mt_workload_parse(
        "options", text,
        &(struct mt_read_options){.format = MT_FORMAT_JSON, .needs_commands = true}, error);
    free(text);
    if (!parsed || !check_task(run, parsed, error)) {
        mt_workload_destroy(parsed);
        return NULL;
    }
    struct mt_def *def = parsed->defs.at;
    mt_buf command = {0};
    mt_buf_add(&command, def->command, def->command_size);
    mt_put_field(&command, MT_FIELD_CALLER, NULL, 0);
    def->command = mt_arena_copy(&parsed->arena, command.at, command.count);
    def->command_size = (uint32_t)command.count;
    MT_RELEASE(command);
    return parsed;
}

/* A script would wait for ever for a call that fits nowhere. */
static bool check_fit(const struct mt_run_context *run, const struct mt_workload *parsed,
                      struct mt_error *error) {
    struct mt_shape shape = *mt_def_shape(parsed, parsed->defs.at);
    for (uint32_t i = 0; i < shape.need_count; i++)
        shape.needs[i].resource = mt_names_intern(
            &run->workload->resources, parsed->resources.names.at[shape.needs[i].resource]);
    if (run->pool->tally.agents == 0 || mt_pool_fits(run->pool, &shape, MT_WHEN_EMPTY))
        return true;
    mt_buf why = {0};
    mt_pool_explain_misfit(run->pool, &shape, &run->workload->resources, MT_WHEN_EMPTY, &why);
    mt_error_set(error, "the task cannot run here: %s", mt_buf_text(&why));
    MT_RELEASE(why);
    return false;
}

static uint32_t define(struct mt_callers *callers, struct mt_workload *task, uint32_t count,
                       uint32_t replaced, struct mt_error *error) {
    const struct mt_run_context *run = callers->run;
    bool is_named = count == 0 && !task->defs.at[0].is_anonymous;
    if (!check_fit(run, task, error))
        return MT_NONE;
    char id[32];
    do
        snprintf(id, sizeof id, "py%u-%u", run->session->number, callers->last_number += !is_named);
    while (!is_named && mt_workload_def_named(run->workload, id) != MT_NONE);
    return mt_calls_define(run->session->revisions, task, is_named ? task->defs.at[0].id : id,
                           count, replaced, mt_run_time_us(run), error);
}

/* Calls that a task makes go first, or every task that will wait would start before any of them. */
static void favour(const struct mt_run_context *run, const struct caller *caller, uint32_t id) {
    uint32_t waiter = id == MT_NONE ? MT_NONE : mt_task_of_client(run, caller->client);
    if (waiter == MT_NONE)
        return;
    const struct mt_def *def = &run->workload->defs.at[id];
    mt_sched_favour(run->sched, (struct mt_span){id, def->first_task, def->task_count}, waiter);
}

static void await_task(const struct mt_callers *callers, struct caller *caller, uint32_t tag,
                       uint32_t task, uint64_t kind, struct mt_reader payload) {
    mt_map_put(&caller->task_by_tag, tag, task);
    mt_call_table_add(callers->run->calls, task, (struct mt_awaiter){caller->client->serial, tag},
                      (struct mt_order_call){payload, caller->family, kind});
}

static bool is_unused(const struct caller *caller, uint32_t tag) {
    return mt_map_get(&caller->task_by_tag, tag) == MT_NONE;
}

static bool take_pattern(const struct mt_callers *callers, struct caller *caller,
                         struct mt_frame request) {
    struct pattern pattern = {.kind = mt_get_fixed(&request.body, 8), .def = MT_NONE};
    const char *json = mt_api_get_text(&request.body);
    if (request.body.bad || request.request != caller->patterns.count)
        return false;
    struct mt_error error;
    pattern.task = parse_task(callers->run, json, &error);
    pattern.refusal = pattern.task ? NULL : mt_strdup(error.text);
    MT_PUSH(caller->patterns, pattern);
    return true;
}

static bool next_entry(struct mt_reader *in, uint32_t *tag, struct mt_reader *payload) {
    if (in->left == 0)
        return false;
    *tag = (uint32_t)mt_get_fixed(in, 4);
    size_t size = mt_get_fixed(in, 4);
    in->bad |= size == 0 || size > MT_MIN(in->left, LONGEST_PAYLOAD_BYTES);
    if (in->bad)
        return false;
    *payload = mt_reader_of(in->at, size);
    in->at += size;
    in->left -= size;
    return true;
}

static bool can_be_warm(const struct mt_workload *task) {
    const struct mt_def *def = task->defs.at;
    return mt_def_shape(task, def)->layout == MT_LAYOUT_SINGLE &&
           !mt_command_names_files(mt_reader_of(def->command, def->command_size));
}

/* Counts the calls of a request, or returns 0 if it makes no sense. */
static uint32_t count_entries(const struct caller *caller, struct mt_reader in) {
    struct mt_map tags = {0};
    struct mt_reader payload;
    uint32_t count = 0;
    for (uint32_t tag; next_entry(&in, &tag, &payload); count++)
        in.bad |= !is_unused(caller, tag) || mt_map_tally(&tags, tag) > 0;
    mt_map_release(&tags);
    return in.bad ? 0 : count;
}

static bool take_calls(struct mt_callers *callers, struct caller *caller, struct mt_frame request) {
    const struct mt_run_context *run = callers->run;
    uint32_t count = count_entries(caller, request.body);
    struct pattern *pattern =
        request.request < caller->patterns.count ? &caller->patterns.at[request.request] : NULL;
    if (count == 0 || !pattern || (pattern->task && !can_be_warm(pattern->task)))
        return false;
    struct mt_error error;
    if (pattern->task && !mt_calls_append(run->session->revisions, pattern->def, count)) {
        pattern->def = define(callers, pattern->task, count, MT_NONE, &error);
        if (pattern->def != MT_NONE)
            mt_calls_reserve(run->session->revisions, MT_MIN(pattern->calls, MOST_SPARE_IDS));
    }
    pattern->calls += count;
    const struct mt_def *def =
        pattern->def == MT_NONE ? NULL : &run->workload->defs.at[pattern->def];
    uint32_t first = def ? def->first_task + def->task_count - count : 0;
    favour(run, caller, pattern->def);
    struct mt_reader payload;
    for (uint32_t tag; next_entry(&request.body, &tag, &payload);) {
        if (pattern->def == MT_NONE)
            refuse_call(caller, tag, pattern->task ? error.text : pattern->refusal);
        else
            await_task(callers, caller, tag, first++, pattern->kind, payload);
    }
    return true;
}

/* Whether the run's task of that name can answer for the one that is asked for now. */
static bool still_counts(const struct mt_callers *callers, const struct mt_workload *task,
                         uint32_t id, unsigned flags) {
    const struct mt_run_context *run = callers->run;
    const struct mt_def *def = &run->workload->defs.at[id];
    if ((flags & MT_CALL_RUNS_ANEW) || mt_def_flaw(def) ||
        mt_sched_is_cancelled(run->sched, def->first_task) ||
        mt_def_content(run->workload, def) != mt_def_content(task, task->defs.at))
        return false;
    enum mt_state state = mt_sched_task(run->sched, def->first_task).state;
    if (!mt_state_is_final(state))
        return (flags & MT_CALL_JOINS) ||
               mt_map_get(&callers->named_tasks, def->first_task) != MT_NONE;
    return state == MT_SUCCEEDED &&
           mt_revisions_drift_at_start(run->session->revisions, def->first_task).kind ==
               MT_DRIFT_NONE;
}

/* Returns the definition that answers for the task, or MT_NONE. */
static uint32_t find_or_define(struct mt_callers *callers, struct mt_workload *task, unsigned flags,
                               struct mt_error *error) {
    const struct mt_workload *workload = callers->run->workload;
    const struct mt_def *wanted = task->defs.at;
    uint32_t old = wanted->is_anonymous ? MT_NONE : mt_workload_def_named(workload, wanted->id);
    const struct mt_def *def = old == MT_NONE ? NULL : &workload->defs.at[old];
    if (def &&
        (def->array || !mt_command_has_caller(mt_reader_of(def->command, def->command_size)))) {
        mt_error_set(error, "the run has another task with the id \"%.200s\"", def->id);
        return MT_NONE;
    }
    if (def && still_counts(callers, task, old, flags))
        return old;
    if (def && mt_map_get(&callers->named_tasks, def->first_task) != MT_NONE) {
        mt_error_set(error, "another call with the id \"%.200s\" has not ended yet", def->id);
        return MT_NONE;
    }
    return define(callers, task, 0, old, error);
}

static bool take_task(struct mt_callers *callers, struct caller *caller, struct mt_frame request) {
    const struct mt_run_context *run = callers->run;
    unsigned flags = (unsigned)mt_get_fixed(&request.body, 1);
    uint64_t kind = mt_get_fixed(&request.body, 8);
    const char *json = mt_api_get_text(&request.body);
    uint32_t tag = request.request;
    if (request.body.bad || request.body.left > LONGEST_PAYLOAD_BYTES || !is_unused(caller, tag))
        return false;
    struct mt_error error;
    struct mt_workload *parsed = parse_task(run, json, &error);
    bool is_valid = !parsed || request.body.left == 0 || can_be_warm(parsed),
         is_named = parsed && !parsed->defs.at[0].is_anonymous;
    uint32_t def = parsed && is_valid ? find_or_define(callers, parsed, flags, &error) : MT_NONE;
    mt_workload_destroy(parsed);
    if (def == MT_NONE) {
        if (is_valid)
            refuse_call(caller, tag, error.text);
        return is_valid;
    }
    uint32_t task = run->workload->defs.at[def].first_task;
    if (mt_sched_task(run->sched, task).state == MT_SUCCEEDED) {
        tell_end(callers, caller, tag, &(struct mt_call_end){.task = task, .state = MT_SUCCEEDED},
                 flags & MT_CALL_IS_RECORDED);
        return true;
    }
    favour(run, caller, def);
    if (is_named)
        mt_map_put(&callers->named_tasks, task, 0);
    if (flags & MT_CALL_IS_RECORDED)
        mt_map_put(&caller->recorded_tags, tag, 0);
    await_task(callers, caller, tag, task, kind, request.body);
    return true;
}

typedef MT_VEC(struct mt_span) spans;

/* Adds the task to `unwanted` unless another call waits for it too. */
static void forget(struct mt_callers *callers, const struct caller *caller, uint32_t tag,
                   uint32_t task, spans *unwanted) {
    const struct mt_run_context *run = callers->run;
    if (!mt_call_table_forget(run->calls, task, (struct mt_awaiter){caller->client->serial, tag}))
        return;
    mt_map_remove(&callers->named_tasks, task);
    MT_PUSH(*unwanted, (struct mt_span){mt_workload_def_of(run->workload, task), task, 1});
}

static int compare_spans(const void *a, const void *b) {
    return MT_COMPARE(((const struct mt_span *)a)->first_task,
                      ((const struct mt_span *)b)->first_task);
}

static void cancel(const struct mt_callers *callers, spans *unwanted) {
    mt_sort(unwanted->at, unwanted->count, sizeof *unwanted->at, compare_spans);
    if (unwanted->count > 0)
        mt_sched_cancel(callers->run->sched, unwanted->at, unwanted->count);
    MT_RELEASE(*unwanted);
}

static void drop(struct mt_callers *callers, struct caller *caller, uint32_t tag) {
    spans unwanted = {0};
    if (!is_unused(caller, tag))
        forget(callers, caller, tag, mt_map_get(&caller->task_by_tag, tag), &unwanted);
    mt_map_remove(&caller->task_by_tag, tag);
    mt_map_remove(&caller->recorded_tags, tag);
    cancel(callers, &unwanted);
}

static bool may_have_started(const struct mt_sched *sched, uint32_t task) {
    return mt_sched_task(sched, task).state != MT_WAITING || mt_sched_is_queued(sched, task) ||
           mt_sched_is_in_doubt(sched, task);
}

static bool recall(struct mt_callers *callers, struct caller *caller, struct mt_frame request) {
    const struct mt_run_context *run = callers->run;
    if (request.body.left % 4 != 0)
        return false;
    spans unwanted = {0};
    while (request.body.left > 0) {
        uint32_t tag = (uint32_t)mt_get_fixed(&request.body, 4),
                 task = mt_map_get(&caller->task_by_tag, tag);
        if (task == MT_NONE || may_have_started(run->sched, task))
            continue;
        tell_end(callers, caller, tag, &(struct mt_call_end){.task = task, .state = MT_CANCELLED},
                 false);
        forget(callers, caller, tag, task, &unwanted);
        mt_map_remove(&caller->task_by_tag, tag);
        mt_map_remove(&caller->recorded_tags, tag);
    }
    cancel(callers, &unwanted);
    mt_buf *out = mt_client_reply(caller->client, MT_REPLY_RUNNING, request.request);
    MT_EACH (booking, *mt_sched_live_bookings(run->sched))
        mt_call_table_put_tags(run->calls, mt_sched_booking(run->sched, *booking)->task,
                               caller->client->serial, out);
    return true;
}

static bool greet(struct mt_callers *callers, struct mt_client *client, struct mt_frame request) {
    uint64_t family = mt_get_fixed(&request.body, 8), owns_family = mt_get_fixed(&request.body, 1);
    if (request.body.bad || family == 0)
        return false;
    struct caller *caller = mt_alloc(1, sizeof *caller);
    *caller = (struct caller){.client = client, .family = family, .owns_family = owns_family};
    mt_map_put(&callers->place_of_serial, client->serial, (uint32_t)callers->all.count);
    MT_PUSH(callers->all, caller);
    callers->outsiders += !client->task_id;
    mt_put_fixed(mt_client_reply(client, MT_REPLY_SLOTS, request.request),
                 (uint64_t)callers->run->pool->tally.slots, 4);
    return true;
}

static void free_caller(struct caller *caller) {
    MT_EACH (pattern, caller->patterns) {
        mt_workload_destroy(pattern->task);
        free(pattern->refusal);
    }
    MT_RELEASE(caller->patterns);
    mt_map_release(&caller->task_by_tag);
    mt_map_release(&caller->recorded_tags);
    free(caller);
}

static void on_gone(void *context, struct mt_client *client) {
    struct mt_callers *callers = context;
    struct caller *caller = caller_of(callers, client->serial);
    if (!caller)
        return;
    spans unwanted = {0};
    const struct mt_map *tasks = &caller->task_by_tag;
    for (size_t i = 0; i < tasks->capacity; i++)
        if (tasks->values[i] != 0)
            forget(callers, caller, (uint32_t)tasks->keys[i], tasks->values[i] - 1, &unwanted);
    cancel(callers, &unwanted);
    MT_EACH (peer, callers->roster->by_agent)
        if (caller->owns_family && !(*peer)->is_lost)
            mt_put_uint(mt_to_peer(callers->roster, *peer, MT_MSG_END_WORKERS), caller->family);
    callers->outsiders -= !client->task_id;
    uint32_t place = mt_map_get(&callers->place_of_serial, client->serial);
    callers->all.at[place] = callers->all.at[--callers->all.count];
    mt_map_put(&callers->place_of_serial, callers->all.at[place]->client->serial, place);
    mt_map_remove(&callers->place_of_serial, client->serial);
    free_caller(caller);
}

static void leave(struct mt_callers *callers, struct mt_client *client, uint32_t request) {
    on_gone(callers, client);
    mt_client_reply(client, MT_REPLY_LEFT, request);
}

static bool on_request(void *context, struct mt_client *client, struct mt_frame request) {
    struct mt_callers *callers = context;
    if (request.kind < MT_REQUEST_CALLER || request.kind > MT_REQUEST_RECALL)
        return false;
    struct caller *caller = caller_of(callers, client->serial);
    bool is_valid = true;
    if (!caller || request.kind == MT_REQUEST_CALLER)
        is_valid = !caller && request.kind == MT_REQUEST_CALLER && greet(callers, client, request);
    else if (request.kind == MT_REQUEST_PATTERN)
        is_valid = take_pattern(callers, caller, request);
    else if (request.kind == MT_REQUEST_CALLS)
        is_valid = take_calls(callers, caller, request);
    else if (request.kind == MT_REQUEST_TASK)
        is_valid = take_task(callers, caller, request);
    else if (request.kind == MT_REQUEST_RECALL)
        is_valid = recall(callers, caller, request);
    else if (request.kind == MT_REQUEST_DROP)
        drop(callers, caller, request.request);
    else
        leave(callers, client, request.request);
    if (!is_valid)
        mt_client_refuse(client, request.request, MT_REFUSED_MALFORMED, NULL);
    return true;
}

struct mt_callers *mt_callers_create(const struct mt_run_context *run,
                                     const struct mt_roster *roster, struct mt_clients *clients) {
    struct mt_callers *callers = mt_alloc(1, sizeof *callers);
    *callers = (struct mt_callers){.run = run, .roster = roster};
    run->calls->on_ended = on_call_ended;
    run->calls->context = callers;
    mt_clients_add_service(
        clients,
        (struct mt_service){.context = callers, .on_request = on_request, .on_gone = on_gone});
    return callers;
}

void mt_callers_destroy(struct mt_callers *callers) {
    MT_EACH (caller, callers->all)
        free_caller(*caller);
    MT_RELEASE(callers->all);
    mt_map_release(&callers->place_of_serial);
    mt_map_release(&callers->named_tasks);
    free(callers);
}

bool mt_callers_keep_run(const struct mt_callers *callers) {
    return callers->outsiders > 0 && !mt_sched_is_stopping(callers->run->sched);
}
