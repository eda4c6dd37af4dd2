/* From an id's counts to what it adds to each class's score.
 *
 * Every formula is zero where the count is, so weights are as sparse as counts. What it leaves
 * out is the same for all features, and the caller adds it once per class, times the id's gate. */
#ifndef TB_FORMULAS_H
#define TB_FORMULAS_H

#include <math.h>

#include "counts.h"
#include "lanes.h"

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
    double weight, alpha, log_alpha;
    double *per_class;
    const double *reciprocals; /* 1 / per_class, for STRONG. */
    const double *floors;      /* Per class, what stands for ln 0. Read only when alpha is 0. */
    const double *logs;        /* ln(k + alpha) for whole k below `Blend.n_logs`: most counts are small and whole. */
} Term;

/* The probability that a feature tells of the classes at all. See features/text/gate.py.
 *
 * Its log-odds is a sum with a term for each class, less the same term for all classes as one.
 * That one is numbered `n_classes` here. */
typedef struct {
    double *shares; /* Per class, then 1. NULL if every feature has a gate of 1. */
    double concentration, log_odds, unit;
    double *log_shares, *log_gammas; /* Per class, the parts of its term that do not depend on the count. */
    double *table;                   /* At count * (n_classes + 1) + class, the term for a whole count. */
    uint32_t n_counts;
} Gate;

/* Terms that are applied to the same counts. */
typedef struct {
    Term terms[MOST_TERMS];
    int n_terms;
    uint32_t n_classes, n_logs; /* No logarithms are tabulated if some alpha is 0. */
    Gate gate;
} Blend;

/* An id's counts, side by side. If `dense` there is one for every class, and else only those that are not
 * zero, with their `classes`. If `whole`, they and their total can be looked up in the terms' `logs`. */
typedef struct {
    double *restrict counts, total, own; /* `own`: the count of the class that rows were taken out of, before. */
    int32_t *restrict wholes;
    uint32_t *restrict classes, n;
    int dense, whole;
} Seen;

/* Fill in all that a gate derives from its first four members, in arrays that the caller has made. */
void gate_init(Gate *gate, uint32_t n_classes);
double gate_term(const Gate *gate, uint32_t cls, double count);
int seen_init(Seen *seen, Buffer *scratch, size_t n_classes);
/* Add the SHARE term of each of these ids to `out`, straight from its counts. Returns whether any has some. */
int formulas_add_shares(const Term *term, const Counts *counts, const uint32_t *ids, size_t n, double scale, double *out);

/* What a row's scores are multiplied by. A known feature counts in its length only as far as its gate is open. */
TB_INLINE double damped(const Gate *gate, double length, double known, double gates, double damping) {
    if (gate->shares) length += gates - known;
    return damping == 0.5 ? 1 / sqrt(length + 1) : damping ? pow(length + 1, -damping) : 1;
}

/* Most ids were seen a few times, in a few classes, so many have the same counts. Such a row is packed
 * into a number that only equal rows have, by which its values can be remembered. Other rows give 0. */
#define PATTERN_CLASSES 8 /* The most in a dense row, at a byte for each. */
#define PATTERN_CELLS 3   /* The most in a sparse row, at 17 bits for a class and 4 for its count. */

TB_INLINE uint64_t pattern_of(Row row, uint32_t n_classes) {
    uint64_t pattern = 0;
    int fits = 1;
    if (row.step == 1) {
        if (row.n > PATTERN_CLASSES) return 0;
        uint64_t beyond = 0;
        for (uint32_t c = 0; c < row.n; c++) {
            /* Adding 2^52 rounds a count to a whole number, and leaves that in the low bits. */
            const double rounder = 1ull << 52, raised = row.values[c] + rounder;
            const uint64_t count = load8((const uint8_t *)&raised) - 0x4330000000000000u;
            fits &= raised - rounder == row.values[c], beyond |= count, pattern = pattern << 8 | count;
        }
        return fits & (beyond < 128) ? pattern : 0;
    }
    if (row.n > PATTERN_CELLS || n_classes > 1 << 17) return 0;
    for (uint32_t i = 0; i < row.n; i++) {
        const double count = row_value(row, i) < 15 ? row_value(row, i) : 15.5;
        fits &= ((int)count == count) & (count > 0), pattern = pattern << 21 | row_class(row, i) << 4 | (int)count;
    }
    return fits ? pattern | (uint64_t)1 << 63 : 0;
}

