#include "journal/numbering.h"

#include "base/hash.h"

#include <stdio.h>
#include <string.h>

/* Hands out each number once: a wished one if it is still free, else one never used before. */
struct numbering {
    struct mt_map taken;
    uint32_t last;
};

static bool take_number(struct numbering *numbering, int64_t number) {
    if (number < 1 || number >= INT32_MAX || mt_map_tally(&numbering->taken, (uint64_t)number) > 0)
        return false;
    numbering->last = MT_MAX(numbering->last, (uint32_t)number);
    return true;
}

static uint32_t new_number(struct numbering *numbering, int64_t wished) {
    if (take_number(numbering, wished))
        return (uint32_t)wished;
    mt_map_tally(&numbering->taken, ++numbering->last);
    return numbering->last;
}

uint32_t mt_id_as_number(const char *id) {
    long long number =
        id[0] != '0' && id[strspn(id, "0123456789")] == '\0' ? strtoll(id, NULL, 10) : 0;
    return number < INT32_MAX ? (uint32_t)number : 0;
}

void mt_number_anonymous(struct mt_plan *plan, const struct mt_history *history) {
    bool is_damaged = mt_plan_is_damaged(history);
    struct mt_map number_by_key = {0};
    MT_EACH (retired, history->retired)
        if (retired->origin.anonymous_id > 0)
            mt_map_put(&number_by_key, retired->origin.key, retired->origin.anonymous_id);
    struct mt_workload *workload = plan->workload;
    struct numbering numbering = {.last = history->run.last_anonymous};
    uint32_t *numbers = mt_alloc(workload->defs.count, sizeof *numbers);
    MT_EACH (def, workload->defs)
        if (!def->is_anonymous)
            take_number(&numbering, mt_id_as_number(def->id));
    for (size_t i = 0; i < workload->defs.count; i++) {
        uint32_t past = plan->defs.at[i].past;
        uint32_t number = past != MT_NONE ? mt_id_as_number(history->defs.at[past].record.id)
                                          : mt_map_get(&number_by_key, plan->defs.at[i].key);
        numbers[i] =
            workload->defs.at[i].is_anonymous && take_number(&numbering, number) ? number : 0;
    }
    for (size_t i = 0; i < workload->defs.count; i++) {
        struct mt_def *def = &workload->defs.at[i];
        if (!def->is_anonymous)
            continue;
        bool position_is_unused = is_damaged || i + 1 > history->run.last_anonymous;
        uint32_t number = numbers[i]
                              ? numbers[i]
                              : new_number(&numbering, position_is_unused ? (int64_t)i + 1 : 0);
        char id[16];
        if (number != i + 1)
            def->id =
                mt_arena_text(&workload->arena, id, (size_t)snprintf(id, sizeof id, "%u", number));
    }
    free(numbers);
    mt_map_release(&number_by_key);
    mt_map_release(&numbering.taken);
}

/* An array of items whose numbers are being settled. */
struct list {
    uint32_t def, count, unsettled;
    uint32_t *numbers; /* 0 where unsettled */
    struct numbering numbering;
    bool prefers_positions;        /* it is new, or damage took some of its numbers */
    mt_ids partners;               /* the lists that after_each joins it to, either way */
    const struct mt_array *ranges; /* an array of numbers that it is joined to, or NULL */
};

struct lists {
    MT_VEC(struct list) all;
    struct mt_map by_id;
    mt_ids to_share; /* those with news for their partners */
};

static bool settle(struct list *list, uint32_t position, int64_t number) {
    if (list->numbers[position] > 0 || !take_number(&list->numbering, number))
        return false;
    list->numbers[position] = (uint32_t)number;
    list->unsettled--;
    return true;
}

static struct list list_of(const struct mt_plan *plan, uint32_t def,
                           const struct mt_history *history) {
    const struct mt_identity *identity = &plan->defs.at[def];
    uint32_t count = plan->workload->defs.at[def].task_count;
    struct list list = {def, count, count, mt_alloc(count, sizeof *list.numbers),
                        .prefers_positions = true};
    if (!history || identity->past == MT_NONE)
        return list;
    const struct mt_past_def *past = &history->defs.at[identity->past];
    struct mt_map number_by_key = mt_past_def_item_numbers(past);
    list.numbering.last = past->record.last_number;
    list.prefers_positions = past->items.count < past->record.task_count;
    for (uint32_t i = 0; i < count; i++)
        settle(&list, i, mt_map_get(&number_by_key, identity->item_keys[i]));
    mt_map_release(&number_by_key);
    return list;
}

