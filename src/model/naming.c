#include "model/naming.h"

#include "base/hash.h"
#include "base/text.h"
#include "model/item.h"
#include "model/product.h"

#include <string.h>

enum { MOST_CONSIDERED_FOR_SUGGESTION = 100000 };

/* The first named column is the leftmost. If nothing matches there, it is taken to be the one that
 * the task's text names first. */
enum rank { BEST, SECOND_BEST, RANK_COUNT };

/* In a product, the spans come again after every `period` elements. */
struct matches {
    mt_spans spans;
    uint32_t period;
};

/* A reading takes one name for an array's id, a dot, and a text. Both may hold dots, so a name can
 * have several readings. */
struct reading {
    size_t name;
    struct mt_span array;
    const char *text;
    struct matches matches[RANK_COUNT];
};

struct search {
    const struct mt_task_source *source;
    const char *const *names;
    MT_VEC(struct reading) readings;
    struct mt_map by_text; /* the readings of the array that is being searched */
    size_t most_pairs;     /* of NAME=VALUE, in any of those */
    struct mt_item item;
    mt_buf scratch;
};

static bool read_item(struct search *search, uint32_t def, uint32_t task,
                      struct mt_instance *instance) {
    if (!search->source->instance(search->source->run, def, task, instance))
        return false;
    mt_item_read(&search->item, instance);
    return search->item.text != NULL;
}

static void add_readings(struct search *search, size_t name) {
    const char *text = search->names[name];
    for (const char *dot = text; (dot = strchr(dot, '.')); dot++) {
        char *id = mt_strndup(text, (size_t)(dot - text));
        struct reading reading = {.name = name, .text = dot + 1};
        struct mt_instance last;
        if (search->source->find_def(search->source->run, id, &reading.array) &&
            reading.array.count > 0 &&
            read_item(search, reading.array.def, reading.array.first_task + reading.array.count - 1,
                      &last))
            MT_PUSH(search->readings, reading);
        free(id);
    }
}

/* Elements in a row that have the same values in one entry, or all of whose values are compared. */
struct stretch {
    struct mt_span span;
    uint32_t period;
    uint32_t entry; /* MT_NONE: all */
};

static void add_match(struct matches *matches, const struct stretch *stretch) {
    mt_spans *spans = &matches->spans;
    uint32_t end = spans->count > 0 ? MT_LAST(*spans).first_task + MT_LAST(*spans).count : 0;
    if (spans->count > 0 && (matches->period != stretch->period || end > stretch->span.first_task))
        return;
    matches->period = stretch->period;
    if (spans->count > 0 && end == stretch->span.first_task)
        MT_LAST(*spans).count += stretch->span.count;
    else
        MT_PUSH(*spans, stretch->span);
}

static void match(struct search *search, const char *text, enum rank rank,
                  const struct stretch *stretch) {
    uint32_t index = mt_map_get(&search->by_text, mt_hash_text(text));
    if (index < search->readings.count && strcmp(search->readings.at[index].text, text) == 0)
        add_match(&search->readings.at[index].matches[rank], stretch);
}

static void match_pair(struct search *search, const char *name, const char *value,
                       const struct stretch *stretch) {
    search->scratch.count = 0;
    mt_buf_add_text(&search->scratch, name);
    MT_PUSH(search->scratch, '=');
    mt_buf_add_text(&search->scratch, value);
    match(search, mt_buf_text(&search->scratch), BEST, stretch);
}

static bool covers(const struct stretch *stretch, const struct mt_item_value *column) {
    return column->value && (stretch->entry == MT_NONE || stretch->entry == column->entry);
}

static void match_stretch(struct search *search, struct stretch stretch) {
    const struct mt_item *item = &search->item;
    struct mt_instance instance;
    if (!read_item(search, stretch.span.def, stretch.span.first_task, &instance))
        return;
    if (item->values.count > 0 && covers(&stretch, &item->values.at[0]))
        match(search, item->values.at[0].value, BEST, &stretch);
    if (covers(&stretch, &item->first_written))
        match(search, item->first_written.value, SECOND_BEST, &stretch);
    MT_EACH (column, item->columns)
        if (search->most_pairs > 0 && covers(&stretch, column))
            match_pair(search, column->name, column->value, &stretch);
    if (stretch.entry != MT_NONE)
        return;
    match(search, item->whole, BEST, &stretch);
    if (search->most_pairs > 0) {
        match(search, item->text, BEST, &stretch);
        match_pair(search, "item", item->whole, &stretch);
    }
}

/* A range may have a billion elements, so only the one with the text's number is looked at. */
static long long number_in(const struct reading *reading) {
    const char *equals = strrchr(reading->text, '=');
    return strtoll(equals ? equals + 1 : reading->text, NULL, 10);
}

static struct stretch one_element(struct mt_span array, uint32_t task) {
    return (struct stretch){{array.def, task, 1}, array.count, MT_NONE};
}

