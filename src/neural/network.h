/* The Q-network. It scores each (task, agent) pair with the same weights, so one model serves any
 * number of tasks and agents; an action that is not allowed simply has no row. */
#ifndef MT_NEURAL_NETWORK_H
#define MT_NEURAL_NETWORK_H

#include "base/mem.h"
#include "base/random.h"
#include "neural/matrix.h"

/* Model files store these numbers. */
enum mt_network_kind { MT_NETWORK_DENSE, MT_NETWORK_RECURRENT, MT_NETWORK_DQTS, MT_NETWORK_KINDS };
extern const char *const mt_network_names[MT_NETWORK_KINDS + 1];

enum {
    MT_MOST_PAIRS = 20,
    MT_INPUTS = 64,
    MT_DQTS_INPUTS = 32,
    MT_HISTORY = 4, /* the decisions that the recurrent network looks back on */
};

/* A value is in units of this fraction of the makespan. Only differences between the values of one
 * decision mean anything. */
#define MT_VALUE_UNIT 0.00015

struct mt_observation {
    uint32_t count;
    float history[MT_HISTORY][MT_INPUTS]; /* the rows last chosen, oldest first */
    float rows[MT_MOST_PAIRS][MT_INPUTS];
};

/* Gradients and Adam's moments have this shape too. */
struct mt_network {
    enum mt_network_kind kind;
    size_t count;
    float *weights; /* aligned for vectors, within `allocation` */
    void *allocation;
    /* Views of `weights`. A layer's matrix has a row per input, and then a row of biases. */
    size_t inputs;
    float *first, *second, *output;
    float *memory_in, *memory_loop, *memory_out; /* recurrent only; the last two have no biases */
};

struct mt_network *mt_network_create(enum mt_network_kind kind); /* all zero */
struct mt_network *mt_network_copy(const struct mt_network *network);
void mt_network_destroy(struct mt_network *network);
void mt_network_assign(struct mt_network *to, const struct mt_network *from); /* of one kind */
void mt_network_randomize(struct mt_network *network, struct mt_random *random);

/* The values that a forward pass computed, and the activations that the backward pass needs. */
struct mt_pass {
    float memory[MT_HISTORY + 1][MT_BLOCK];
    float first[MT_MOST_PAIRS][MT_BLOCK], second[MT_MOST_PAIRS][MT_BLOCK];
    float values[MT_MOST_PAIRS];
};

void mt_network_forward(const struct mt_network *network, const struct mt_observation *seen,
                        struct mt_pass *pass);
/* Adds the gradient of a loss whose slopes by value are given. Rows of slope 0 cost nothing. */
void mt_network_backward(const struct mt_network *network, const struct mt_observation *seen,
                         const struct mt_pass *pass, const float *slopes,
                         struct mt_network *gradient);

uint32_t mt_best_value(const float *values, uint32_t count); /* the first of equals */
/* Fills the softmax of values / temperature, and returns the logarithm of its denominator. */
float mt_softmax(const float *values, uint32_t count, float temperature, float *shares);
uint32_t mt_draw_share(const float *shares, uint32_t count, struct mt_random *random);

#endif