/* Whether the numbers so far still pair the two lists line by line. */
static bool are_aligned(const struct list *from, const struct list *to) {
    if (from->count != to->count && !to->prefers_positions)
        return false;
    for (uint32_t i = 0; i < MT_MIN(from->count, to->count); i++)
        if (from->numbers[i] > 0 && from->numbers[i] != to->numbers[i] &&
            (to->numbers[i] > 0 || mt_map_get(&to->numbering.taken, from->numbers[i]) != MT_NONE))
            return false;
    return true;
}

/* On a first run, after_each pairs the lines of two lists by position. So an item without a number
 * takes that of the line beside it: this keeps pairs together when a line is corrected in one list
 * only, or a list is new. With `shares_last`, partners also agree on what is unused. */
static void share(struct lists *lists, bool shares_last) {
    while (lists->to_share.count > 0) {
        const struct list *from = &lists->all.at[lists->to_share.at[--lists->to_share.count]];
        MT_EACH (partner, from->partners) {
            struct list *to = &lists->all.at[*partner];
            if (!are_aligned(from, to))
                continue;
            bool has_news = shares_last && to->numbering.last < from->numbering.last;
            if (has_news)
                to->numbering.last = from->numbering.last;
            for (uint32_t i = 0; to->unsettled > 0 && i < MT_MIN(from->count, to->count); i++)
                has_news |= settle(to, i, from->numbers[i]);
            if (has_news)
                MT_PUSH(lists->to_share, *partner);
        }
    }
}

static void follow_ranges(struct list *list) {
    for (uint32_t i = 0; i < list->count; i++)
        if (list->numbers[i] > 0 && list->numbers[i] != i + 1)
            return;
    for (uint32_t i = 0; i < list->count; i++)
        if (mt_array_position(list->ranges, i + 1) != MT_NONE)
            settle(list, i, i + 1);
}

static void join(struct lists *lists, const struct mt_def *one, const struct mt_def *other) {
    uint32_t list = mt_map_get(&lists->by_id, mt_hash_text(one->id)),
             partner = mt_map_get(&lists->by_id, mt_hash_text(other->id));
    if (list >= lists->all.count)
        return;
    struct list *own = &lists->all.at[list];
    if (partner != MT_NONE)
        MT_PUSH(own->partners, partner);
    else if (other->array && other->array->ranges.count > 0)
        own->ranges = other->array;
    else if (other->array) /* a submitted list follows one that the run has already */
        for (uint32_t i = 0; i < MT_MIN(own->count, other->array->count); i++)
            settle(own, i, mt_array_number(other->array, i));
}

static void find_partners(struct lists *lists, const struct mt_workload *workload) {
    struct mt_map array_by_id = {0};
    for (size_t id = workload->order.count; id < workload->defs.count; id++)
        if (workload->defs.at[id].array)
            mt_map_put(&array_by_id, mt_hash_text(workload->defs.at[id].id), (uint32_t)id);
    for (size_t id = workload->order.count; id < workload->defs.count; id++) {
        const struct mt_def *def = &workload->defs.at[id];
        for (uint32_t index = def->first_edge; index < def->first_edge + def->edge_count; index++) {
            const struct mt_edge *edge = &workload->edges.at[index];
            if (edge->kind != MT_AFTER_EACH)
                continue;
            uint32_t from = mt_workload_linked_def(workload, edge->name);
            from = from != MT_NONE ? from : mt_map_get(&array_by_id, mt_hash_text(edge->name));
            if (from != MT_NONE) {
                join(lists, def, &workload->defs.at[from]);
                join(lists, &workload->defs.at[from], def);
            }
        }
    }
    mt_map_release(&array_by_id);
}

