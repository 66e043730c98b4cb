#include "rank0/waits.h"

#include "rank0/wait_state.h"
#include "resume/revisions.h"

static uint64_t chain_of_def(uint32_t def) {
    return UINT64_C(1) << 32 | def;
}

static uint64_t chain_of(struct mt_span span) {
    return span.count == 1 ? span.first_task : chain_of_def(span.def);
}

static void link_span(struct mt_waits *waits, struct mt_wait *wait, struct mt_span span) {
    if (waits->free_entries.count == 0) {
        MT_PUSH(waits->free_entries, (uint32_t)waits->entries.count);
        MT_PUSH(waits->entries, (struct entry){0});
    }
    uint32_t id = waits->free_entries.at[--waits->free_entries.count];
    waits->entries.at[id] = (struct entry){wait, span.first_task, span.count,
                                           mt_map_get(&waits->chains, chain_of(span))};
    mt_map_put(&waits->chains, chain_of(span), id);
    MT_PUSH(wait->spans, span);
}

static void unlink_spans(struct mt_waits *waits, struct mt_wait *wait) {
    MT_EACH (span, wait->spans) {
        uint32_t first = mt_map_get(&waits->chains, chain_of(*span)), *link = &first;
        while (waits->entries.at[*link].wait != wait)
            link = &waits->entries.at[*link].next;
        MT_PUSH(waits->free_entries, *link);
        *link = waits->entries.at[*link].next;
        if (first == MT_NONE)
            mt_map_remove(&waits->chains, chain_of(*span));
        else
            mt_map_put(&waits->chains, chain_of(*span), first);
    }
    wait->spans.count = 0;
}

typedef void visit_fn(struct mt_waits *waits, struct mt_wait *wait, uint32_t task, void *context);

static void visit_waits_for(struct mt_waits *waits, uint32_t task, visit_fn *visit, void *context) {
    const struct mt_run_context *run = waits->run;
    uint32_t def = (uint32_t)(mt_sched_def_of(run->sched, task) - run->workload->defs.at);
    uint64_t chains[] = {task, chain_of_def(def)};
    for (size_t i = 0; i < MT_COUNT_OF(chains); i++)
        for (uint32_t id = mt_map_get(&waits->chains, chains[i]); id != MT_NONE;
             id = waits->entries.at[id].next)
            if (task - waits->entries.at[id].first_task < waits->entries.at[id].count)
                visit(waits, waits->entries.at[id].wait, task, context);
}

static void note_change(struct mt_waits *waits, struct mt_wait *wait) {
    if (!wait->is_listed)
        MT_PUSH(waits->changed, wait);
    wait->is_listed = true;
}

static void take_off(wait_list *list, const struct mt_wait *wait) {
    size_t place = list->count - 1;
    while (list->at[place] != wait)
        place--;
    list->at[place] = list->at[--list->count];
}

static void send_result(struct mt_waits *waits, const struct mt_wait *wait, uint32_t task) {
    const struct mt_sched *sched = waits->run->sched;
    uint32_t place = mt_map_get(&waits->ending_of_task, task);
    struct ending ending =
        place == MT_NONE ? (struct ending){.exit_code = -1} : waits->endings.at[place];
    waits->id.count = 0;
    mt_def_add_task_id(&waits->id, mt_sched_def_of(sched, task), task);
    mt_api_put_result(mt_client_reply(wait->client, MT_REPLY_RESULT, wait->request),
                      &(struct mt_task_result){task, mt_sched_task(sched, task).state, ending.cause,
                                               ending.signal, ending.exit_code,
                                               mt_buf_text(&waits->id), ending.reason});
}

static void owe_result(struct mt_wait *wait, uint32_t task) {
    if (!(wait->flags & MT_WANTS_RESULTS))
        return;
    if (wait->owed.count > 0 && MT_LAST(wait->owed).first_task == task + 1)
        MT_LAST(wait->owed) = (struct mt_span){0, task, MT_LAST(wait->owed).count + 1};
    else
        MT_PUSH(wait->owed, (struct mt_span){0, task, 1});
}

static void send_owed_results(struct mt_waits *waits, struct mt_wait *wait) {
    while (wait->owed.count > 0 && !mt_client_is_congested(wait->client)) {
        send_result(waits, wait, MT_LAST(wait->owed).first_task++);
        wait->owed.count -= --MT_LAST(wait->owed).count == 0;
    }
}

static void make_room_for_output(const struct mt_waits *waits, struct passed_output passed) {
    mt_put_output_note(mt_message_begin(waits->run->transport, passed.agent, MT_MSG_OUTPUT_TAKEN),
                       passed.note);
}

