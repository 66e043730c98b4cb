#include "resume/review.h"

#include "journal/migration.h"
#include "model/naming.h"

#include <string.h>

/* Bits that say what the review found in one definition. */
enum {
    DIFFERS = 1,      /* it, or something that it waits for, is not as in the last session */
    RUNS_ANEW = 2,    /* some of its tasks, or of those that it waits for, run anew */
    MAY_REPLACE = 4,  /* its tasks may overwrite what its absent elements made */
    FEEDS_ANY = 8,    /* a task has waited for it, or comes `after_any` it or its dependents */
    LACKS_INPUT = 16, /* it, or something that it waits for, has a result whose input is missing */
    HAS_OTHER_CAUSE =
        32, /* likewise, a task that runs anew for a cause of its own other than that */
    PASSED_ON = DIFFERS | RUNS_ANEW | LACKS_INPUT | HAS_OTHER_CAUSE
};

static bool mark_forced(struct mt_review *review, const mt_strings *rerun, struct mt_error *error) {
    const struct mt_workload *workload = review->matching->identities->workload;
    struct mt_named named = {0};
    bool valid = mt_workload_find_named(workload, (const char *const *)rerun->at, rerun->count,
                                        &named, error) ||
                 mt_fail_in(error, "--rerun: ");
    MT_EACH (span, named.spans)
        memset(review->changes + span->first_task, MT_FORCED, span->count);
    MT_EACH (id, *rerun)
        if (mt_workload_def_named(workload, *id) != MT_NONE)
            review->def_news[mt_workload_def_named(workload, *id)] |= MAY_REPLACE;
    review->warnings = named.warnings;
    MT_RELEASE(named.spans);
    return valid;
}

static unsigned news_before(const struct mt_review *review, const struct mt_def *def) {
    const struct mt_workload *workload = review->matching->identities->workload;
    unsigned news = 0;
    for (uint32_t edge = def->first_edge; edge < def->first_edge + def->edge_count; edge++)
        news |= review->def_news[workload->edges.at[edge].from] & PASSED_ON;
    return news;
}

/* One definition while its tasks are judged. */
struct judging {
    struct mt_review *review;
    struct mt_unstamped *unstamped;
    uint32_t def;
    bool is_edited, follows_reruns, keeps_any;
    unsigned news;
    uint32_t known_tasks; /* that the last session had too */
};

bool mt_counts_as_success(const struct mt_def *def, const struct mt_attempt_record *attempt) {
    return attempt->state == MT_SUCCEEDED ||
           (attempt->cause == MT_CAUSE_BACKGROUND && attempt->state != MT_CANCELLED &&
            def->terms->background == MT_BACKGROUND_KILL);
}

struct mt_inspected mt_inspected_of(uint32_t def, uint32_t task, const struct mt_match *match) {
    return (struct mt_inspected){def,
                                 task,
                                 match->attempt.attempt,
                                 match->attempt.stamps,
                                 NULL,
                                 match->retired != NULL,
                                 match->attempt.dependency_stamp == MT_NO_STAMP};
}

static void inspect_files(struct mt_review *review, struct mt_watch *watch) {
    const struct mt_workload *workload = review->matching->identities->workload;
    for (uint32_t id = 0; id < workload->defs.count; id++) {
        const struct mt_def *def = &workload->defs.at[id];
        if (!review->submitters && !mt_inspection_concerns(review->inspection, id))
            continue;
        for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++) {
            struct mt_match match;
            mt_match_task(review->matching, id, task, &match);
            if (!match.has_attempt)
                continue;
            struct mt_inspected result = mt_inspected_of(id, task, &match);
            mt_watch_note_writings(watch, def->is_submitted, result.stamps);
            if (mt_counts_as_success(def, &match.attempt))
                mt_inspection_add(review->inspection, &result);
        }
    }
    mt_inspection_run(review->inspection);
}

static bool has_outdating_drift(const struct mt_review *review, uint32_t task) {
    enum mt_drift_kind kind = mt_inspection_drift(review->inspection, task).kind;
    return kind != MT_DRIFT_NONE && !review->wishes.keeps_done && !review->wishes.is_handover &&
           (mt_drift_outdates(kind) || review->wishes.reruns_changed);
}

