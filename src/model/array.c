#include "model/array.h"

#include "base/hash.h"
#include "model/product.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { MOST_INTERLEAVED = 10000000 };

static int64_t last_of(const struct mt_range *range) {
    return range->first + range->step * (range->count - 1);
}

static bool take_whole(const char **text, int64_t *value) {
    const char *start = *text + strspn(*text, " ");
    if (!isdigit((unsigned char)*start))
        return false;
    char *end;
    *value = strtoll(start, &end, 10);
    *text = end + strspn(end, " ");
    return true;
}

static bool take_sign(const char **text, char sign) {
    bool found = **text == sign;
    *text += found;
    return found;
}

static bool add_range(struct mt_array *array, const char **text, struct mt_error *error) {
    int64_t first = 0, step = 1;
    bool valid = take_whole(text, &first);
    int64_t last = first;
    if (valid && take_sign(text, '-'))
        valid = take_whole(text, &last) && (!take_sign(text, ':') || take_whole(text, &step));
    if (**text == '%')
        return mt_fail(error, "use the key \"max_parallel\" instead of %%");
    if (!valid || (**text != ',' && **text != '\0'))
        return mt_fail(error, "expected numbers and ranges, such as 1-100 or 0-20:5,99");
    if (last < first)
        return mt_fail(error, "the range %" PRId64 "-%" PRId64 " runs backwards", first, last);
    if (step == 0)
        return mt_fail(error, "a step must be at least 1");
    if (MT_MAX(last, step) > MT_MAX_ELEMENT_NUMBER)
        return mt_fail(error, "numbers have at most 15 digits");
    int64_t count = (last - first) / step + 1;
    if (array->count + count > MT_MAX_TASKS)
        return mt_fail(error, "more elements than the limit of %d", MT_MAX_TASKS);
    array->count += (uint32_t)count;
    MT_PUSH(array->ranges, (struct mt_range){first, step, (uint32_t)count, 0});
    return true;
}

static int compare_ranges(const void *a, const void *b) {
    return MT_COMPARE(((const struct mt_range *)a)->first, ((const struct mt_range *)b)->first);
}

/* Returns the first range that starts inside the span of the one before, or NULL. */
static const struct mt_range *order_ranges(struct mt_array *array) {
    mt_sort(array->ranges.at, array->ranges.count, sizeof *array->ranges.at, compare_ranges);
    for (size_t i = 1; i < array->ranges.count; i++) {
        struct mt_range *range = &array->ranges.at[i];
        if (range->first <= last_of(range - 1))
            return range;
        range->position = range[-1].position + range[-1].count;
    }
    return NULL;
}

static void split_into_single_numbers(struct mt_array *array) {
    for (size_t i = array->ranges.count; i-- > 0;) {
        while (array->ranges.at[i].count > 1) {
            struct mt_range last = {last_of(&array->ranges.at[i]), 1, 1, 0};
            array->ranges.at[i].count--;
            MT_PUSH(array->ranges, last);
        }
    }
}

static bool read_ranges(struct mt_array *array, const char *text, struct mt_error *error) {
    do {
        if (!add_range(array, &text, error))
            return false;
    } while (take_sign(&text, ','));
    if (!order_ranges(array))
        return true;
    if (array->count > MOST_INTERLEAVED)
        return mt_fail(error, "ranges may overlap only in arrays of up to %d elements",
                       MOST_INTERLEAVED);
    split_into_single_numbers(array);
    const struct mt_range *repeated = order_ranges(array);
    return !repeated || mt_fail(error, "%" PRId64 " occurs twice", repeated->first);
}

struct mt_array *mt_array_of_ranges(const char *text, struct mt_error *error) {
    struct mt_array *array = mt_alloc(1, sizeof *array);
    if (read_ranges(array, text, error))
        return array;
    mt_error_prefix(error, "\"%.60s\": ", text);
    mt_array_destroy(array);
    return NULL;
}

size_t mt_ranges_padding(const char *text) {
    size_t width = 0;
    for (char sign = ','; *text; text += (sign = *text) != '\0') {
        text += strspn(text, " ");
        size_t digits = strspn(text, "0123456789");
        if (sign != ':' && *text == '0' && digits > 1)
            width = MT_MAX(width, digits);
        text += strcspn(text, ",-:");
    }
    return width;
}

void mt_array_add_item(struct mt_array *array, const char *item) {
    MT_PUSH(array->items, item);
    array->count++;
}

static void destroy_product(struct mt_product *product) {
    if (!product)
        return;
    MT_EACH (entry, product->entries) {
        mt_array_destroy(entry->values);
        free(entry->keys);
        free(entry->slots);
        free(entry->value_in_slot);
        MT_RELEASE(entry->absent);
    }
    MT_RELEASE(product->entries);
    MT_RELEASE(product->named);
    MT_RELEASE(product->by_name);
    MT_RELEASE(product->axes);
    MT_RELEASE(product->boxes);
    free(product);
}

