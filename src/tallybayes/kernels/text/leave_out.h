/* Scoring rows against the counts as they would be without those rows. */
#ifndef TB_LEAVE_OUT_H
#define TB_LEAVE_OUT_H

#include "formulas.h"

/* The rows to score, each without `copies` of itself, and where their results go. */
typedef struct {
    Rows rows; /* No row may have an id twice. */
    const int32_t *classes;
    const double *copies;
    const int64_t *order; /* The rows to visit. Those of one class and copies should be neighbours. */
    size_t n_ordered;
    const int64_t *lengths;
    double damping;  /* With `lengths`, the arguments of `damped`. */
    double *scores;  /* terms x rows x classes */
    double *known;   /* How much of each row the other rows know. */
    double *gone;    /* How many features only it has. */
    double *scales;  /* What its scores were multiplied by, for damping. */
} LeftOut;

/* MULTINOMIAL and COMPLEMENT scores are complete, with the constants of a distribution over the table's
 * features. BERNOULLI ones lack theirs, but take the row's counts out of the sum over absent features. */
int leave_out(const Counts *counts, size_t n_ids, Blend *blend, const LeftOut *job);

#endif
