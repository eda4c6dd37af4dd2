#include "formulas.h"

#include <math.h>

/* A set of terms, ready to apply. */
typedef struct {
    const Term *terms;
    int n_terms;
    uint32_t n_classes;
    double log_alphas[MOST_TERMS];
    double whole_below; /* Whole counts with a smaller total need only the terms' tables of logarithms. */
} Blend;

static Blend blend_of(const Term *terms, int n_terms, uint32_t n_classes) {
    Blend blend = {terms, n_terms, n_classes, .whole_below = INT32_MAX};
    for (const Term *term = terms; term < terms + n_terms; term++) {
        blend.log_alphas[term - terms] = term->alpha ? log(term->alpha) : 0;
        blend.whole_below = term->alpha ? TB_MIN(blend.whole_below, term->n_logs) : 0;
    }
    return blend;
}

/* `whole` promises that the table has the answer. */
TB_INLINE double smoothed_log(const Term *term, double count, uint32_t cls, const int whole) {
    if (whole || (count < term->n_logs && (int32_t)count == count && count > 0)) return term->logs[(int32_t)count];
    count = (count > 0 ? count : 0) + term->alpha;
    return count > 0 ? log(count) : term->floors[cls];
}

TB_INLINE double others(double total, double count) { return total - count > ROUNDING * total ? total - count : 0; }

TB_INLINE double absent(const Term *term, double count, uint32_t cls) {
    return smoothed_log(term, others(term->per_class[cls], count), cls, 0);
}

/* An id's counts, side by side: those that are not zero, or else one for every class. */
typedef struct {
    double *restrict counts, *sums, total, own; /* `own`: the row's class's count, before it is left out. */
    uint32_t *classes, n;
} Seen;

static int seen_init(Seen *seen, Buffer *scratch, size_t n_classes) {
    TB_TRY(buffer_reserve(scratch, (n_classes + 1) * (2 * sizeof(double) + sizeof(uint32_t))));
    seen->counts = scratch->data;
    seen->sums = seen->counts + n_classes + 1;
    seen->classes = (uint32_t *)(seen->sums + n_classes + 1);
    return 0;
}

TB_INLINE void seen_read(Seen *seen, Row row, uint32_t cls, double less) {
    uint32_t n = 0;
    double total = 0, own = 0;
    for (uint32_t i = 0; i < row.n; i++) {
        double count = row_value(row, i);
        seen->classes[n] = row_class(row, i);
        if (less && seen->classes[n] == cls) count = others(own = count, less);
        total += seen->counts[n] = count;
        n += count > 0;
    }
    seen->n = n, seen->total = total, seen->own = own;
}

/* Read a dense row, zeros too, if `apply` may take it as `whole`. Its loops then have no branches. */
TB_INLINE int seen_read_whole(Seen *seen, const Blend *blend, Row row, uint32_t cls, double less) {
    if (row.step != 1 || row.n <= 2 || !(less < blend->whole_below) || (int32_t)less != less) return 0;
    double total = 0, fractions = 0;
#pragma omp simd reduction(+ : total, fractions)
    for (uint32_t c = 0; c < row.n; c++) {
        total += seen->counts[c] = row.values[c];
        fractions += row.values[c] - __builtin_trunc(row.values[c]);
    }
    if (fractions || total >= blend->whole_below || row.values[cls] < less || total == less) return 0;
    seen->n = row.n, seen->total = total - less, seen->own = row.values[cls];
    seen->counts[cls] -= less;
    return 1;
}

/* Add `times` term t's value for each count to `out`: at the count's class, or else in order. */
TB_INLINE void apply(const Blend *blend, int t, const Seen *seen, const int whole, const int by_class, double times,
                     double *restrict out) {
    const Term *term = blend->terms + t;
    const double *counts = seen->counts, *p = term->per_class, total = seen->total, alpha = term->alpha;
    const double log_alpha = blend->log_alphas[t];
    const uint32_t n = seen->n;
    const Formula formula = term->formula;
#define CLASS(i) (whole ? i : seen->classes[i])
#define OUT(i) out[by_class ? CLASS(i) : i]
    if (formula == MULTINOMIAL || formula == BERNOULLI)
        for (uint32_t i = 0; i < n; i++)
            OUT(i) += times * (smoothed_log(term, counts[i], CLASS(i), whole) -
                               (whole || alpha ? log_alpha : term->floors[CLASS(i)]));
    if (formula == BERNOULLI)
        for (uint32_t i = 0; i < n; i++)
            OUT(i) += times * (absent(term, 0, CLASS(i)) - absent(term, counts[i], CLASS(i)));
    if (formula == COMPLEMENT) {
        double all = smoothed_log(term, total, 0, whole);
        for (uint32_t i = 0; i < n; i++) {
            double rest = whole ? total - counts[i] : others(total, counts[i]);
            OUT(i) += times * (all - (whole || rest || !alpha ? smoothed_log(term, rest, CLASS(i), whole) : log_alpha));
        }
    }
    if (formula == SHARE)
        for (uint32_t i = 0; i < n; i++) OUT(i) += times * log1p(counts[i] / p[CLASS(i)]);
    if (formula == STRONG) {
        double sum = alpha * blend->n_classes, even = 1.0 / blend->n_classes;
#pragma omp simd reduction(+ : sum) if (whole)
        for (uint32_t i = 0; i < n; i++) sum += counts[i] / p[CLASS(i)];
        sum = 1 / sum;
#pragma omp simd if (whole)
        for (uint32_t i = 0; i < n; i++) {
            double excess = (counts[i] / p[CLASS(i)] + alpha) * sum - even;
            excess = (excess + fabs(excess)) / 2;
            OUT(i) += times * 27 * excess * excess * excess;
        }
    }
}

