/* From counts to the weights that scoring adds up.
 *
 * Every formula is zero where the count is, so weights are as sparse as counts. What it leaves
 * out is the same for all features, and the caller adds it once per class. */
#ifndef TB_FORMULAS_H
#define TB_FORMULAS_H

#include "weights.h"

#define MOST_TERMS 8

/* C is a class's count, T the total over classes, and p the term's number for the class. */
typedef enum {
    MULTINOMIAL, /* ln(C + alpha) - ln alpha */
    COMPLEMENT,  /* ln(T + alpha) - ln(T - C + alpha) */
    BERNOULLI,   /* MULTINOMIAL - ln(p - C + alpha) + ln(p + alpha), for a class of p rows */
    SHARE,       /* ln(1 + C / p) */
    STRONG,      /* (3 max(q - 1/K, 0))^3, with q proportional to C / p + alpha */
} Formula;

typedef struct {
    Formula formula;
    double weight, alpha;
    double *per_class;
    const double *floors; /* Per class, what stands for ln 0. Read only when alpha is 0. */
    const double *logs;   /* ln(k + alpha) for whole k below `n_logs`: most counts are small and whole. */
    uint32_t n_logs;
} Term;

/* Make `weights` the sum of the terms: for `ids`, or (if NULL) afresh for the first n. */
int formulas_weigh(Weights *weights, const Counts *counts, const Term *terms, int n_terms, const uint32_t *ids,
                   size_t n);

/* Score one row, of class `cls`, against the counts without `copies` of it. Term t adds to
 * `out + t * stride`. `*known` is how much of the row other rows know, `*gone` how many ids they lack.
 * BERNOULLI also takes the row's counts out of the caller's sum over absent features. */
int formulas_leave_out(const Counts *counts, Term *terms, int n_terms, const uint32_t *ids, const double *values,
                       size_t n, uint32_t cls, double copies, double *out, size_t stride, double *known,
                       double *gone, Buffer *scratch);

#endif
