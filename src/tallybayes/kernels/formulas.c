#include "formulas.h"

#include <math.h>

#define ROUNDING 1e-9

TB_INLINE double smoothed_log(const Term *term, double count, uint32_t cls) {
    if (count < term->n_logs && (int32_t)count == count && count > 0) return term->logs[(int32_t)count];
    count = (count > 0 ? count : 0) + term->alpha;
    return count > 0 ? log(count) : term->floors[cls];
}

TB_INLINE double others(double total, double count) { return total - count > ROUNDING * total ? total - count : 0; }

TB_INLINE double absent(const Term *term, double count, uint32_t cls) {
    return smoothed_log(term, others(term->per_class[cls], count), cls);
}

/* An id's counts that are not zero, side by side. */
typedef struct {
    double *counts, *sums, total, own; /* `own`: the row's class's count, before it is left out. */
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

/* Add `times` the term's value for each count to `out`: at `where[i]`, or else at i. */
TB_INLINE void apply(const Term *term, double log_alpha, const Seen *seen, uint32_t n_classes, double times,
                     double *restrict out, const uint32_t *where) {
    const double *counts = seen->counts, *p = term->per_class, total = seen->total;
    const uint32_t *classes = seen->classes, n = seen->n;
    Formula formula = term->formula;
#define OUT(i) out[where ? where[i] : i]
    if (formula == MULTINOMIAL || formula == BERNOULLI)
        for (uint32_t i = 0; i < n; i++)
            OUT(i) += times * (smoothed_log(term, counts[i], classes[i]) -
                               (term->alpha ? log_alpha : term->floors[classes[i]]));
    if (formula == BERNOULLI)
        for (uint32_t i = 0; i < n; i++)
            OUT(i) += times * (absent(term, 0, classes[i]) - absent(term, counts[i], classes[i]));
    if (formula == COMPLEMENT) {
        double all = smoothed_log(term, total, 0);
        for (uint32_t i = 0; i < n; i++) {
            double rest = others(total, counts[i]);
            OUT(i) += times * (all - (rest || !term->alpha ? smoothed_log(term, rest, classes[i]) : log_alpha));
        }
    }
    if (formula == SHARE)
        for (uint32_t i = 0; i < n; i++) OUT(i) += times * log1p(counts[i] / p[classes[i]]);
    if (formula == STRONG) {
        double sum = term->alpha * n_classes, even = 1.0 / n_classes;
        for (uint32_t i = 0; i < n; i++) sum += counts[i] / p[classes[i]];
        sum = 1 / sum;
        for (uint32_t i = 0; i < n; i++) {
            double excess = (counts[i] / p[classes[i]] + term->alpha) * sum - even;
            excess = (excess + fabs(excess)) / 2;
            OUT(i) += times * 27 * excess * excess * excess;
        }
    }
}

static void take_logs(const Term *terms, int n_terms, double *log_alphas) {
    for (int t = 0; t < n_terms; t++) log_alphas[t] = terms[t].alpha ? log(terms[t].alpha) : 0;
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
    double log_alphas[MOST_TERMS];
    take_logs(terms, n_terms, log_alphas);
    if (!ids) weights_clear(weights);
    const int sharing = n > n_patterns(counts);
    int failed = seen_init(&seen, &scratch, counts->n_classes) ||
                 buffer_reserve(&shared, (sharing ? n_patterns(counts) : 1) * sizeof(uint32_t));
    uint32_t *places = weights->places.data, *made = shared.data;
    for (size_t i = 0; i < n && !failed; i++) {
        if (!ids && i + 64 < n) __builtin_prefetch(counts_row(counts, i + 64).values);
        size_t id = ids ? ids[i] : i, kind = sharing ? pattern(counts, id) : 0;
        if ((places[id] = made[kind])) continue;
        seen_read(&seen, counts_row(counts, id), 0, 0);
        if (!seen.n) continue;
        /* Not quite zero, so that an explanation still knows an id whose terms all vanish. */
        for (uint32_t j = 0; j < seen.n; j++) seen.sums[j] = 1e-300;
        for (int t = 0; t < n_terms; t++)
            apply(terms + t, log_alphas[t], &seen, counts->n_classes, terms[t].weight, seen.sums, NULL);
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
    double log_alphas[MOST_TERMS], rows[MOST_TERMS];
    take_logs(terms, n_terms, log_alphas);
    TB_TRY(seen_init(&seen, scratch, counts->n_classes));
    for (int t = 0; t < n_terms; t++)
        if (terms[t].formula == BERNOULLI) rows[t] = terms[t].per_class[cls], terms[t].per_class[cls] -= copies;
    *known = *gone = 0;
    for (size_t i = 0; i < n; i++) {
        if (i + 16 < n) __builtin_prefetch((const Cell *)counts->heads.data + ids[i + 16]);
        if (i + 8 < n) __builtin_prefetch(counts_row(counts, ids[i + 8]).values);
        double times = values ? values[i] : 1;
        Row row = counts_row(counts, ids[i]);
        seen_read(&seen, row, cls, copies * times);
        for (int t = 0; t < n_terms; t++)
            if (terms[t].formula == BERNOULLI)
                out[t * stride + cls] += absent(terms + t, others(seen.own, copies), cls) - absent(terms + t, seen.own, cls);
        if (!seen.n) {
            *gone += seen.own > 0;
            continue;
        }
        *known += times;
        for (int t = 0; t < n_terms; t++)
            apply(terms + t, log_alphas[t], &seen, counts->n_classes, times, out + t * stride, seen.classes);
    }
    for (int t = 0; t < n_terms; t++)
        if (terms[t].formula == BERNOULLI) terms[t].per_class[cls] = rows[t];
    return 0;
}
