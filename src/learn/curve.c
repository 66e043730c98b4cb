#include "learn/curve.h"

#include <inttypes.h>
#include <math.h>

#define MARGIN 0.005 /* around the ratios */

enum { WIDTH = 640, HEIGHT = 380, LEFT = 64, RIGHT = 610, TOP = 40, BOTTOM = 330, TICKS = 5 };

const struct mt_curve_point *mt_curve_best(const mt_curve *curve) {
    const struct mt_curve_point *best = curve->at;
    for (size_t i = 1; i < curve->count; i++)
        if (curve->at[i].ratio <= best->ratio || curve->at[i].episodes == curve->at[i - 1].episodes)
            best = &curve->at[i];
    return best;
}

mt_buf mt_curve_csv(const mt_curve *curve) {
    mt_buf out = {0};
    mt_buf_add_text(&out, "episodes,makespan_over_heft,worst_over_heft,mean_squared_error\n");
    MT_EACH (point, *curve)
        mt_buf_printf(&out, "%" PRIu64 ",%.5f,%.5f,%.5f\n", point->episodes, point->ratio,
                      point->worst_ratio, point->squared_error);
    return out;
}

struct axes {
    double episodes, low, high;
};

static double x_of(struct axes axes, double episodes) {
    return LEFT + (RIGHT - LEFT) * episodes / axes.episodes;
}

static double y_of(struct axes axes, double ratio) {
    return BOTTOM - (BOTTOM - TOP) * (fmin(ratio, axes.high) - axes.low) / (axes.high - axes.low);
}

static void add_grid(mt_buf *out, struct axes axes) {
    for (int tick = 0; tick <= TICKS; tick++) {
        double ratio = axes.low + (axes.high - axes.low) * tick / TICKS,
               episodes = axes.episodes * tick / TICKS;
        mt_buf_printf(out,
                      "<path d=\"M%d %.1fH%d\" stroke=\"#ddd\"/>"
                      "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%.3f</text>"
                      "<text x=\"%.1f\" y=\"%d\">%.0f</text>\n",
                      LEFT, y_of(axes, ratio), RIGHT, LEFT - 8, y_of(axes, ratio) + 4, ratio,
                      x_of(axes, episodes), BOTTOM + 18, episodes);
    }
    mt_buf_printf(out,
                  "<path d=\"M%d %.1fH%d\" stroke=\"#555\" stroke-dasharray=\"5 4\"/>"
                  "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">HEFT</text>\n",
                  LEFT, y_of(axes, 1), RIGHT, RIGHT, y_of(axes, 1) - 5);
}

mt_buf mt_curve_svg(const mt_curve *curve) {
    /* The untrained start is cut off at the top, or it would flatten the rest. */
    struct axes axes = {fmax((double)MT_LAST(*curve).episodes, 1), 1 - MARGIN, 1 + MARGIN};
    MT_EACH (point, *curve)
        axes.low = fmin(axes.low, point->ratio - MARGIN);
    for (size_t i = MT_MIN(curve->count - 1, 1); i < curve->count; i++)
        axes.high = fmax(axes.high, curve->at[i].ratio + MARGIN);
    mt_buf out = {0};
    mt_buf_printf(&out,
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\" "
                  "font-family=\"sans-serif\" font-size=\"12\" text-anchor=\"middle\">\n"
                  "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>"
                  "<text x=\"%d\" y=\"22\" font-size=\"14\">Makespan over HEFT's on the validation "
                  "set (geometric mean)</text><text x=\"%d\" y=\"%d\">episodes</text>\n",
                  WIDTH, HEIGHT, WIDTH / 2, WIDTH / 2, HEIGHT - 10);
    add_grid(&out, axes);
    mt_buf_add_text(&out,
                    "<polyline fill=\"none\" stroke=\"#1f6fb2\" stroke-width=\"2\" points=\"");
    MT_EACH (point, *curve)
        mt_buf_printf(&out, "%.1f,%.1f ", x_of(axes, (double)point->episodes),
                      y_of(axes, point->ratio));
    mt_buf_add_text(&out, "\"/>\n</svg>\n");
    return out;
}