/* Its place among 2 ** `bits` remembered patterns. */
TB_INLINE size_t pattern_place(uint64_t pattern, int bits) { return pattern * 0x9E3779B97F4A7C15u >> (64 - bits); }

/* Ids with the same counts share one row of values, which is worked out once and stays in the cache. */
#define SHARED_BITS 14

typedef struct {
    uint64_t pattern, place;
} Shared;

typedef TB_VECTOR(int32_t, 4) Wholes;
typedef TB_VECTOR(int64_t, 4) Flags;

/* Read a dense row with its zeros, which are cheaper to look up than to skip, if all its counts can be. */
TB_INLINE int seen_read_dense(Seen *seen, const Blend *blend, Row row, uint32_t cls, double less) {
    Lanes totals = {0};
    uint32_t c = 0;
    for (; c + LANES <= row.n; c += LANES) totals += *(Lanes *)(seen->counts + c) = *(const Lanes *)(row.values + c);
    double total = lanes_total(&totals);
    for (; c < row.n; c++) total += seen->counts[c] = row.values[c];
    if (!(total < blend->n_logs && less <= row.values[cls]) || (int32_t)less != less) return 0;
    Flags fractional = {0};
    for (c = 0; c + LANES <= row.n; c += LANES) {
        const Lanes counts = *(const Lanes *)(row.values + c);
        const Wholes wholes = *(Wholes *)(seen->wholes + c) = TB_CONVERT(counts, Wholes);
        fractional |= TB_CONVERT(wholes, Lanes) != counts;
    }
    int64_t any = 0;
    for (int lane = 0; lane < LANES; lane++) any |= TB_LANE(fractional, lane);
    for (; c < row.n; c++) any |= (seen->wholes[c] = row.values[c]) != row.values[c];
    if (any) return 0;
    seen->own = row.values[cls];
    seen->counts[cls] = seen->own - less, seen->wholes[cls] = seen->own - less;
    seen->n = row.n, seen->total = total - less;
    return seen->dense = seen->whole = 1;
}

/* Read a row of counts, with `less` taken from class `cls`. Returns whether any count is left. */
TB_INLINE int seen_read(Seen *seen, const Blend *blend, Row row, uint32_t cls, double less) {
    if (row.step == 1 && seen_read_dense(seen, blend, row, cls, less)) return seen->total > 0;
    double total = 0, fractions = 0;
    uint32_t n = 0;
    seen->own = 0;
    for (uint32_t i = 0; i < row.n; i++) {
        double count = row_value(row, i);
        seen->classes[n] = row_class(row, i);
        if (less && seen->classes[n] == cls) count = remainder_of(seen->own = count, less);
        total += seen->counts[n] = count;
        fractions += count - trunc(count);
        n += count > 0;
    }
    seen->n = n, seen->total = total, seen->dense = 0, seen->whole = !fractions && total < blend->n_logs;
    for (uint32_t i = 0; seen->whole && i < n; i++) seen->wholes[i] = seen->counts[i];
    return n > 0;
}

TB_INLINE double smoothed_log(const Blend *blend, const Term *term, double count, uint32_t cls) {
    if (count < blend->n_logs && (int32_t)count == count) return term->logs[(int32_t)count];
    return count + term->alpha > 0 ? log(count + term->alpha) : term->floors[cls];
}

/* For BERNOULLI: ln P(a feature with this count is absent), up to the class's constant. */
TB_INLINE double log_absent(const Blend *blend, const Term *term, double count, uint32_t cls) {
    return smoothed_log(blend, term, remainder_of(term->per_class[cls], count), cls);
}

/* Never quite 0, which means unknown. A sum that overflowed is not a number, and gives 1. */
TB_INLINE double gate_at(double log_odds) { return log_odds < 40 ? 1 / (1 + exp(log_odds > -600 ? -log_odds : 600)) : 1; }

#define CLASS(i) (dense ? (i) : seen->classes[i])

