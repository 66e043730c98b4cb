/* A network spends its time in these vectorised loops. A block is a row of MT_BLOCK floats. */
#ifndef MT_NEURAL_MATRIX_H
#define MT_NEURAL_MATRIX_H

#include <stdlib.h> /* which also defines __GLIBC__ */

/* Compiles a function for AVX2 too, and picks when the program is loaded. */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__) &&       \
    __GNUC__ >= 6
#define MT_VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define MT_VECTORISED
#endif

enum { MT_BLOCK = 32 }; /* the units of a layer */

/* A view with strides, so that a transpose costs nothing. */
struct mt_matrix {
    const float *at;
    size_t rows, columns, row_stride, column_stride;
};

static inline struct mt_matrix mt_matrix_of(const float *at, size_t rows, size_t columns,
                                            size_t row_stride) {
    return (struct mt_matrix){at, rows, columns, row_stride, 1};
}

static inline struct mt_matrix mt_transposed(struct mt_matrix matrix) {
    return (struct mt_matrix){matrix.at, matrix.columns, matrix.rows, matrix.column_stride,
                              matrix.row_stride};
}

/* sum += left × right. Each row of `sum` and of `right` is one block. */
void mt_multiply_add(float *sum, struct mt_matrix left, const float *right);
/* The products of one block with each of `count` rows of one block. */
void mt_dot_rows(float *products, const float *rows, size_t count, const float *block);
void mt_add_scaled(float *sum, const float *block, float factor);
void mt_rectify(float *values, size_t count);
/* Zeroes the slopes where the rectified values are zero. */
void mt_rectify_slopes(float *slopes, const float *values, size_t count);
/* x / (1 + |x|), which keeps any input between -1 and 1. */
void mt_squash(float *values, size_t count);

#endif
