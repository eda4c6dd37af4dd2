/* The loops of tuning: a table's left-out scores, the weight fit's loss and its derivatives, and the search for
 * column pairs. */
#ifndef TB_TUNING_H
#define TB_TUNING_H

#include "base.h"

/* Rows to score as if the counts lacked `copies` of each. `weights` say how much each matters. */
typedef struct {
    const int32_t *codes;
    const double *copies, *weights, *class_weights;
    double weight; /* Of all classes. */
    size_t n_rows, n_classes;
} Held;

/* A result, and what it was worked out for. It starts as zeros. */
typedef struct {
    uint64_t argument; /* Its bits, inverted. */
    double value;
} Remembered;

/* If not, the caller must now set its value. */
TB_INLINE int is_remembered(Remembered *result, double argument) {
    const uint64_t before = result->argument;
    return (result->argument = ~load8((const uint8_t *)&argument)) == before;
}

/* Each row has one of the `values`, which have these `counts` (n_values x classes). Set its `scores` (rows x
 * classes), and the total that its value has without it. */
int share_scores(Held held, const double *counts, size_t n_values, const int64_t *values, double alpha, double *scores,
                 double *totals);

/* The rows' log loss by that value alone: for each of several tables of counts, with each pseudocount. */
int share_losses(Held held, const double *counts, size_t n_tables, size_t n_values, const int64_t *values,
                 const double *alphas, size_t n_alphas, double *losses);

/* For each of some joint cells of two columns, classes side by side: its counts, and those of its two cells. */
typedef struct {
    const double *joint, *first, *second;
    const double *rows; /* For each class. */
    size_t n_cells;
} PairCounts;

/* Set the `scores` (rows x classes) of rows that have these joint `cells`. */
int pair_scores(Held held, PairCounts counts, const int64_t *cells, double pseudocount, double *scores);

/* Left-out scores, and the labels that they are judged by. Rows come last, so that sums over a few
 * classes still fill vector registers. */
typedef struct {
    const float *scores; /* parts x classes x rows */
    const int32_t *codes;
    const float *weights;
    size_t n_classes, n_rows;
} Scored;

/* The logit of class c is base[c] + the sum over i of weights[i] * scores[parts[i]][c]. */
typedef struct {
    const int64_t *parts;
    const double *weights, *base;
    size_t n_parts;
} Blend;

typedef enum { NO_CURVATURE, DIAGONAL, FULL } Curvature;

/* The variables are the blend's weights, then the first `n_biases` (all or none) entries of its base.
 * All the arrays are added to, but `probabilities`, which may be NULL. */
typedef struct {
    double loss;
    double *gradient;
    double *curvature;    /* A number for each variable, or the upper triangle of a square. */
    float *probabilities; /* classes x rows */
    size_t n_biases;
    Curvature wanted;
} Derivatives;

int blend_loss(Scored scored, Blend blend, Derivatives *out);

/* Copy one part's scores, which are floats or doubles at any strides (in bytes), to out[class * out_step
 * + row], less each row's mean. */
void pack_scores(const char *scores, int doubles, ptrdiff_t row_step, ptrdiff_t class_step, size_t n_rows,
                 size_t n_classes, float *out, size_t out_step);

/* Rows whose columns have each been cut into a few cells. */
typedef struct {
    const uint8_t *cells; /* columns x rows */
    const int32_t *codes;
    const double *weights;
    size_t n_rows;
} CutRows;

/* Add to `out` the slope and the curvature of the held rows' log likelihood, in the weight of a new part
 * for columns `first` and `second`. Its counts are those of `counted`, less each held row's `copies`.
 * `probabilities` (rows x classes) are the held rows' without it. */
int pair_gain(CutRows counted, CutRows held, const double *copies, const float *probabilities, size_t n_classes,
              size_t first, size_t second, const int64_t *sizes, double pseudocount, double out[2]);

#endif