static void release_output(const struct mt_waits *waits, struct mt_wait *wait) {
    MT_EACH (passed, wait->passed)
        make_room_for_output(waits, *passed);
    wait->passed.count = 0;
}

static void follow_span(struct mt_waits *waits, struct mt_wait *wait, struct mt_span span) {
    struct mt_sched *sched = waits->run->sched;
    if (span.count > 0)
        link_span(waits, wait, span);
    for (uint32_t task = span.first_task + span.count; task-- > span.first_task;) {
        enum mt_state state = mt_sched_task(sched, task).state;
        if (mt_state_is_final(state)) {
            wait->counts[state]++;
            owe_result(wait, task);
        } else {
            wait->unfinished++;
            mt_sched_watch(sched, task, (wait->flags & MT_WANTS_OUTPUT) != 0);
        }
    }
    if (wait->own_task != MT_NONE)
        mt_sched_favour(sched, span, wait->own_task);
}

static void watch_all_if_wanted(const struct mt_waits *waits) {
    bool is_wanted = false;
    MT_EACH (wait, waits->for_all)
        is_wanted |= ((*wait)->flags & MT_WANTS_RESULTS) != 0;
    mt_sched_watch_all(waits->run->sched, is_wanted);
}

static void release_wait(struct mt_wait *wait) {
    MT_RELEASE(wait->names);
    MT_RELEASE(wait->spans);
    MT_RELEASE(wait->owed);
    MT_RELEASE(wait->passed);
    free(wait);
}

void mt_wait_forget(struct mt_waits *waits, struct mt_wait *wait) {
    unlink_spans(waits, wait);
    release_output(waits, wait);
    if (mt_wait_lends(wait))
        mt_lenders_end_wait(&waits->lenders, wait->own_task, wait->client->attempt);
    if (wait->is_listed)
        take_off(&waits->changed, wait);
    if (wait->is_for_all) {
        take_off(&waits->for_all, wait);
        watch_all_if_wanted(waits);
    }
    *(wait->previous ? &wait->previous->next : &wait->client->waits) = wait->next;
    if (wait->next)
        wait->next->previous = wait->previous;
    waits->all.at[wait->place] = waits->all.at[--waits->all.count];
    waits->all.at[wait->place]->place = wait->place;
    release_wait(wait);
}

/* Refuses the request, and forgets the wait, if its names make no sense. */
static bool follow_names(struct mt_waits *waits, struct mt_wait *wait) {
    struct mt_named named = {0};
    struct mt_error error;
    bool is_valid =
        mt_find_awaited(waits->run->workload, mt_words_of(&wait->names), &named, &error);
    if (!is_valid)
        mt_client_refuse(wait->client, wait->request, MT_REFUSED_NAME, error.text);
    for (size_t i = 0; is_valid && wait->own_task != MT_NONE && i < named.spans.count; i++) {
        is_valid = !mt_span_needs_task(waits->run, named.spans.at[i], wait->own_task);
        if (is_valid)
            continue;
        mt_client_refuse(wait->client, wait->request, MT_REFUSED_OWN_TASK, wait->client->task_id);
        if (wait->flags & MT_ATTACHED)
            mt_sched_cancel(waits->run->sched, named.spans.at, named.spans.count);
    }
    for (size_t i = named.spans.count; is_valid && i-- > 0;)
        follow_span(waits, wait, named.spans.at[i]);
    mt_named_release(&named);
    if (!is_valid)
        mt_wait_forget(waits, wait);
    return is_valid;
}

static void count_end(struct mt_waits *waits, struct mt_wait *wait, uint32_t task, void *unused) {
    (void)unused;
    const struct mt_sched *sched = waits->run->sched;
    note_change(waits, wait);
    wait->is_outdated |= mt_sched_def_of(sched, task)->is_withdrawn;
    if (mt_sched_def_of(sched, task)->is_withdrawn)
        return;
    wait->unfinished--;
    wait->counts[mt_sched_task(sched, task).state]++;
    if (wait->flags & MT_WANTS_RESULTS)
        send_result(waits, wait, task);
}

static void report_ends(struct mt_waits *waits) {
    struct mt_sched *sched = waits->run->sched;
    for (uint32_t task; (task = mt_sched_next_watched_end(sched)) != MT_NONE;) {
        visit_waits_for(waits, task, count_end, NULL);
        MT_EACH (wait, waits->for_all)
            if (((*wait)->flags & MT_WANTS_RESULTS) && !mt_sched_def_of(sched, task)->is_withdrawn)
                send_result(waits, *wait, task);
    }
    if (waits->endings.count == 0)
        return;
    MT_EACH (ending, waits->endings)
        free(ending->reason);
    waits->endings.count = 0;
    mt_map_release(&waits->ending_of_task);
}