/* Most ids were seen a few times, in one class or two. Those with the same counts share one row of
 * weights, which is then worked out once and stays in the cache. */
#define FEW 32
#define FEW_ALONE 8

TB_INLINE size_t n_patterns(const Counts *counts) {
    return IS_FLAT(counts) ? FEW * FEW : FEW_ALONE * (size_t)counts->n_classes;
}

TB_INLINE int is_below(double count, int limit) { return count < limit && (int)count == count; }

/* A number that only ids with the same counts have, or 0. */
TB_INLINE size_t pattern(const Counts *counts, uint32_t id) {
    const Cell *head = (const Cell *)counts->heads.data + id;
    const double *both = (const double *)head;
    if (IS_FLAT(counts)) return is_below(both[0], FEW) && is_below(both[1], FEW) ? (int)both[0] * FEW + (int)both[1] : 0;
    return head->n == 1 && is_below(head->value, FEW_ALONE) ? (size_t)head->cls * FEW_ALONE + (int)head->value : 0;
}

TB_VECTORISED int formulas_weigh(Weights *weights, const Counts *counts, const Term *terms, int n_terms,
                                 const uint32_t *ids, size_t n) {
    Buffer scratch = {0}, shared = {0};
    Seen seen;
    const Blend blend = blend_of(terms, n_terms, counts->n_classes);
    if (!ids) weights_clear(weights);
    const int sharing = n > n_patterns(counts);
    int failed = seen_init(&seen, &scratch, counts->n_classes) ||
                 buffer_reserve(&shared, (sharing ? n_patterns(counts) : 1) * sizeof(uint32_t));
    uint32_t *places = weights->places.data, *made = shared.data;
    for (size_t i = 0; i < n && !failed; i++) {
        if (!ids && i + TB_AHEAD < n) counts_prefetch(counts, i + TB_AHEAD);
        size_t id = ids ? ids[i] : i, kind = sharing ? pattern(counts, id) : 0;
        if ((places[id] = made[kind])) continue;
        seen_read(&seen, counts_row(counts, id), 0, 0);
        if (!seen.n) continue;
        /* Not quite zero, so that an explanation still knows an id whose terms all vanish. */
        for (uint32_t j = 0; j < seen.n; j++) seen.sums[j] = 1e-300;
        for (int t = 0; t < n_terms; t++) apply(&blend, t, &seen, 0, 0, terms[t].weight, seen.sums);
        failed = weights_append(weights, seen.classes, seen.sums, seen.n, places + id);
        if (kind) made[kind] = places[id];
    }
    buffer_free(&scratch), buffer_free(&shared);
    return failed ? TB_NO_MEMORY : 0;
}

TB_VECTORISED int formulas_leave_out(const Counts *counts, Term *terms, int n_terms, const uint32_t *ids,
                                     const double *values, size_t n, uint32_t cls, double copies, double *out,
                                     size_t stride, double *known, double *gone, Buffer *scratch) {
    Seen seen;
    double rows[MOST_TERMS];
    const Blend blend = blend_of(terms, n_terms, counts->n_classes);
    TB_TRY(seen_init(&seen, scratch, counts->n_classes));
    for (int t = 0; t < n_terms; t++)
        if (terms[t].formula == BERNOULLI) rows[t] = terms[t].per_class[cls], terms[t].per_class[cls] -= copies;
    *known = *gone = 0;
    for (size_t i = 0; i < n; i++) {
        if (i + 16 < n) __builtin_prefetch((const Cell *)counts->heads.data + ids[i + 16]);
        if (i + 8 < n) counts_prefetch(counts, ids[i + 8]);
        double times = values ? values[i] : 1;
        Row row = counts_row(counts, ids[i]);
        const int whole = seen_read_whole(&seen, &blend, row, cls, copies * times);
        if (!whole) seen_read(&seen, row, cls, copies * times);
        for (int t = 0; t < n_terms; t++)
            if (terms[t].formula == BERNOULLI)
                out[t * stride + cls] += absent(terms + t, others(seen.own, copies), cls) - absent(terms + t, seen.own, cls);
        if (!seen.n) {
            *gone += seen.own > 0;
            continue;
        }
        *known += times;
        for (int t = 0; t < n_terms; t++)
            whole ? apply(&blend, t, &seen, 1, 1, times, out + t * stride)
                  : apply(&blend, t, &seen, 0, 1, times, out + t * stride);
    }
    for (int t = 0; t < n_terms; t++)
        if (terms[t].formula == BERNOULLI) terms[t].per_class[cls] = rows[t];
    return 0;
}
