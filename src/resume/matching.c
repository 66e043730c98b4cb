#include "resume/matching.h"

#include "model/product.h"

static bool is_anonymous(const struct mt_past_def *def) {
    return def->record.key != mt_hash_text(def->record.id);
}

/* Does what mt_task_element does. The history must have all of the definition's elements. */
static uint64_t element_of(const struct mt_past_def *def, uint32_t task) {
    if (def->record.elements == MT_ELEMENTS_PRODUCT)
        return mt_product_key(def->array->product, task - def->record.first_task);
    if (def->record.elements == MT_ELEMENTS_ITEMS)
        return def->items.at[task - def->record.first_task].key;
    return def->record.elements == MT_ELEMENTS_RANGES ? (uint64_t)mt_past_def_number(def, task) : 0;
}

static bool has_begun_before(const struct mt_history *history, uint32_t task) {
    for (size_t end, i = mt_history_earlier_of(history, task, &end); i < end; i++)
        if (mt_history_attempt_at(history, history->earlier.at[i].offset).cause !=
            MT_CAUSE_MISSING_INPUT)
            return true;
    return false;
}

/* Collects the rivals that started in the last session. Returns false if the list may be
 * incomplete: starts reach the journal late, so only a session that ended in order and lost no
 * agent is sure to have recorded them all. */
static bool find_started_rivals(const struct mt_history *history, struct mt_map *rivals) {
    if (history->stop.reason == MT_STOP_NONE || history->has_attempt_after_stop ||
        history->damaged_bytes > 0 || history->has_cut_tail || history->notes.count > 0 ||
        mt_history_lacks_definitions(history) || history->has_hidden_attempts)
        return false;
    struct mt_attempt_record attempt;
    for (uint32_t task = 0;
         mt_history_last_attempt(history, task = mt_history_next_recorded(history, task), &attempt);
         task++) {
        const struct mt_past_def *def = mt_history_def_of(history, task);
        bool never_began =
            attempt.cause == MT_CAUSE_MISSING_INPUT && !has_begun_before(history, task);
        if (attempt.session != history->last_session || never_began)
            continue;
        if (!def || attempt.state == MT_RUNNING || attempt.outcome == MT_OUTCOME_LOST)
            return false;
        mt_map_put(rivals, mt_place(def->record.key, element_of(def, task)), 0);
        mt_map_put(rivals, def->record.key, 0);
        if (is_anonymous(def))
            mt_map_put(rivals, MT_ANY_ANONYMOUS_TASK, 0);
    }
    return true;
}

mt_retired_list mt_standing_retired(const struct mt_history *history, bool has_shared_files) {
    mt_retired_list standing = {0};
    struct mt_map started = {0};
    bool any_has_rival = false;
    MT_EACH (retired, history->retired)
        any_has_rival |= retired->origin.rival != 0;
    bool knows_all_starts = any_has_rival && find_started_rivals(history, &started);
    MT_EACH (retired, history->retired) {
        struct mt_attempt_record attempt = mt_history_attempt_at(history, retired->offset);
        /* A file that the task wrote by itself may have become shared, and been emptied. */
        bool is_dropped =
            retired->origin.rival != 0 &&
            (!knows_all_starts || mt_map_get(&started, retired->origin.rival) != MT_NONE ||
             (retired->origin.names_files && has_shared_files && !attempt.owes_output));
        if (!is_dropped)
            MT_PUSH(standing, retired);
    }
    mt_map_release(&started);
    return standing;
}

static void index_retired(struct mt_matching *matching) {
    const struct mt_history *history = matching->history;
    matching->retired = mt_standing_retired(history, matching->shared_files_of != NULL);
    for (uint32_t i = 0; i < matching->retired.count; i++)
        mt_map_put(&matching->retired_by_fingerprint,
                   mt_history_attempt_at(history, matching->retired.at[i]->offset).fingerprint, i);
}

static void match_defs(struct mt_matching *matching) {
    const struct mt_history *history = matching->history;
    struct mt_map past_by_key = {0};
    for (uint32_t i = 0; i < history->defs.count; i++)
        mt_map_put(&past_by_key, history->defs.at[i].record.key, i);
    matching->past_defs = mt_alloc(matching->identities->defs.count, sizeof *matching->past_defs);
    for (size_t i = 0; i < matching->identities->defs.count; i++)
        matching->past_defs[i] = mt_map_get(&past_by_key, matching->identities->defs.at[i].key);
    mt_map_release(&past_by_key);
}

