/* The learning curve has a point for each round. A point with the same `episodes` as the one before
 * it is the best network so far, measured again on a new validation set. */
#ifndef MT_LEARN_CURVE_H
#define MT_LEARN_CURVE_H

#include "base/buf.h"

struct mt_curve_point {
    uint64_t episodes;
    double ratio, worst_ratio; /* of greedy makespans to HEFT's: the geometric mean, and the most */
    double squared_error;      /* the mean over the round's samples */
};

typedef MT_VEC(struct mt_curve_point) mt_curve;

/* Returns the best point of the latest validation set. The curve must not be empty. */
const struct mt_curve_point *mt_curve_best(const mt_curve *curve);
mt_buf mt_curve_csv(const mt_curve *curve);
mt_buf mt_curve_svg(const mt_curve *curve);

#endif