void mt_array_destroy(struct mt_array *array) {
    if (!array)
        return;
    MT_RELEASE(array->ranges);
    MT_RELEASE(array->items);
    MT_RELEASE(array->lines);
    free(array->numbers);
    mt_map_release(&array->position_by_number);
    if (array->table)
        MT_RELEASE(array->table->columns);
    free(array->table);
    destroy_product(array->product);
    free(array);
}

/* The last range that starts at or before a number, or a position. */
static const struct mt_range *range_around(const struct mt_array *array, int64_t value,
                                           bool by_number) {
    size_t low = 0, high = array->ranges.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        const struct mt_range *range = &array->ranges.at[middle];
        *((by_number ? range->first : range->position) <= value ? &low : &high) = middle;
    }
    return &array->ranges.at[low];
}

int64_t mt_array_number(const struct mt_array *array, uint32_t position) {
    if (array->product)
        return mt_product_number(array->product, position);
    if (array->ranges.count == 0)
        return array->numbers ? array->numbers[position] : position + 1;
    const struct mt_range *range = range_around(array, position, false);
    return range->first + range->step * (position - range->position);
}

uint32_t mt_array_position(const struct mt_array *array, int64_t number) {
    if (array->product)
        return mt_product_position(array->product, number);
    if (array->numbers)
        return mt_map_get(&array->position_by_number, (uint64_t)number);
    if (array->ranges.count == 0)
        return number >= 1 && number <= array->count ? (uint32_t)number - 1 : MT_NONE;
    const struct mt_range *range = range_around(array, number, true);
    if (number < range->first || number > last_of(range) ||
        (number - range->first) % range->step != 0)
        return MT_NONE;
    return range->position + (uint32_t)((number - range->first) / range->step);
}

uint32_t mt_array_paired_position(const struct mt_array *array, uint32_t position,
                                  const struct mt_array *other) {
    int64_t place = array->ranges.count > 0 ? mt_array_number(array, position) : position + 1;
    if (other->ranges.count > 0)
        return mt_array_position(other, place);
    return place >= 1 && place <= other->count ? (uint32_t)place - 1 : MT_NONE;
}

void mt_array_renumber(struct mt_array *array, uint32_t *numbers) {
    MT_ASSERT(!array->numbers);
    uint32_t unchanged = 0;
    while (unchanged < array->count && numbers[unchanged] == unchanged + 1)
        unchanged++;
    if (unchanged == array->count) {
        free(numbers);
        return;
    }
    array->numbers = numbers;
    for (uint32_t position = 0; position < array->count; position++)
        mt_map_put(&array->position_by_number, numbers[position], position);
}

uint64_t *mt_array_text_keys(const struct mt_array *array) {
    uint64_t *keys = mt_alloc(array->items.count, sizeof *keys);
    struct mt_map occurrences = {0};
    for (size_t i = 0; i < array->items.count; i++) {
        uint64_t text_hash = mt_hash_text(array->items.at[i]);
        keys[i] = mt_hash_pair(text_hash, mt_map_tally(&occurrences, text_hash));
    }
    mt_map_release(&occurrences);
    return keys;
}

uint64_t *mt_array_item_keys(const struct mt_array *array) {
    uint64_t *keys = mt_array_text_keys(array);
    if (!array->table || array->table->names_row)
        return keys;
    struct mt_map repeats = {0};
    MT_EACH (item, array->items)
        mt_map_tally(&repeats, mt_hash_text(mt_row_named_values(*item)));
    for (size_t i = 0; i < array->items.count; i++) {
        const char *named = mt_row_named_values(array->items.at[i]);
        if (*named && mt_map_get(&repeats, mt_hash_text(named)) == 0)
            keys[i] = mt_hash_text(named);
    }
    mt_map_release(&repeats);
    return keys;
}

uint32_t mt_id_as_number(const char *id) {
    long long number =
        id[0] != '0' && id[strspn(id, "0123456789")] == '\0' ? strtoll(id, NULL, 10) : 0;
    return number < INT32_MAX ? (uint32_t)number : 0;
}

size_t mt_element_id_split(const char *id, int64_t *number) {
    const char *dot = strrchr(id, '.');
    if (!dot)
        return 0;
    size_t digits = strspn(dot + 1, "0123456789");
    if (digits == 0 || digits > 15 || dot[1 + digits] != '\0' || (dot[1] == '0' && digits > 1))
        return 0;
    *number = strtoll(dot + 1, NULL, 10);
    return (size_t)(dot - id);
}
