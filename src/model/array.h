/* An array has one task for each of its elements, which are ranges of numbers, items of text, or
 * the combinations of a product. An element has a position, from 0, and a number, which is the N in
 * its id. */
#ifndef MT_MODEL_ARRAY_H
#define MT_MODEL_ARRAY_H

#include "base/error.h"
#include "base/map.h"

enum { MT_MAX_TASKS = 1000000000 };
#define MT_MAX_ELEMENT_NUMBER INT64_C(999999999999999)

struct mt_range {
    int64_t first, step;
    uint32_t count;
    uint32_t position; /* of its first element */
};

struct mt_array {
    uint32_t count;
    MT_VEC(struct mt_range) ranges; /* ascending, with disjoint spans; empty for items */
    MT_VEC(const char *) items;     /* the texts belong to the workload */
    uint32_t *numbers;              /* of items, once a resume has changed them from position + 1 */
    struct mt_map position_by_number;
    /* The items' file and lines, if a request uses them. `source` lasts while the task is read. */
    const char *source;
    mt_ids lines;
    struct mt_table *table;     /* if the items are rows: see columns.h */
    struct mt_product *product; /* in place of ranges and items: see product.h */
};

enum mt_elements { MT_ELEMENTS_NONE, MT_ELEMENTS_RANGES, MT_ELEMENTS_ITEMS, MT_ELEMENTS_PRODUCT };

static inline enum mt_elements mt_array_kind(const struct mt_array *array) {
    if (!array)
        return MT_ELEMENTS_NONE;
    if (array->product)
        return MT_ELEMENTS_PRODUCT;
    return array->ranges.count > 0 ? MT_ELEMENTS_RANGES : MT_ELEMENTS_ITEMS;
}

struct mt_array *mt_array_of_ranges(const char *text, struct mt_error *error);
/* Returns the width of the widest zero-padded number in ranges such as "001-100", or 0. */
size_t mt_ranges_padding(const char *text);
void mt_array_add_item(struct mt_array *array, const char *item);
void mt_array_destroy(struct mt_array *array);

int64_t mt_array_number(const struct mt_array *array, uint32_t position);
uint32_t mt_array_position(const struct mt_array *array, int64_t number); /* or MT_NONE */
/* The position in `other` that after_each pairs with a position in `array`, or MT_NONE. */
uint32_t mt_array_paired_position(const struct mt_array *array, uint32_t position,
                                  const struct mt_array *other);
/* Takes over one distinct number per item. */
void mt_array_renumber(struct mt_array *array, uint32_t *numbers);
/* Returns a key for each item, from its text and which occurrence of it this is. For free(). */
uint64_t *mt_array_text_keys(const struct mt_array *array);
/* The same, but a row that its named columns tell from all others is known by those alone. */
uint64_t *mt_array_item_keys(const struct mt_array *array);

/* The number that an id consists of, or 0. */
uint32_t mt_id_as_number(const char *id);
/* Splits "ID.N". Returns the length of ID, or 0 if the text has another form. */
size_t mt_element_id_split(const char *id, int64_t *number);

#endif
