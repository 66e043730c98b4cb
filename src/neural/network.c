/* Two rectified layers and a linear output. The recurrent kind adds an Elman layer over the last
 * decisions, whose state shifts the first layer's biases. */
#include "neural/network.h"

#include <math.h>
#include <string.h>

enum { UNITS = MT_BLOCK, ALIGNMENT = 64 };

const char *const mt_network_names[] = {"dense", "recurrent", "dqts", NULL};

struct mt_network *mt_network_create(enum mt_network_kind kind) {
    struct mt_network *network = mt_alloc(1, sizeof *network);
    size_t inputs = kind == MT_NETWORK_DQTS ? MT_DQTS_INPUTS : MT_INPUTS;
    *network = (struct mt_network){.kind = kind, .inputs = inputs};
    float **views[] = {&network->first,     &network->second,      &network->output,
                       &network->memory_in, &network->memory_loop, &network->memory_out};
    size_t rows[] = {inputs + 1, UNITS + 1, 1, inputs + 1, UNITS, UNITS};
    size_t layers = kind == MT_NETWORK_RECURRENT ? 6 : 3;
    for (size_t layer = 0; layer < layers; layer++)
        network->count += rows[layer] * UNITS;
    char *bytes = network->allocation = mt_alloc(network->count * sizeof(float) + ALIGNMENT, 1);
    float *next = network->weights = (float *)(void *)(bytes + -(uintptr_t)bytes % ALIGNMENT);
    for (size_t layer = 0; layer < layers; next += rows[layer++] * UNITS)
        *views[layer] = next;
    return network;
}

struct mt_network *mt_network_copy(const struct mt_network *network) {
    struct mt_network *copy = mt_network_create(network->kind);
    mt_network_assign(copy, network);
    return copy;
}

void mt_network_destroy(struct mt_network *network) {
    if (network)
        free(network->allocation);
    free(network);
}

void mt_network_assign(struct mt_network *to, const struct mt_network *from) {
    MT_ASSERT(to->kind == from->kind);
    memcpy(to->weights, from->weights, from->count * sizeof(float));
}

static void randomize(float *layer, size_t rows, double bound, struct mt_random *random) {
    for (size_t i = 0; i < rows * UNITS; i++)
        layer[i] = (float)mt_random_between(random, -bound, bound);
}

/* The bounds keep a signal's size about the same from layer to layer. */
void mt_network_randomize(struct mt_network *network, struct mt_random *random) {
    randomize(network->first, network->inputs, 0.6, random);
    randomize(network->second, UNITS, 0.4, random);
    randomize(network->output, 1, 0.15, random);
    if (network->kind != MT_NETWORK_RECURRENT)
        return;
    randomize(network->memory_in, network->inputs, 0.3, random);
    randomize(network->memory_loop, UNITS, 0.2, random);
    randomize(network->memory_out, UNITS, 0.05, random);
}

static void apply_layer(float *out, struct mt_matrix in, const float *layer, const float *biases) {
    for (size_t row = 0; row < in.rows; row++)
        memcpy(out + row * UNITS, biases, UNITS * sizeof *out);
    mt_multiply_add(out, in, layer);
}

static struct mt_matrix blocks(const float *values, size_t rows) {
    return mt_matrix_of(values, rows, UNITS, UNITS);
}

static struct mt_matrix history_of(const struct mt_observation *seen) {
    return mt_matrix_of(seen->history[0], MT_HISTORY, MT_INPUTS, MT_INPUTS);
}

static void remember(const struct mt_network *network, const struct mt_observation *seen,
                     struct mt_pass *pass, float *biases) {
    memset(pass->memory[0], 0, sizeof pass->memory[0]);
    apply_layer(pass->memory[1], history_of(seen), network->memory_in,
                network->memory_in + MT_INPUTS * UNITS);
    for (size_t step = 1; step <= MT_HISTORY; step++) {
        mt_multiply_add(pass->memory[step], blocks(pass->memory[step - 1], 1),
                        network->memory_loop);
        mt_squash(pass->memory[step], UNITS);
    }
    mt_multiply_add(biases, blocks(pass->memory[MT_HISTORY], 1), network->memory_out);
}

void mt_network_forward(const struct mt_network *network, const struct mt_observation *seen,
                        struct mt_pass *pass) {
    size_t rows = seen->count;
    float biases[UNITS];
    memcpy(biases, network->first + network->inputs * UNITS, sizeof biases);
    if (network->kind == MT_NETWORK_RECURRENT)
        remember(network, seen, pass, biases);
    apply_layer(pass->first[0], mt_matrix_of(seen->rows[0], rows, network->inputs, MT_INPUTS),
                network->first, biases);
    mt_rectify(pass->first[0], rows * UNITS);
    apply_layer(pass->second[0], blocks(pass->first[0], rows), network->second,
                network->second + UNITS * UNITS);
    mt_rectify(pass->second[0], rows * UNITS);
    mt_dot_rows(pass->values, pass->second[0], rows, network->output);
}