static void match_number(struct search *search, const struct reading *reading, const char *id) {
    char *element = mt_format("%s.%lld", id, number_in(reading));
    struct mt_span span;
    struct mt_error unused;
    if (search->source->find_id(search->source->run, element, &span, &unused) &&
        span.def == reading->array.def)
        match_stretch(search, one_element(reading->array, span.first_task));
    free(element);
}

static void match_value(struct search *search, struct mt_span array,
                        const struct mt_product *product, uint32_t index, uint32_t value) {
    const struct mt_entry *entry = &product->entries.at[index];
    if (value != MT_NONE)
        match_stretch(search, (struct stretch){{array.def, array.first_task + value * entry->stride,
                                                entry->stride},
                                               entry->stride * entry->values->count,
                                               index});
}

/* Looks at each value of each entry once, and not at each combination. */
static void search_product(struct search *search, const struct mt_product *product, size_t first,
                           size_t end) {
    struct mt_span array = search->readings.at[first].array;
    for (uint32_t entry = 0; entry < product->entries.count; entry++) {
        const struct mt_array *values = product->entries.at[entry].values;
        for (uint32_t value = 0; value < values->items.count; value++)
            match_value(search, array, product, entry, value);
        for (size_t i = first; values->ranges.count > 0 && i < end; i++)
            match_value(search, array, product, entry,
                        mt_array_position(values, number_in(&search->readings.at[i])));
    }
}

static void search_array(struct search *search, size_t first, size_t end) {
    struct mt_span array = search->readings.at[first].array;
    search->most_pairs = 0;
    for (size_t i = first; i < end; i++) {
        const char *text = search->readings.at[i].text;
        mt_map_put(&search->by_text, mt_hash_text(text), (uint32_t)i);
        size_t pairs = 0;
        for (; *text; text++)
            pairs += *text == '=';
        search->most_pairs = MT_MAX(search->most_pairs, pairs);
    }
    struct mt_instance last = {0};
    read_item(search, array.def, array.first_task + array.count - 1, &last);
    if (last.product && search->most_pairs <= 1)
        search_product(search, last.product->product, first, end);
    else if (last.product || last.item)
        for (uint32_t i = 0; i < array.count; i++)
            match_stretch(search, one_element(array, array.first_task + i));
    else
        for (size_t i = first; i < end; i++)
            match_number(search, &search->readings.at[i], last.def_id);
    mt_map_release(&search->by_text);
}

static int compare_arrays(const void *a, const void *b) {
    return MT_COMPARE(((const struct reading *)a)->array.def,
                      ((const struct reading *)b)->array.def);
}

static int compare_names(const void *a, const void *b) {
    const struct reading *one = a, *other = b;
    return one->name != other->name ? MT_COMPARE(one->name, other->name)
                                    : MT_COMPARE(one->text, other->text);
}

static void search_arrays(struct search *search) {
    struct reading *readings = search->readings.at;
    size_t count = search->readings.count;
    mt_sort(readings, count, sizeof *readings, compare_arrays);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && readings[end].array.def == readings[first].array.def)
            end++;
        search_array(search, first, end);
    }
    mt_sort(readings, count, sizeof *readings, compare_names);
}

static int id_length(const struct search *search, const struct reading *reading) {
    return (int)(reading->text - 1 - search->names[reading->name]);
}

/* Fails with the nearest item of the array, if one is near. */
static bool fail_with_nearest(struct search *search, const struct reading *reading,
                              struct mt_error *error) {
    const char *name = search->names[reading->name];
    struct mt_suggestion near = {.typed = reading->text};
    char *best = NULL;
    for (uint32_t i = 0, step = 1;
         i < reading->array.count && i / step < MOST_CONSIDERED_FOR_SUGGESTION; i += step) {
        const struct mt_item *item = &search->item;
        struct mt_instance instance;
        if (!read_item(search, reading->array.def, reading->array.first_task + i, &instance) ||
            (!instance.item && !instance.product))
            break;
        step = instance.product ? instance.product->product->entries.at[0].stride : 1;
        const char *known = item->values.count > 0 ? item->values.at[0].value : item->whole;
        mt_suggestion_consider(&near, known);
        if (near.best == known) {
            free(best);
            near.best = best = mt_strdup(known);
        }
    }
    if (best)
        mt_error_set(error, "unknown task \"%.200s\"; did you mean \"%.*s.%s\"?", name,
                     id_length(search, reading), name, best);
    else
        mt_error_set(error, "unknown task \"%.200s\": the array has no such element or item", name);
    free(best);
    return false;
}

