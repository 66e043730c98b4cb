#include "model/identity.h"

#include "base/hash.h"
#include "model/join.h"
#include "model/product.h"

#include <string.h>

uint64_t mt_def_content_with(const struct mt_workload *workload, const struct mt_def *def,
                             uint64_t command_hash) {
    uint64_t edges = 0; /* a sum, because their order means nothing */
    struct mt_edges written = mt_def_written_edges(workload, def);
    for (uint32_t i = 0; i < written.count; i++)
        edges += mt_hash_pair(mt_hash_text(written.at[i].name), written.at[i].kind);
    return mt_hash_pair(mt_hash_pair(command_hash, mt_array_kind(def->array)), edges);
}

uint64_t mt_def_content(const struct mt_workload *workload, const struct mt_def *def) {
    return mt_def_content_with(workload, def,
                               mt_command_hash(mt_reader_of(def->command, def->command_size)));
}

static void give_keys(struct mt_identities *identities, size_t first_def) {
    struct mt_map occurrences = {0};
    for (size_t id = first_def; id < identities->defs.count; id++) {
        const struct mt_def *def = &identities->workload->defs.at[id];
        struct mt_identity *identity = &identities->defs.at[id];
        identity->key =
            def->is_anonymous
                ? mt_hash_pair(identity->content, mt_map_tally(&occurrences, identity->content))
                : mt_hash_text(def->id);
    }
    mt_map_release(&occurrences);
}

void mt_identities_renew_keys(struct mt_identities *identities) {
    give_keys(identities, 0);
}

void mt_identities_add_new(struct mt_identities *identities, uint32_t generation) {
    const struct mt_workload *workload = identities->workload;
    size_t first_def = identities->defs.count;
    MT_RESERVE(identities->defs, workload->defs.count);
    for (size_t id = first_def; id < workload->defs.count; id++) {
        const struct mt_def *def = &workload->defs.at[id];
        struct mt_identity identity = {.content = mt_def_content(workload, def),
                                       .generation = generation};
        if (def->array)
            identity.array = mt_alloc(1, sizeof *identity.array);
        if (def->array && mt_array_kind(def->array) == MT_ELEMENTS_ITEMS) {
            identity.array->item_keys = mt_array_item_keys(def->array);
            identity.array->last_number = def->task_count;
        }
        MT_PUSH(identities->defs, identity);
    }
    give_keys(identities, first_def);
}

struct mt_identities *mt_identities_create(struct mt_workload *workload, uint32_t generation) {
    struct mt_identities *identities = mt_alloc(1, sizeof *identities);
    identities->workload = workload;
    mt_identities_add_new(identities, generation);
    return identities;
}

void mt_identities_add_copy(struct mt_identities *identities, uint32_t original) {
    struct mt_identity copy = identities->defs.at[original];
    const struct mt_array_identity *array = copy.array;
    size_t count = identities->workload->defs.at[original].task_count;
    copy.dependency_stamp = 0;
    if (array) {
        copy.array = mt_alloc(1, sizeof *copy.array);
        copy.array->last_number = array->last_number;
    }
    if (array && array->item_keys)
        copy.array->item_keys = memcpy(mt_alloc(count, sizeof *array->item_keys), array->item_keys,
                                       count * sizeof *array->item_keys);
    MT_PUSH(identities->defs, copy);
}

static void release_stamps(struct mt_array_identity *array) {
    MT_RELEASE(array->kept);
    MT_EACH (pairing, array->pairings)
        free(pairing->group_stamps);
    MT_RELEASE(array->pairings);
    array->results_stamp = 0;
}

static void release_identity(struct mt_identity *identity) {
    if (!identity->array)
        return;
    free(identity->array->item_keys);
    release_stamps(identity->array);
    free(identity->array);
}

void mt_identities_unstamp(struct mt_identities *identities, uint32_t generation) {
    MT_EACH (identity, identities->defs) {
        identity->generation = generation;
        identity->dependency_stamp = 0;
        if (identity->array)
            release_stamps(identity->array);
    }
}

void mt_identities_truncate(struct mt_identities *identities, size_t count) {
    for (; identities->defs.count > count; identities->defs.count--)
        release_identity(&MT_LAST(identities->defs));
}

void mt_identities_remove(struct mt_identities *identities, const bool *is_removed) {
    size_t kept = 0;
    MT_EACH (identity, identities->defs) {
        if (*is_removed++)
            release_identity(identity);
        else
            identities->defs.at[kept++] = *identity;
    }
    identities->defs.count = kept;
}

void mt_identities_destroy(struct mt_identities *identities) {
    if (!identities)
        return;
    mt_identities_truncate(identities, 0);
    MT_RELEASE(identities->defs);
    free(identities);
}

bool mt_identities_extend(struct mt_identities *identities, uint32_t generation,
                          struct mt_error *error) {
    struct mt_workload *workload = identities->workload;
    size_t resolved = workload->order.count;
    if (!mt_workload_resolve(workload, error))
        return false;
    mt_identities_add_new(identities, generation);
    for (size_t i = resolved; i < workload->order.count; i++)
        mt_identities_stamp(identities, workload->order.at[i]);
    return true;
}