/* Adds to a layer's gradient, biases included, given the slopes at its outputs. */
static void add_layer_gradient(float *gradient, struct mt_matrix in, const float *slopes) {
    mt_multiply_add(gradient, mt_transposed(in), slopes);
    for (size_t row = 0; row < in.rows; row++)
        mt_add_scaled(gradient + in.columns * UNITS, slopes + row * UNITS, 1);
}

static void remember_backward(const struct mt_network *network, const struct mt_observation *seen,
                              const struct mt_pass *pass, const float *at_biases,
                              struct mt_network *gradient) {
    float slopes[MT_HISTORY + 1][UNITS];
    mt_multiply_add(gradient->memory_out, mt_transposed(blocks(pass->memory[MT_HISTORY], 1)),
                    at_biases);
    mt_dot_rows(slopes[MT_HISTORY], network->memory_out, UNITS, at_biases);
    for (size_t step = MT_HISTORY; step > 0; step--) {
        for (size_t unit = 0; unit < UNITS; unit++) {
            float room = 1 - fabsf(pass->memory[step][unit]);
            slopes[step][unit] *= room * room;
        }
        mt_dot_rows(slopes[step - 1], network->memory_loop, UNITS, slopes[step]);
    }
    mt_multiply_add(gradient->memory_loop, mt_transposed(blocks(pass->memory[0], MT_HISTORY)),
                    slopes[1]);
    add_layer_gradient(gradient->memory_in, history_of(seen), slopes[1]);
}

void mt_network_backward(const struct mt_network *network, const struct mt_observation *seen,
                         const struct mt_pass *pass, const float *slopes,
                         struct mt_network *gradient) {
    size_t rows = 0; /* those with a slope, packed */
    float inputs[MT_MOST_PAIRS][MT_INPUTS], first[MT_MOST_PAIRS][UNITS],
        at_first[MT_MOST_PAIRS][UNITS], at_second[MT_MOST_PAIRS][UNITS], at_biases[UNITS] = {0};
    for (size_t row = 0; row < seen->count; row++) {
        if (slopes[row] == 0)
            continue;
        memcpy(inputs[rows], seen->rows[row], sizeof inputs[rows]);
        memcpy(first[rows], pass->first[row], sizeof first[rows]);
        mt_add_scaled(gradient->output, pass->second[row], slopes[row]);
        memset(at_second[rows], 0, sizeof at_second[rows]);
        mt_add_scaled(at_second[rows], network->output, slopes[row]);
        mt_rectify_slopes(at_second[rows], pass->second[row], UNITS);
        mt_dot_rows(at_first[rows], network->second, UNITS, at_second[rows]);
        mt_rectify_slopes(at_first[rows], first[rows], UNITS);
        mt_add_scaled(at_biases, at_first[rows], 1);
        rows++;
    }
    if (rows == 0)
        return;
    add_layer_gradient(gradient->second, blocks(first[0], rows), at_second[0]);
    add_layer_gradient(gradient->first, mt_matrix_of(inputs[0], rows, network->inputs, MT_INPUTS),
                       at_first[0]);
    if (network->kind == MT_NETWORK_RECURRENT)
        remember_backward(network, seen, pass, at_biases, gradient);
}

uint32_t mt_best_value(const float *values, uint32_t count) {
    uint32_t best = 0;
    for (uint32_t i = 1; i < count; i++)
        best = values[i] > values[best] ? i : best;
    return best;
}

float mt_softmax(const float *values, uint32_t count, float temperature, float *shares) {
    float top = values[mt_best_value(values, count)], sum = 0;
    for (uint32_t i = 0; i < count; i++) {
        float gap = (values[i] - top) / temperature;
        sum += shares[i] = gap > -20 ? expf(gap) : 0; /* denormal numbers are slow */
    }
    for (uint32_t i = 0; i < count; i++)
        shares[i] /= sum;
    return top / temperature + logf(sum);
}

uint32_t mt_draw_share(const float *shares, uint32_t count, struct mt_random *random) {
    double left = mt_random_between(random, 0, 1);
    for (uint32_t i = 0; i < count; i++)
        if ((left -= shares[i]) < 0)
            return i;
    return mt_best_value(shares, count);
}