static void on_attempt_ended(void *context, const struct mt_attempt_record *record) {
    struct mt_waits *waits = context;
    if (!mt_state_is_final(record->state) || !mt_sched_is_watched(waits->run->sched, record->task))
        return;
    mt_map_put(&waits->ending_of_task, record->task, (uint32_t)waits->endings.count);
    MT_PUSH(waits->endings, (struct ending){record->cause, record->signal, record->exit_code,
                                            record->reason ? mt_strdup(record->reason) : NULL});
}

/* Ends that are pending are reported first, or the new wait would count them twice. */
static struct mt_wait *begin_wait(struct mt_waits *waits, struct mt_client *client,
                                  uint32_t request, unsigned flags, bool is_for_all) {
    uint32_t own_task = mt_task_of_client(waits->run, client);
    if (own_task != MT_NONE && !(flags & MT_ATTACHED))
        mt_attempt_log_note_wait(waits->log, own_task, client->attempt, is_for_all);
    report_ends(waits);
    struct mt_wait *wait = mt_alloc(1, sizeof *wait);
    *wait = (struct mt_wait){.client = client,
                             .next = client->waits,
                             .request = request,
                             .flags = flags,
                             .own_task = own_task};
    if (wait->next)
        wait->next->previous = wait;
    client->waits = wait;
    wait->place = waits->all.count;
    MT_PUSH(waits->all, wait);
    if (mt_wait_lends(wait))
        mt_lenders_begin_wait(&waits->lenders, wait->own_task, client->attempt);
    note_change(waits, wait);
    return wait;
}

static void ask_for_input(struct mt_wait *wait, struct passed_output from, uint8_t is_first) {
    wait->reader = from;
    mt_buf *wish = mt_client_reply(wait->client, MT_REPLY_INPUT_WANTED, wait->request);
    mt_put_fixed(wish, ++wait->input_serial, 4);
    mt_put_fixed(wish, is_first, 1);
}

static void pass_early_wishes(struct mt_waits *waits, struct mt_wait *wait) {
    for (size_t i = waits->early_wishes.count; wait->unfinished > 0 && i-- > 0;) {
        struct early_wish wish = waits->early_wishes.at[i];
        if (wish.from.note.ticket.task != wait->spans.at[0].first_task)
            continue;
        ask_for_input(wait, wish.from, wish.is_first);
        waits->early_wishes.at[i] = waits->early_wishes.at[--waits->early_wishes.count];
    }
}

void mt_waits_add(struct mt_waits *waits, struct mt_client *client, uint32_t request,
                  unsigned flags, struct mt_words names) {
    struct mt_wait *wait = begin_wait(waits, client, request, flags, false);
    mt_buf_add(&wait->names, names.at, names.size);
    if (follow_names(waits, wait) && (flags & MT_WANTS_OUTPUT))
        pass_early_wishes(waits, wait);
}

static void wait_for_all(struct mt_waits *waits, struct mt_client *client, uint32_t request,
                         unsigned flags) {
    const struct mt_run_context *run = waits->run;
    struct mt_wait *wait = begin_wait(waits, client, request, flags, true);
    if (client->task_id) {
        uint32_t first_part = mt_deliveries_first_part(
            mt_settling_deliveries(mt_attempt_log_settling(waits->log)), wait->own_task);
        mt_broods_list(&waits->broods, run,
                       (struct mt_submitting){wait->own_task, client->attempt, first_part},
                       &wait->names);
        follow_names(waits, wait);
        return;
    }
    wait->is_for_all = true;
    MT_PUSH(waits->for_all, wait);
    watch_all_if_wanted(waits);
    for (uint32_t task = flags & MT_WANTS_RESULTS ? run->workload->task_count : 0; task-- > 0;)
        if (mt_state_is_final(mt_sched_task(run->sched, task).state) &&
            !mt_sched_is_hidden(run->sched, task))
            owe_result(wait, task);
}

static void set_lending(struct mt_waits *waits, struct mt_client *client, bool is_lending) {
    waits->free_lenders -= client->is_lending;
    if (client->is_lending)
        mt_lenders_end_wait(&waits->lenders, client->lender, client->attempt);
    client->lender = is_lending ? mt_task_of_client(waits->run, client) : MT_NONE;
    client->is_lending = client->lender != MT_NONE;
    waits->free_lenders += client->is_lending;
    if (client->is_lending)
        mt_lenders_begin_wait(&waits->lenders, client->lender, client->attempt);
}