static void share_all(struct lists *lists) {
    for (uint32_t i = 0; i < lists->all.count; i++)
        MT_PUSH(lists->to_share, i);
    share(lists, true);
}

static void share_from(struct lists *lists, const struct list *list) {
    MT_PUSH(lists->to_share, (uint32_t)(list - lists->all.at));
    share(lists, false);
}

static void recall_retired(struct lists *lists, const struct mt_plan *plan,
                           const struct mt_history *history) {
    struct mt_map number_by_key = {0}, last_by_def = {0};
    MT_EACH (retired, history->retired) {
        const struct mt_origin *origin = &retired->origin;
        uint32_t last = mt_map_get(&last_by_def, origin->key);
        if (origin->item_number == 0)
            continue;
        mt_map_put(&number_by_key, mt_hash_pair(origin->key, origin->item_key),
                   origin->item_number);
        if (last == MT_NONE || last < origin->item_number)
            mt_map_put(&last_by_def, origin->key, origin->item_number);
    }
    MT_EACH (list, lists->all) {
        const struct mt_identity *identity = &plan->defs.at[list->def];
        uint32_t last = mt_map_get(&last_by_def, identity->key);
        if (last == MT_NONE)
            continue;
        list->numbering.last = MT_MAX(list->numbering.last, last);
        if (identity->past == MT_NONE) /* the whole list is back, and so not new */
            list->prefers_positions = false;
        for (uint32_t i = 0; i < list->count; i++)
            settle(list, i,
                   mt_map_get(&number_by_key, mt_hash_pair(identity->key, identity->item_keys[i])));
        share_from(lists, list);
    }
    mt_map_release(&number_by_key);
    mt_map_release(&last_by_def);
}

static void settle_the_rest(struct lists *lists, bool prefers_positions) {
    MT_EACH (list, lists->all) {
        if (list->unsettled == 0 || list->prefers_positions != prefers_positions)
            continue;
        for (uint32_t i = 0; prefers_positions && i < list->count; i++)
            settle(list, i, i + 1);
        for (uint32_t i = 0; i < list->count; i++)
            settle(list, i, (int64_t)list->numbering.last + 1);
        share_from(lists, list);
    }
}

static void warn_of_shifted_pairs(const struct lists *lists, struct mt_workload *workload) {
    MT_EACH (list, lists->all) {
        MT_EACH (partner, list->partners) {
            const struct list *other = &lists->all.at[*partner];
            if (list > other || list->count != other->count || are_aligned(list, other))
                continue;
            char *warning = mt_format(
                "after_each pairs the items of \"%.200s\" and \"%.200s\" by the numbers that they "
                "first "
                "had, which is no longer line by line; a new id for one of them pairs them anew",
                workload->defs.at[list->def].id, workload->defs.at[other->def].id);
            MT_PUSH(workload->warnings, warning);
        }
    }
}

void mt_number_items(struct mt_plan *plan, const struct mt_history *history) {
    struct mt_workload *workload = plan->workload;
    struct lists lists = {0};
    for (size_t id = workload->order.count; id < workload->defs.count; id++) {
        if (plan->defs.at[id].item_keys) {
            mt_map_put(&lists.by_id, mt_hash_text(workload->defs.at[id].id),
                       (uint32_t)lists.all.count);
            MT_PUSH(lists.all, list_of(plan, (uint32_t)id, history));
        }
    }
    find_partners(&lists, workload);
    share_all(&lists);
    if (history)
        recall_retired(&lists, plan, history);
    MT_EACH (list, lists.all) {
        if (list->ranges) {
            follow_ranges(list);
            share_from(&lists, list);
        }
    }
    share_all(&lists);
    settle_the_rest(&lists, false);
    settle_the_rest(&lists, true);
    warn_of_shifted_pairs(&lists, workload);
    MT_EACH (list, lists.all) {
        plan->defs.at[list->def].last_number = list->numbering.last;
        mt_array_renumber(workload->defs.at[list->def].array, list->numbers);
        mt_map_release(&list->numbering.taken);
        MT_RELEASE(list->partners);
    }
    MT_RELEASE(lists.all);
    MT_RELEASE(lists.to_share);
    mt_map_release(&lists.by_id);
}
