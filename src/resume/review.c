#include "resume/review.h"

#include "journal/migration.h"
#include "model/naming.h"

#include <string.h>

/* Bits that say what the review found in one definition. */
enum {
    DIFFERS = 1,    /* it, or something that it waits for, is not as in the last session */
    RUNS_ANEW = 2,  /* some of its tasks, or of those that it waits for, run anew */
    MAY_REPLACE = 4 /* its tasks may overwrite what its absent elements made */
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
        news |= review->def_news[workload->edges.at[edge].from] & (DIFFERS | RUNS_ANEW);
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
    if (judging->review->changes[task] == MT_FORCED)
        return MT_FORCED;
    if (match.has_attempt)
        return judge_attempt(judging, task, &match);
    if (judging->is_edited)
        return MT_CHANGED;
    return !is_new ? MT_UNCHANGED : matching->lacks_definitions ? MT_DUE : MT_NEW;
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
    }
    if (past && judging.known_tasks < past->record.task_count)
        mt_unstamped_note_removal(unstamped, id);
    bool is_kept_whole = !def->array && judging.keeps_any;
    if (past && !(judging.news & DIFFERS) && !is_kept_whole)
        identity->generation = past->record.generation;
    review->def_news[id] = (uint8_t)judging.news;
}

bool mt_review(struct mt_review *review, struct mt_matching *matching, const mt_strings *rerun,
               struct mt_error *error) {
    const struct mt_workload *workload = matching->identities->workload;
    *review = (struct mt_review){.matching = matching,
                                 .changes = mt_alloc(workload->task_count, 1),
                                 .def_news = mt_alloc(workload->defs.count, 1)};
    if (!mark_forced(review, rerun, error))
        return false;
    struct mt_unstamped *unstamped = mt_unstamped_create(matching->identities, matching->history);
    MT_EACH (id, workload->order) {
        if (matching->history->file.left > 0)
            review_def(review, unstamped, *id);
        else
            mt_identities_stamp(matching->identities, *id);
    }
    mt_unstamped_destroy(unstamped);
    return true;
}

void mt_review_release(struct mt_review *review) {
    mt_strings_release(&review->warnings);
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
    bool may_replace = is_edited_now || (review->def_news[id] & MAY_REPLACE);
    return may_replace && origin->rival != MT_ANY_ANONYMOUS_TASK ? origin->key : origin->rival;
}