static void find_feeders(struct mt_review *review) {
    const struct mt_workload *workload = review->matching->identities->workload;
    for (size_t id = 0; review->awaited_until_us && id < workload->defs.count; id++)
        if (review->awaited_until_us[id] > 0)
            review->def_news[id] |= FEEDS_ANY;
    for (size_t i = workload->order.count; i-- > 0;) {
        const struct mt_def *def = &workload->defs.at[workload->order.at[i]];
        for (uint32_t edge = def->first_edge; edge < def->first_edge + def->edge_count; edge++)
            if (workload->edges.at[edge].kind == MT_AFTER_ANY ||
                (review->def_news[workload->order.at[i]] & FEEDS_ANY))
                review->def_news[workload->edges.at[edge].from] |= FEEDS_ANY;
    }
    uint32_t counts[MT_STATE_COUNT];
    bool has_feeders = false;
    for (size_t id = 0; id < workload->defs.count; id++)
        has_feeders |= (review->def_news[id] & FEEDS_ANY) != 0;
    if (has_feeders)
        mt_history_count(review->matching->history, counts);
    review->was_cut_short = has_feeders && counts[MT_WAITING] > 0;
}

bool mt_review_keeps_failure(const struct mt_review *review, uint32_t def,
                             const struct mt_attempt_record *attempt) {
    bool was_tried_again = attempt->attempt > attempt->failures && attempt->generation > 1;
    return attempt->state == MT_FAILED && review->was_cut_short && was_tried_again &&
           (review->def_news[def] & FEEDS_ANY);
}

static bool is_tried_again(const struct judging *judging, const struct mt_match *match) {
    const struct mt_review *review = judging->review;
    return match->attempt.state == MT_FAILED && !review->wishes.is_restart &&
           !review->wishes.keeps_failures &&
           !mt_review_keeps_failure(review, judging->def, &match->attempt) &&
           !mt_counts_as_success(&review->matching->identities->workload->defs.at[judging->def],
                                 &match->attempt);
}

static enum mt_change judge_attempt(struct judging *judging, uint32_t task,
                                    struct mt_match *match) {
    struct mt_identities *identities = judging->review->matching->identities;
    bool is_up_to_date = match->attempt.dependency_stamp == MT_NO_STAMP
                             ? mt_unstamped_is_up_to_date(judging->unstamped, judging->def, task,
                                                          &match->attempt, match->retired)
                             : match->attempt.dependency_stamp ==
                                   mt_task_dependency_stamp(identities, judging->def, task);
    /* A result with a rival was already found out of date in an earlier session, which gave the
     * task a new generation then. */
    if (!is_up_to_date && match->retired && match->retired->origin.rival != 0)
        return judging->is_edited ? MT_CHANGED : MT_DUE;
    if (!is_up_to_date || match->retired)
        judging->news |= DIFFERS;
    if (is_up_to_date && has_outdating_drift(judging->review, task))
        return MT_DRIFTED;
    if (is_up_to_date && is_tried_again(judging, match)) {
        judging->news |= DIFFERS | RUNS_ANEW | HAS_OTHER_CAUSE;
        return MT_UNCHANGED;
    }
    if (is_up_to_date) {
        mt_identities_keep(identities, judging->def, task, match->attempt.generation);
        judging->keeps_any = true;
        return MT_UNCHANGED;
    }
    if (match->attempt.state != MT_SUCCEEDED)
        return MT_DUE;
    return judging->follows_reruns ? MT_DOWNSTREAM : MT_OUTDATED;
}

static enum mt_change judge_task(struct judging *judging, uint32_t task) {
    struct mt_matching *matching = judging->review->matching;
    const struct mt_def *def = &matching->identities->workload->defs.at[judging->def];
    struct mt_match match;
    mt_match_task(matching, judging->def, task, &match);
    judging->known_tasks += match.was != MT_NONE;
    if (match.was == MT_NONE)
        judging->news |= DIFFERS;
    /* An edited item looks like a new one, and so does an edited task without an id. */
    bool is_new = match.was == MT_NONE && !match.has_attempt;
    if (is_new && def->array && mt_array_kind(def->array) != MT_ELEMENTS_RANGES)
        judging->news |= MAY_REPLACE;
    if (is_new && def->is_anonymous && !mt_matching_past_def(matching, judging->def))
        judging->review->has_new_anonymous = true;
    if (mt_change_is_final(judging->review->changes[task]))
        return judging->review->changes[task];
    if (match.has_attempt)
        return judge_attempt(judging, task, &match);
    if (judging->is_edited)
        return MT_CHANGED;
    return !is_new ? MT_UNCHANGED : matching->lacks_definitions ? MT_DUE : MT_NEW;
}

static bool lacks_input(const struct mt_review *review, uint32_t task) {
    return review->changes[task] == MT_DRIFTED &&
           mt_inspection_drift(review->inspection, task).kind == MT_DRIFT_INPUT_MISSING;
}