static void warn_of_item(struct search *search, const struct reading *reading, struct mt_span by_id,
                         mt_strings *warnings) {
    const struct matches *matches = &reading->matches[BEST];
    if (matches->spans.count == 0)
        return;
    struct mt_span other = matches->spans.at[0];
    if (mt_spans_count(&matches->spans) == 1 && matches->period == reading->array.count &&
        other.first_task == by_id.first_task)
        return;
    const char *name = search->names[reading->name];
    struct mt_instance instance;
    mt_buf text = {0};
    mt_buf_printf(&text, "warning: %s is taken for an id", name);
    if (by_id.count == 1 && read_item(search, by_id.def, by_id.first_task, &instance))
        mt_buf_printf(&text, ", that of the item %.200s", search->item.text);
    read_item(search, other.def, other.first_task, &instance);
    mt_buf_printf(&text, "; for the item %s, write %.*s.%s=%s", reading->text,
                  id_length(search, reading), name,
                  search->item.values.count > 0 ? search->item.values.at[0].name : "item",
                  reading->text);
    MT_PUSH(*warnings, mt_buf_text(&text));
}

static const struct matches *best_matches(const struct reading *reading) {
    return &reading->matches[reading->matches[BEST].spans.count > 0 ? BEST : SECOND_BEST];
}

/* Chooses among the name's readings, which lie from `first` up to `end`. */
static bool choose(struct search *search, const char *name, size_t first, size_t end,
                   struct mt_named *named, struct mt_error *error) {
    const struct mt_task_source *source = search->source;
    const struct reading *chosen = NULL, *rival = NULL;
    for (size_t i = first; i < end; i++) {
        if (best_matches(&search->readings.at[i])->spans.count > 0) {
            rival = chosen;
            chosen = &search->readings.at[i];
        }
    }
    struct mt_span span;
    int64_t number;
    /* Looking for an id that is not there is slow, since it looks for a near one. */
    bool may_be_id = !chosen || mt_element_id_split(name, &number) > 0 ||
                     source->find_def(source->run, name, &span);
    if (may_be_id && source->find_id(source->run, name, &span, error)) {
        MT_PUSH(named->spans, span);
        if (chosen)
            warn_of_item(search, chosen, span, &named->warnings);
        return true;
    }
    if (!chosen)
        return first < end && fail_with_nearest(search, &search->readings.at[end - 1], error);
    if (rival)
        return mt_fail(error,
                       "\"%.200s\" names an item of %.*s and one of %.*s; use the element's id",
                       name, id_length(search, rival), name, id_length(search, chosen), name);
    const struct matches *matches = best_matches(chosen);
    for (uint32_t shift = 0; shift < chosen->array.count; shift += matches->period)
        MT_EACH (match, matches->spans)
            MT_PUSH(named->spans,
                    (struct mt_span){match->def, match->first_task + shift, match->count});
    return true;
}

bool mt_find_named(const struct mt_task_source *source, const char *const *names, size_t count,
                   struct mt_named *named, struct mt_error *error) {
    struct search search = {.source = source, .names = names};
    struct mt_names seen = {0};
    MT_VEC(size_t) distinct = {0};
    for (size_t name = 0; name < count; name++) {
        if (mt_names_intern(&seen, names[name]) == distinct.count) {
            MT_PUSH(distinct, name);
            add_readings(&search, name);
        }
    }
    search_arrays(&search);
    bool valid = true;
    for (size_t i = 0, first = 0, end = 0; valid && i < distinct.count; i++, first = end) {
        while (end < search.readings.count && search.readings.at[end].name == distinct.at[i])
            end++;
        valid = choose(&search, names[distinct.at[i]], first, end, named, error);
    }
    MT_EACH (reading, search.readings)
        for (int rank = 0; rank < RANK_COUNT; rank++)
            MT_RELEASE(reading->matches[rank].spans);
    MT_RELEASE(search.readings);
    MT_RELEASE(search.scratch);
    mt_item_release(&search.item);
    MT_RELEASE(distinct);
    mt_names_release(&seen);
    return valid;
}

static bool find_def(const void *run, const char *id, struct mt_span *span) {
    const struct mt_workload *workload = run;
    uint32_t def = mt_workload_def_named(workload, id);
    if (def != MT_NONE)
        *span = (struct mt_span){def, workload->defs.at[def].first_task,
                                 workload->defs.at[def].task_count};
    return def != MT_NONE;
}

static bool find_id(const void *workload, const char *id, struct mt_span *span,
                    struct mt_error *error) {
    return mt_workload_find(workload, id, span, error);
}

static bool instance_of(const void *run, uint32_t def, uint32_t task,
                        struct mt_instance *instance) {
    const struct mt_workload *workload = run;
    *instance = mt_instance_of(&workload->defs.at[def], task, 1);
    return true;
}

bool mt_workload_find_named(const struct mt_workload *workload, const char *const *names,
                            size_t count, struct mt_named *named, struct mt_error *error) {
    return mt_find_named(&(struct mt_task_source){workload, find_def, find_id, instance_of}, names,
                         count, named, error);
}

void mt_named_release(struct mt_named *named) {
    MT_RELEASE(named->spans);
    mt_strings_release(&named->warnings);
}

uint32_t mt_spans_count(const mt_spans *spans) {
    uint32_t count = 0;
    MT_EACH (span, *spans)
        count += span->count;
    return count;
}