TB_INLINE double gate_of(const Blend *blend, const Seen *seen, const int whole, const int dense) {
    const Gate *gate = &blend->gate;
    const size_t all = blend->n_classes;
    if (!gate->shares) return 1;
    const double *table = gate->table;
    double log_odds = gate->log_odds;
#define TERM(i) table[seen->wholes[i] * (all + 1) + CLASS(i)]
    uint32_t most = whole ? 0 : UINT32_MAX, i = 0;
    if (whole && seen->total >= gate->n_counts)
        for (uint32_t j = 0; j < seen->n; j++) most = (uint32_t)seen->wholes[j] > most ? (uint32_t)seen->wholes[j] : most;
    if (most < gate->n_counts) {
        double sums[4] = {0}; /* Several, so that each addition need not wait for the last. */
        for (; i + 4 <= seen->n; i += 4)
            sums[0] += TERM(i), sums[1] += TERM(i + 1), sums[2] += TERM(i + 2), sums[3] += TERM(i + 3);
        log_odds += (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    for (; i < seen->n; i++)
        log_odds += whole && (uint32_t)seen->wholes[i] < gate->n_counts ? TERM(i) : gate_term(gate, CLASS(i), seen->counts[i]);
    log_odds -= whole && seen->total < gate->n_counts ? table[(size_t)seen->total * (all + 1) + all] : gate_term(gate, all, seen->total);
    return gate_at(log_odds);
}

/* Set `out` to `times` a term's value for each of the counts. */
TB_INLINE void apply(const Blend *blend, const Term *term, const Seen *seen, const int whole, const int dense,
                     double times, double *restrict out) {
    const double *counts = seen->counts, *logs = term->logs, total = seen->total, alpha = term->alpha;
    const int32_t *wholes = seen->wholes;
    const double log_alpha = term->log_alpha;
    const uint32_t n = seen->n;
    const Formula formula = term->formula;
    if (formula == MULTINOMIAL || formula == BERNOULLI) {
        for (uint32_t i = 0; i < n; i++)
            out[i] = times * (whole ? logs[wholes[i]] - log_alpha
                                    : smoothed_log(blend, term, counts[i], CLASS(i)) - (alpha ? log_alpha : term->floors[CLASS(i)]));
        for (uint32_t i = 0; formula == BERNOULLI && i < n; i++)
            out[i] += times * (log_absent(blend, term, 0, CLASS(i)) - log_absent(blend, term, counts[i], CLASS(i)));
    } else if (formula == COMPLEMENT) {
        const int32_t sum = whole ? total : 0;
        const double all = whole ? logs[sum] : smoothed_log(blend, term, total, 0);
        for (uint32_t i = 0; i < n; i++)
            out[i] = times * (all - (whole ? logs[sum - wholes[i]] : smoothed_log(blend, term, remainder_of(total, counts[i]), CLASS(i))));
    } else if (formula == SHARE) {
        for (uint32_t i = 0; i < n; i++) out[i] = counts[i] ? times * log1p(counts[i] / term->per_class[CLASS(i)]) : 0;
    } else {
        const double even = 1.0 / blend->n_classes, *reciprocals = term->reciprocals;
        Lanes sums = {alpha * blend->n_classes};
        uint32_t c = 0;
        for (; dense && c + LANES <= n; c += LANES) sums += *(const Lanes *)(counts + c) * *(const Lanes *)(reciprocals + c);
        double sum = lanes_total(&sums);
        for (; c < n; c++) sum += counts[c] * reciprocals[CLASS(c)];
        const double scale = 1 / sum;
        for (uint32_t i = 0; i < n; i++) {
            double excess = (counts[i] * reciprocals[CLASS(i)] + alpha) * scale - even;
            excess = (excess + fabs(excess)) / 2;
            out[i] = times * 27 * excess * excess * excess;
        }
    }
}

TB_INLINE double evaluate_as(const Blend *blend, const Seen *seen, const int whole, const int dense, double times,
                             double *values) {
    const double gate = times * gate_of(blend, seen, whole, dense);
    for (int t = 0; t < blend->n_terms; t++)
        apply(blend, blend->terms + t, seen, whole, dense, gate * blend->terms[t].weight, values + (size_t)t * seen->n);
    return gate;
}

/* Set `values` to `seen->n` numbers for each term, weighted and gated, and return the gate; all `times` over. */
TB_INLINE double evaluate(const Blend *blend, const Seen *seen, double times, double *values) {
    if (seen->dense) return evaluate_as(blend, seen, 1, 1, times, values);
    return seen->whole ? evaluate_as(blend, seen, 1, 0, times, values) : evaluate_as(blend, seen, 0, 0, times, values);
}

#undef CLASS
#undef TERM
#endif
