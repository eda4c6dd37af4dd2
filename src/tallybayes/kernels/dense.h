/* Loops over arrays of numbers. Input is float32 or float64; every sum is float64. */
#ifndef TB_DENSE_H
#define TB_DENSE_H

#include "base.h"

/* Rows side by side in memory. NaN is a missing value. */
typedef struct {
    const void *data;
    size_t rows, width;
    int single; /* float32 */
} Matrix;

/* Classes x columns each. */
typedef struct {
    double *weight, *mean, *scatter;
} Moments;

/* Add the rows to their classes' moments. TB_NOT_FINITE if a value or its square is infinite. */
int dense_moments(Matrix x, const int32_t *classes, const double *weights, size_t n_classes, Moments into);

/* out[row, c] += sum over the row's values of constant[c, j] - (slope[c, j] * (x - centre[j]) + offset[c, j])^2.
 * TB_NOT_FINITE if a value is infinite. */
int dense_gaussian(Matrix x, const double *centre, const double *slope, const double *offset, const double *constant,
                   size_t n_classes, double *out);

/* out[row, c] += sum over the row's values of constant[c, j] + slope[c, j] * x. */
int dense_linear(Matrix x, const double *slope, const double *constant, size_t n_classes, double *out);

/* Turn each row of scores into probabilities, or their logarithms. */
void dense_normalise(double *scores, size_t rows, size_t n_classes, int logarithms);

#endif