uint64_t mt_task_element(const struct mt_identities *identities, uint32_t id, uint32_t task) {
    const struct mt_array_identity *array = identities->defs.at[id].array;
    const struct mt_def *def = &identities->workload->defs.at[id];
    if (!array)
        return 0;
    if (def->array->product)
        return mt_product_key(def->array->product, task - def->first_task);
    return array->item_keys ? array->item_keys[task - def->first_task]
                            : (uint64_t)mt_array_number(def->array, task - def->first_task);
}

uint64_t mt_task_fingerprint(const struct mt_identities *identities, uint32_t def, uint32_t task) {
    const struct mt_identity *identity = &identities->defs.at[def];
    return mt_hash_pair(mt_hash_pair(identity->key, identity->content),
                        mt_task_element(identities, def, task));
}

void mt_identities_keep(struct mt_identities *identities, uint32_t def, uint32_t task,
                        uint32_t generation) {
    struct mt_array_identity *array = identities->defs.at[def].array;
    struct mt_kept_span *last = array && array->kept.count > 0 ? &MT_LAST(array->kept) : NULL;
    if (!array)
        identities->defs.at[def].generation = generation;
    else if (last && last->generation == generation && last->first_task + last->count == task)
        last->count++;
    else
        MT_PUSH(array->kept, (struct mt_kept_span){task, 1, generation});
}

uint32_t mt_task_generation(const struct mt_identities *identities, uint32_t def, uint32_t task) {
    const struct mt_array_identity *array = identities->defs.at[def].array;
    for (size_t low = 0, high = array ? array->kept.count : 0; low < high;) {
        size_t middle = (low + high) / 2;
        const struct mt_kept_span *span = &array->kept.at[middle];
        if (task < span->first_task)
            high = middle;
        else if (task - span->first_task >= span->count)
            low = middle + 1;
        else
            return span->generation;
    }
    return identities->defs.at[def].generation;
}

static uint64_t result_stamp(const struct mt_identities *identities, uint32_t def, uint32_t task) {
    return mt_hash_pair(mt_task_fingerprint(identities, def, task),
                        mt_task_generation(identities, def, task));
}

/* Stamps are summed, so that the order of elements and of dependencies means nothing. */
static uint64_t results_stamp(struct mt_identities *identities, uint32_t id) {
    const struct mt_def *def = &identities->workload->defs.at[id];
    struct mt_array_identity *array = identities->defs.at[id].array;
    if (!array)
        return result_stamp(identities, id, def->first_task);
    /* An empty array passes on what it waits for. */
    if (def->task_count == 0)
        return mt_hash_pair(identities->defs.at[id].dependency_stamp, 0);
    if (array->results_stamp == 0)
        for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++)
            array->results_stamp += result_stamp(identities, id, task);
    return array->results_stamp;
}

/* A lone partner gives the same stamp as it does by position, so adding `on` reruns nothing. */
static uint64_t group_stamp(const struct mt_identities *identities, const struct mt_edge *edge,
                            uint32_t group) {
    struct mt_partners members = mt_join_members(
        &edge->join->from, group, identities->workload->defs.at[edge->from].first_task);
    uint64_t stamp = 0;
    for (uint32_t i = 0; i < members.count; i++)
        stamp += result_stamp(identities, edge->from, mt_partner_at(members, i));
    return stamp;
}

static void add_pairing(struct mt_identities *identities, uint32_t index) {
    const struct mt_edge *edge = &identities->workload->edges.at[index];
    struct mt_identity *identity = &identities->defs.at[edge->to];
    if (!identity->array) {
        identity->dependency_stamp += group_stamp(identities, edge, edge->join->to.group_of[0]);
        return;
    }
    struct mt_pairing pairing = {.edge = index};
    if (edge->join) {
        pairing.group_stamps = mt_alloc(edge->join->group_count, sizeof *pairing.group_stamps);
        for (uint32_t group = 0; group < edge->join->group_count; group++)
            pairing.group_stamps[group] = group_stamp(identities, edge, group);
    }
    MT_PUSH(identity->array->pairings, pairing);
}

void mt_identities_stamp(struct mt_identities *identities, uint32_t id) {
    const struct mt_def *def = &identities->workload->defs.at[id];
    struct mt_identity *identity = &identities->defs.at[id];
    for (uint32_t index = def->first_edge; index < def->first_edge + def->edge_count; index++) {
        const struct mt_edge *edge = &identities->workload->edges.at[index];
        if (edge->kind == MT_AFTER_EACH)
            add_pairing(identities, index);
        else if (edge->from_task == MT_NONE)
            identity->dependency_stamp += results_stamp(identities, edge->from);
        else
            identity->dependency_stamp += result_stamp(identities, edge->from, edge->from_task);
    }
}

uint64_t mt_task_dependency_stamp(const struct mt_identities *identities, uint32_t def,
                                  uint32_t task) {
    const struct mt_identity *identity = &identities->defs.at[def];
    const struct mt_def *defs = identities->workload->defs.at;
    uint64_t stamp = identity->dependency_stamp;
    for (size_t i = 0; identity->array && i < identity->array->pairings.count; i++) {
        const struct mt_pairing *pairing = &identity->array->pairings.at[i];
        const struct mt_edge *edge = &identities->workload->edges.at[pairing->edge];
        if (!edge->join) {
            stamp += result_stamp(identities, edge->from,
                                  mt_def_partner(&defs[def], task, &defs[edge->from]));
            continue;
        }
        uint32_t group = edge->join->to.group_of[task - defs[def].first_task];
        stamp += group == MT_NONE ? 0 : pairing->group_stamps[group];
    }
    return stamp;
}