static void pass_input(const struct mt_waits *waits, struct mt_client *client,
                       struct mt_frame request) {
    uint64_t serial = mt_get_fixed(&request.body, 4);
    for (struct mt_wait *wait = client->waits; wait; wait = wait->next) {
        if (wait->request != request.request || serial == 0 || serial != wait->input_serial)
            continue;
        mt_buf *out = mt_message_begin(waits->run->transport, wait->reader.agent, MT_MSG_INPUT);
        mt_put_output_note(out, wait->reader.note);
        mt_buf_add(out, request.body.at, request.body.left);
    }
}

static bool on_request(void *context, struct mt_client *client, struct mt_frame request) {
    struct mt_waits *waits = context;
    if (request.kind == MT_REQUEST_INPUT) {
        pass_input(waits, client, request);
        return true;
    }
    if (request.kind != MT_REQUEST_WAIT && request.kind != MT_REQUEST_LEND)
        return false;
    unsigned value = (unsigned)mt_get_fixed(&request.body, 1),
             flags = value & (MT_NO_SYNC | MT_WANTS_RESULTS | MT_LENDS);
    struct mt_words names = {(const char *)request.body.at, request.body.left};
    if (request.body.bad ||
        (request.kind == MT_REQUEST_WAIT && names.size > 0 && names.at[names.size - 1] != '\0'))
        mt_client_refuse(client, request.request, MT_REFUSED_MALFORMED, NULL);
    else if (request.kind == MT_REQUEST_LEND)
        set_lending(waits, client, value != 0);
    else if (client->task_id && mt_task_of_client(waits->run, client) == MT_NONE)
        mt_client_refuse(client, request.request, MT_REFUSED_OLD_ATTEMPT, client->task_id);
    else if (names.size > 0)
        mt_waits_add(waits, client, request.request, flags, names);
    else
        wait_for_all(waits, client, request.request, flags);
    return true;
}

static void on_room(void *context, struct mt_client *client) {
    for (struct mt_wait *wait = client->waits; wait; wait = wait->next) {
        release_output(context, wait);
        if (wait->owed.count > 0)
            note_change(context, wait);
    }
}

/* A task that was interrupted sends its tasks again when it runs again, so those of its earlier
 * attempt leave the run. Cancelled, they would make it fail. */
static void on_gone(void *context, struct mt_client *client) {
    struct mt_waits *waits = context;
    const struct mt_run_context *run = waits->run;
    mt_spans orphans = {0};
    report_ends(waits);
    for (struct mt_wait *wait = client->waits, *next; wait; wait = next) {
        next = wait->next;
        MT_EACH (span, wait->spans)
            if ((wait->flags & MT_ATTACHED) && wait->unfinished > 0)
                MT_PUSH(orphans, *span);
        mt_wait_forget(waits, wait);
    }
    set_lending(waits, client, false);
    /* A run that is stopping ends them anyway, and its next start does not have them. */
    if (waits->is_closed || (mt_sched_is_stopping(run->sched) && client->task_id))
        orphans.count = 0;
    if (orphans.count > 0 && client->task_id)
        mt_revisions_detach_tasks(run->session->revisions, orphans.at, orphans.count,
                                  mt_run_time_us(run));
    if (orphans.count > 0)
        mt_sched_cancel(run->sched, orphans.at, orphans.count);
    MT_RELEASE(orphans);
}

struct arrival {
    struct passed_output passed;
    uint8_t stream;
    struct mt_reader data;
    bool is_held;
};

static void pass_on(struct mt_waits *waits, struct mt_wait *wait, uint32_t task, void *context) {
    struct arrival *arrival = context;
    (void)waits;
    if (!(wait->flags & MT_WANTS_OUTPUT))
        return;
    if (arrival->stream == MT_WANTS_INPUT) {
        arrival->is_held = true;
        ask_for_input(wait, arrival->passed, *arrival->data.at);
        return;
    }
    mt_buf *out = mt_client_reply(wait->client, MT_REPLY_OUTPUT, wait->request);
    mt_put_fixed(out, task, 4);
    mt_put_fixed(out, arrival->stream, 1);
    mt_buf_add(out, arrival->data.at, arrival->data.left);
    if (!arrival->is_held && mt_client_is_congested(wait->client)) {
        MT_PUSH(wait->passed, arrival->passed);
        arrival->is_held = true;
    }
}