struct mt_matching *mt_matching_create(struct mt_identities *identities,
                                       const struct mt_history *history,
                                       const char *shared_files_of) {
    struct mt_matching *matching = mt_alloc(1, sizeof *matching);
    *matching = (struct mt_matching){.identities = identities,
                                     .history = history,
                                     .shared_files_of = shared_files_of,
                                     .lacks_definitions = mt_history_lacks_definitions(history),
                                     .indexed_def = MT_NONE};
    match_defs(matching);
    index_retired(matching);
    /* Where damage took a definition, its results are still known by their fingerprints. */
    struct mt_attempt_record attempt;
    for (uint32_t task = 0;
         matching->lacks_definitions &&
         mt_history_last_attempt(history, task = mt_history_next_recorded(history, task), &attempt);
         task++)
        mt_map_put(&matching->task_by_fingerprint, attempt.fingerprint, task);
    return matching;
}

void mt_matching_destroy(struct mt_matching *matching) {
    if (!matching)
        return;
    MT_RELEASE(matching->retired);
    free(matching->past_defs);
    mt_map_release(&matching->retired_by_fingerprint);
    mt_map_release(&matching->task_by_fingerprint);
    mt_map_release(&matching->past_item_by_key);
    free(matching);
}

const struct mt_past_def *mt_matching_past_def(const struct mt_matching *matching, uint32_t def) {
    uint32_t index = matching->past_defs[def];
    return index == MT_NONE ? NULL : &matching->history->defs.at[index];
}

const struct mt_past_item *mt_matching_past_item(struct mt_matching *matching, uint32_t def,
                                                 uint64_t key) {
    const struct mt_past_def *past = mt_matching_past_def(matching, def);
    if (!past)
        return NULL;
    if (matching->indexed_def != def) {
        matching->indexed_def = def;
        mt_map_release(&matching->past_item_by_key);
        for (uint32_t i = 0; i < past->items.count; i++)
            mt_map_put(&matching->past_item_by_key, past->items.at[i].key, i);
    }
    uint32_t index = mt_map_get(&matching->past_item_by_key, key);
    return index == MT_NONE ? NULL : &past->items.at[index];
}

static uint32_t task_in_same_place(struct mt_matching *matching, uint32_t def, uint32_t task) {
    const struct mt_past_def *past = mt_matching_past_def(matching, def);
    enum mt_elements elements = mt_array_kind(matching->identities->workload->defs.at[def].array);
    if (!past || past->record.elements != elements || past->record.task_count == 0)
        return MT_NONE;
    if (elements == MT_ELEMENTS_NONE)
        return past->record.first_task;
    uint64_t element = mt_task_element(matching->identities, def, task);
    if (elements == MT_ELEMENTS_RANGES)
        return mt_past_def_task(past, (int64_t)element);
    if (elements == MT_ELEMENTS_PRODUCT) {
        const struct mt_def *now = &matching->identities->workload->defs.at[def];
        uint32_t was = mt_past_def_task(past, mt_array_number(now->array, task - now->first_task));
        return was != MT_NONE && element_of(past, was) == element ? was : MT_NONE;
    }
    const struct mt_past_item *item = mt_matching_past_item(matching, def, element);
    return item ? past->record.first_task + item->position : MT_NONE;
}

void mt_match_task(struct mt_matching *matching, uint32_t def, uint32_t task,
                   struct mt_match *match) {
    uint64_t fingerprint = mt_task_fingerprint(matching->identities, def, task);
    match->was = mt_map_get(&matching->task_by_fingerprint, fingerprint);
    if (match->was == MT_NONE)
        match->was = task_in_same_place(matching, def, task);
    match->has_attempt = mt_history_last_attempt(matching->history, match->was, &match->attempt) &&
                         match->attempt.fingerprint == fingerprint;
    /* An attempt that could not start has not replaced the earlier result. */
    bool has_begun = match->has_attempt && match->attempt.cause != MT_CAUSE_MISSING_INPUT;
    uint32_t index =
        has_begun ? MT_NONE : mt_map_get(&matching->retired_by_fingerprint, fingerprint);
    match->retired = index == MT_NONE ? NULL : matching->retired.at[index];
    if (match->retired) {
        match->has_attempt = true;
        match->attempt = mt_history_attempt_at(matching->history, match->retired->offset);
    }
}

struct mt_origin mt_origin_of(const struct mt_history *history, uint32_t task) {
    const struct mt_past_def *def = mt_history_def_of(history, task);
    struct mt_origin origin = {.retired_in = history->last_session + 1};
    bool has_items = def && def->record.elements == MT_ELEMENTS_ITEMS;
    if (!def || (has_items && def->items.count < def->record.task_count) ||
        (def->record.elements == MT_ELEMENTS_PRODUCT && !def->array))
        return origin;
    origin.key = def->record.key;
    origin.content = def->record.content;
    /* It may be submitted anew at any time. */
    origin.rival = def->record.is_submitted ? origin.key : 0;
    /* A command that was not recorded may have named files too. */
    origin.names_files =
        def->record.command.left == 0 || mt_command_names_files(def->record.command);
    if (is_anonymous(def))
        origin.anonymous_id = mt_id_as_number(def->record.id);
    if (has_items) {
        origin.item_number = def->items.at[task - def->record.first_task].number;
        origin.item_key = element_of(def, task);
    }
    return origin;
}
