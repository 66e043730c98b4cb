/* Turns the position of a product's element into its number and back: see product.h. */
#include "model/product.h"

/* Numbers. */

/* The cells that a box adds to the one before it. */
struct layer {
    int64_t cells_before;
    uint32_t low[MT_MOST_ENTRIES];
    const uint32_t *high;
};

static void describe_layer(struct layer *layer, const struct mt_product *product,
                           const uint32_t *box) {
    const uint32_t *before = box == product->boxes.at ? NULL : box - product->axes.count;
    layer->cells_before = before ? mt_product_volume(product, before) : 0;
    layer->high = box;
    for (size_t axis = 0; axis < product->axes.count; axis++)
        layer->low[axis] = before && before[axis] < box[axis] ? before[axis] : 0;
}

int64_t mt_product_number(const struct mt_product *product, uint32_t position) {
    uint32_t slots[MT_MOST_ENTRIES];
    const uint32_t *box = product->boxes.at;
    for (size_t axis = 0; axis < product->axes.count; axis++) {
        const struct mt_entry *entry = &product->entries.at[product->axes.at[axis]];
        slots[axis] = mt_entry_slot_of(entry, mt_entry_value_at(entry, position));
        while (slots[axis] >= box[axis])
            box += product->axes.count;
    }
    struct layer layer;
    describe_layer(&layer, product, box);
    int64_t cell = 0;
    for (size_t axis = 0; axis < product->axes.count; axis++)
        cell = cell * (layer.high[axis] - layer.low[axis]) + slots[axis] - layer.low[axis];
    return layer.cells_before + cell + 1;
}

uint32_t mt_product_position(const struct mt_product *product, int64_t number) {
    const uint32_t *box = product->boxes.at, *end = box + product->boxes.count;
    while (box < end && mt_product_volume(product, box) < number)
        box += product->axes.count;
    if (number < 1 || box == end)
        return MT_NONE;
    struct layer layer;
    describe_layer(&layer, product, box);
    int64_t cell = number - 1 - layer.cells_before;
    uint32_t position = 0;
    for (size_t axis = product->axes.count; axis-- > 0;) {
        const struct mt_entry *entry = &product->entries.at[product->axes.at[axis]];
        uint32_t extent = layer.high[axis] - layer.low[axis];
        uint32_t value = mt_entry_value_in(entry, layer.low[axis] + (uint32_t)(cell % extent));
        if (value == MT_NONE)
            return MT_NONE;
        position += value * entry->stride;
        cell /= extent;
    }
    return position;
}