static bool follows_others(enum mt_change change) {
    return change == MT_DOWNSTREAM || change == MT_DUE;
}

bool mt_review_only_awaits_input(const struct mt_review *review, uint32_t def, uint32_t task) {
    return lacks_input(review, task) ||
           (follows_others(review->changes[task]) &&
            (review->def_news[def] & (LACKS_INPUT | HAS_OTHER_CAUSE)) == LACKS_INPUT);
}

static void review_def(struct mt_review *review, struct mt_unstamped *unstamped, uint32_t id) {
    struct mt_identities *identities = review->matching->identities;
    const struct mt_def *def = &identities->workload->defs.at[id];
    const struct mt_past_def *past = mt_matching_past_def(review->matching, id);
    struct mt_identity *identity = &identities->defs.at[id];
    unsigned before = news_before(review, def);
    struct judging judging = {.review = review,
                              .unstamped = unstamped,
                              .def = id,
                              .is_edited = past && past->record.content != identity->content,
                              .follows_reruns = (before & RUNS_ANEW) != 0,
                              .news = before | review->def_news[id]};
    if (!past || judging.is_edited || past->record.task_count != def->task_count)
        judging.news |= DIFFERS;
    mt_identities_stamp(identities, id);
    for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++) {
        enum mt_change change = judge_task(&judging, task);
        review->changes[task] = (uint8_t)change;
        if (change != MT_UNCHANGED && change != MT_DUE)
            judging.news |= DIFFERS | RUNS_ANEW;
        if (change != MT_UNCHANGED && !follows_others(change))
            judging.news |= lacks_input(review, task) ? LACKS_INPUT : HAS_OTHER_CAUSE;
    }
    if (past && judging.known_tasks < past->record.task_count)
        mt_unstamped_note_removal(unstamped, id);
    bool is_kept_whole = !def->array && judging.keeps_any;
    if (past && !(judging.news & DIFFERS) && !is_kept_whole)
        identity->generation = past->record.generation;
    review->def_news[id] = (uint8_t)judging.news;
}

static void review_all(struct mt_review *review) {
    struct mt_matching *matching = review->matching;
    struct mt_unstamped *unstamped = mt_unstamped_create(matching->identities, matching->history);
    MT_EACH (id, matching->identities->workload->order) {
        if (matching->history->file.left > 0)
            review_def(review, unstamped, *id);
        else
            mt_identities_stamp(matching->identities, *id);
    }
    mt_unstamped_destroy(unstamped);
}

bool mt_review(struct mt_review *review, struct mt_watch *watch, struct mt_error *error) {
    struct mt_matching *matching = review->matching;
    const struct mt_workload *workload = matching->identities->workload;
    review->changes = mt_alloc(workload->task_count, 1);
    review->def_news = mt_alloc(workload->defs.count, 1);
    if (!mark_forced(review, review->wishes.rerun, error))
        return false;
    find_feeders(review);
    if (review->inspection)
        inspect_files(review, watch);
    review_all(review);
    return true;
}

void mt_review_again(struct mt_review *review) {
    mt_identities_unstamp(review->matching->identities, review->generation);
    review_all(review);
}

void mt_review_release(struct mt_review *review) {
    mt_strings_release(&review->warnings);
    mt_inspection_destroy(review->inspection);
    free(review->submitters);
    free(review->awaited_until_us);
    free(review->changes);
    free(review->def_news);
    mt_map_release(&review->def_by_key);
}

uint64_t mt_review_rival(struct mt_review *review, const struct mt_origin *origin) {
    const struct mt_identities *identities = review->matching->identities;
    if (review->def_by_key.count == 0)
        for (uint32_t id = 0; id < identities->defs.count; id++)
            mt_map_put(&review->def_by_key, identities->defs.at[id].key, id);
    uint32_t id = mt_map_get(&review->def_by_key, origin->key);
    if (id == MT_NONE)
        return origin->anonymous_id > 0 && review->has_new_anonymous ? MT_ANY_ANONYMOUS_TASK
                                                                     : origin->rival;
    const struct mt_past_def *past = mt_matching_past_def(review->matching, id);
    uint64_t content = identities->defs.at[id].content;
    bool is_edited_now = content != origin->content && (!past || past->record.content != content);
    bool may_replace = is_edited_now || (review->def_news[id] & MAY_REPLACE) ||
                       identities->workload->defs.at[id].has_made_list;
    return may_replace && origin->rival != MT_ANY_ANONYMOUS_TASK ? origin->key : origin->rival;
}
