/* Plain loops of fixed length, which the compiler vectorises. Sums run in one order and nothing is
 * fused, so SSE and AVX2 give the same bits. */
#include "neural/matrix.h"

#include <math.h>

#define EACH_COLUMN for (size_t column = 0; column < MT_BLOCK; column++)

/* Two rows at a time, whose sums stay in registers. An odd last row is done twice. */
MT_VECTORISED void mt_multiply_add(float *sum, struct mt_matrix left, const float *right) {
    for (size_t row = 0; row < left.rows; row += 2) {
        size_t next = row + 1 < left.rows ? row + 1 : row;
        float upper[MT_BLOCK], lower[MT_BLOCK];
        EACH_COLUMN {
            upper[column] = sum[row * MT_BLOCK + column];
            lower[column] = sum[next * MT_BLOCK + column];
        }
        for (size_t i = 0; i < left.columns; i++) {
            float x = left.at[row * left.row_stride + i * left.column_stride],
                  y = left.at[next * left.row_stride + i * left.column_stride];
            EACH_COLUMN {
                upper[column] += x * right[i * MT_BLOCK + column];
                lower[column] += y * right[i * MT_BLOCK + column];
            }
        }
        EACH_COLUMN
            sum[row * MT_BLOCK + column] = upper[column];
        EACH_COLUMN
            sum[next * MT_BLOCK + column] = lower[column];
    }
}

MT_VECTORISED void mt_dot_rows(float *restrict products, const float *rows, size_t count,
                               const float *block) {
    /* The vectors are explicit, or compilers vectorise the outer loop, which is 4 times slower. */
    typedef float four __attribute__((vector_size(16), aligned(4), may_alias));
    const four *by = (const four *)block;
    for (size_t row = 0; row < count; row++) {
        const four *at = (const four *)(rows + row * MT_BLOCK);
        four sums = at[0] * by[0];
        for (size_t i = 1; i < MT_BLOCK / 4; i++)
            sums += at[i] * by[i];
        products[row] = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    }
}

MT_VECTORISED void mt_add_scaled(float *restrict sum, const float *restrict block, float factor) {
    EACH_COLUMN
        sum[column] += factor * block[column];
}

MT_VECTORISED void mt_rectify(float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = values[i] > 0 ? values[i] : 0;
}

MT_VECTORISED void mt_rectify_slopes(float *restrict slopes, const float *restrict values,
                                     size_t count) {
    for (size_t i = 0; i < count; i++)
        slopes[i] = values[i] > 0 ? slopes[i] : 0;
}

MT_VECTORISED void mt_squash(float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] /= 1 + fabsf(values[i]);
}