void mt_waits_take_output(struct mt_waits *waits, mt_address from, struct mt_reader body) {
    struct arrival arrival = {.passed = {from, mt_get_output_note(&body)}};
    arrival.stream = (uint8_t)mt_get_uint(&body);
    arrival.data = body;
    visit_waits_for(waits, arrival.passed.note.ticket.task, pass_on, &arrival);
    if (!arrival.is_held && arrival.stream == MT_WANTS_INPUT)
        MT_PUSH(waits->early_wishes, (struct early_wish){arrival.passed, *body.at});
    else if (!arrival.is_held)
        make_room_for_output(waits, arrival.passed);
}

void mt_waits_note_submitted(struct mt_waits *waits, uint32_t task, uint32_t attempt,
                             struct mt_words ids) {
    mt_broods_add(&waits->broods, task, attempt, ids);
}

static void finish(struct mt_waits *waits, struct mt_wait *wait, const uint32_t *counts) {
    mt_buf *out = mt_client_answer(wait->client, MT_REPLY_ENDED, wait->request, wait->flags);
    for (enum mt_state state = MT_SUCCEEDED; state < MT_STATE_COUNT; state++)
        mt_put_fixed(out, counts[state], 4);
    mt_wait_forget(waits, wait);
}

/* Whoever has waited for tasks may read their shared files next. An attached task's output goes to
 * its client. */
static bool awaits_cut(const struct mt_waits *waits, const struct mt_wait *wait) {
    return !(wait->flags & MT_ATTACHED) && mt_revisions_await_cut(waits->run->session->revisions);
}

/* Returns whether the wait is over. */
static bool review(struct mt_waits *waits, struct mt_wait *wait) {
    if (wait->is_outdated) {
        report_ends(waits);
        unlink_spans(waits, wait);
        wait->is_outdated = false;
        wait->owed.count = wait->unfinished = 0;
        for (size_t i = 0; i < MT_STATE_COUNT; i++)
            wait->counts[i] = 0;
        if (!follow_names(waits, wait))
            return true;
    }
    send_owed_results(waits, wait);
    if (wait->is_for_all || wait->unfinished > 0 || wait->owed.count > 0)
        return false;
    if (awaits_cut(waits, wait)) {
        waits->any_awaits_cut = true;
        return false;
    }
    finish(waits, wait, wait->counts);
    return true;
}

bool mt_waits_step(struct mt_waits *waits, bool is_complete) {
    const uint32_t *counts = mt_sched_counts(waits->run->sched);
    bool has_any_ended = false;
    report_ends(waits);
    if (waits->any_awaits_cut && !mt_revisions_await_cut(waits->run->session->revisions)) {
        waits->any_awaits_cut = false;
        MT_EACH (wait, waits->all)
            note_change(waits, *wait);
    }
    while (waits->changed.count > 0) {
        struct mt_wait *wait = waits->changed.at[--waits->changed.count];
        wait->is_listed = false;
        has_any_ended |= review(waits, wait);
    }
    if (is_complete && counts[MT_WAITING] + counts[MT_RUNNING] == 0)
        for (size_t i = waits->for_all.count; i-- > 0;)
            if (waits->for_all.at[i]->owed.count == 0 && !awaits_cut(waits, waits->for_all.at[i]))
                finish(waits, waits->for_all.at[i], counts);
    if (!waits->is_closed)
        mt_lenders_step(&waits->lenders);
    return has_any_ended;
}

void mt_waits_close(struct mt_waits *waits) {
    waits->is_closed = true;
}

struct mt_waits *mt_waits_create(const struct mt_run_context *run, struct mt_clients *clients,
                                 struct mt_dispatcher *dispatch, struct mt_attempt_log *log) {
    struct mt_waits *waits = mt_alloc(1, sizeof *waits);
    waits->run = run;
    waits->log = log;
    waits->lenders = (struct mt_lenders){.run = run, .dispatch = dispatch};
    mt_clients_add_service(clients, (struct mt_service){waits, on_request, on_room, on_gone});
    mt_attempt_log_listen(log, on_attempt_ended, waits);
    return waits;
}

void mt_waits_destroy(struct mt_waits *waits) {
    mt_lenders_release(&waits->lenders);
    mt_broods_release(&waits->broods);
    MT_EACH (wait, waits->all)
        release_wait(*wait);
    MT_RELEASE(waits->all);
    MT_EACH (ending, waits->endings)
        free(ending->reason);
    MT_RELEASE(waits->endings);
    MT_RELEASE(waits->entries);
    MT_RELEASE(waits->free_entries);
    MT_RELEASE(waits->for_all);
    MT_RELEASE(waits->changed);
    MT_RELEASE(waits->id);
    MT_RELEASE(waits->early_wishes);
    mt_map_release(&waits->chains);
    mt_map_release(&waits->ending_of_task);
    free(waits);
}
