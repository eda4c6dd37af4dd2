#include "top_up.h"

/* The bits of a float64 grow with its logarithm at the doublings, and along a line between them. */
TB_INLINE double knot_of(double total) {
    const double raised = total + 1;
    return (int64_t)(load8((const uint8_t *)&raised) - 0x3FF0000000000000u) * (KNOTS_PER_DOUBLING * 0x1p-52);
}

TB_INLINE double total_at(uint32_t knot) {
    return ldexp(1 + (double)(knot % KNOTS_PER_DOUBLING) / KNOTS_PER_DOUBLING, knot / KNOTS_PER_DOUBLING) - 1;
}

uint32_t top_up_knots(double most_total) { return fmin(knot_of(fmax(most_total, 0)) + 3, MOST_KNOTS); }

/* The first two terms where c is 0. */
TB_INLINE double multinomial_absent(const TopUp *top_up, double r, double t) {
    return log(1 + r * t / top_up->alphas[TOP_UP_MULTINOMIAL]);
}

TB_INLINE double complement_absent(const TopUp *top_up, double r, double t) {
    return log(1 + r * t / (t + top_up->alphas[TOP_UP_COMPLEMENT]));
}

void top_up_tabulate(TopUp *top_up) {
    double *row = top_up->table;
    for (uint32_t knot = 0, n = top_up->n; knot < top_up->n_knots; knot++, row += 2 * n) {
        const double t = total_at(knot);
        for (uint32_t s = 0; s < n; s++)
            row[s] = multinomial_absent(top_up, top_up->r[s], t), row[n + s] = complement_absent(top_up, top_up->r[s], t);
    }
}

/* Share a feature's gate between the two knots around its total. */
TB_INLINE void add_to_knots(const TopUp *top_up, double t, double gate, double *at_knots) {
    const double place = TB_MIN(knot_of(t), top_up->n_knots - 2);
    const uint32_t below = place;
    at_knots[below] += gate * (1 - (place - below)), at_knots[below + 1] += gate * (place - below);
}

TB_INLINE void add_absent(const TopUp *top_up, const double *at_knots, double *restrict sums) {
    const size_t width = 2 * top_up->n;
    for (size_t knot = 0; knot < top_up->n_knots; knot++)
        for (size_t i = 0; at_knots[knot] && i < width; i++) sums[i] += at_knots[knot] * top_up->table[knot * width + i];
}

/* Add what the count c changes in a class's terms. `sums` starts at the class's slot. */
TB_INLINE void add_present(const TopUp *top_up, double f, double r, double c, double t, double gate, double *sums) {
    const double *alphas = top_up->alphas, lent = r * t, others = t - c, even = 1.0 / top_up->n_classes;
    const double read = f * c + lent, rest = others + alphas[TOP_UP_COMPLEMENT], all = t + alphas[TOP_UP_COMPLEMENT];
    sums[0] += gate * log(1 + f * c / (lent + alphas[TOP_UP_MULTINOMIAL]));
    sums[top_up->n] += gate * log((rest + read) / rest * (all / (all + lent)));
    const double excess = (read + alphas[TOP_UP_STRONG] * even) / (read + others + alphas[TOP_UP_STRONG]) - even;
    if (excess > 0) sums[2 * top_up->n] += gate * 27 * excess * excess * excess;
}

#define MOST_MEMO_BYTES (1 << 22)

/* A dense row of counts, once `less` is taken from a class that is not small. */
typedef struct {
    uint64_t id;
    double less, total;
    double log_odds; /* Of the gate, but with that class's term as it was before. */
    double terms[];  /* What `add_present` gives, with no gate. */
} Entry;

TB_INLINE size_t entry_size(const TopUp *top_up) { return sizeof(Entry) + TOP_UP_TERMS * top_up->n * sizeof(double); }

int top_up_memo_init(TopUpMemo *memo, const TopUp *top_up, size_t n_features) {
    while (32 * (memo->mask + 1) < n_features && 2 * (memo->mask + 1) * entry_size(top_up) <= MOST_MEMO_BYTES)
        memo->mask += memo->mask + 1;
    return buffer_reserve(&memo->entries, (memo->mask + 1) * entry_size(top_up));
}

TB_INLINE double gate_term_of(const Gate *gate, size_t n_classes, uint32_t cls, double count) {
    const int is_tabulated = count < gate->n_counts && (uint32_t)count == count;
    return is_tabulated ? gate->table[(size_t)count * (n_classes + 1) + cls] : gate_term(gate, cls, count);
}

TB_INLINE const Entry *recall(const TopUp *top_up, TopUpMemo *memo, uint32_t id, Row cells, double less, const Gate *gate) {
    Entry *entry = (Entry *)((char *)memo->entries.data + (id & memo->mask) * entry_size(top_up));
    if (entry->id == id && entry->less == less) return entry;
    memset(entry, 0, entry_size(top_up));
    entry->id = id, entry->less = less, entry->total = remainder_of(row_total(cells), less);
    for (uint32_t s = 0; s < top_up->n; s++) {
        const double c = cells.values[top_up->classes[s]];
        if (c > 0) add_present(top_up, top_up->f[s], top_up->r[s], c, entry->total, 1, entry->terms + s);
    }
    if (gate && gate->shares) {
        entry->log_odds = gate->log_odds - gate_term_of(gate, cells.n, cells.n, entry->total);
        for (uint32_t c = 0; c < cells.n; c++) entry->log_odds += gate_term_of(gate, cells.n, c, cells.values[c]);
    }
    return entry;
}

TB_INLINE void add_entry(const TopUp *top_up, const Entry *entry, double gate, double *restrict sums) {
    for (size_t i = 0; i < TOP_UP_TERMS * top_up->n; i++) sums[i] += gate * entry->terms[i];
}

TB_VECTORISED void top_up_row(const TopUp *top_up, const Counts *counts, const Weights *weights, Rows rows, size_t row,
                              TopUpMemo *memo, double *sums) {
    double at_knots[MOST_KNOTS];
    memset(at_knots, 0, top_up->n_knots * sizeof(double));
    memset(sums, 0, TOP_UP_TERMS * top_up->n * sizeof(double));
    for (int64_t at = rows.starts[row], end = rows.starts[row + 1]; at < end; at++) {
        if (at + 16 < rows.starts[rows.n]) TB_PREFETCH(counts_head(counts, rows.ids[at + 16]));
        if (at + 8 < rows.starts[rows.n]) counts_prefetch(counts, rows.ids[at + 8]);
        const double gate = weights_gate(weights, rows.ids[at]) * (rows.values ? rows.values[at] : 1);
        if (!gate) continue;
        const Row cells = counts_row(counts, rows.ids[at]);
        double t;
        if (cells.step == 1) {
            const Entry *entry = recall(top_up, memo, rows.ids[at], cells, 0, NULL);
            add_entry(top_up, entry, gate, sums);
            t = entry->total;
        } else {
            t = row_total(cells);
            for (uint32_t i = 0; i < cells.n; i++) {
                const int32_t s = top_up->slots[row_class(cells, i)];
                if (s >= 0 && row_value(cells, i) > 0)
                    add_present(top_up, top_up->f[s], top_up->r[s], row_value(cells, i), t, gate, sums + s);
            }
        }
        add_to_knots(top_up, t, gate, at_knots);
    }
    add_absent(top_up, at_knots, sums);
}

TB_VECTORISED double top_up_row_left_out(const TopUp *top_up, const Counts *counts, const Blend *blend, Seen *seen,
                                         Rows rows, size_t row, Taken taken, TopUpMemo *memo, double *sums) {
    double at_knots[MOST_KNOTS] = {0}, gates = 0;
    const int32_t own = top_up->slots[taken.cls];
    memset(sums, 0, TOP_UP_TERMS * top_up->n * sizeof(double));
    for (int64_t at = rows.starts[row], end = rows.starts[row + 1]; at < end; at++) {
        if (at + 16 < end) TB_PREFETCH(counts_head(counts, rows.ids[at + 16]));
        if (at + 8 < end) counts_prefetch(counts, rows.ids[at + 8]);
        const double times = rows.values ? rows.values[at] : 1;
        const Row cells = counts_row(counts, rows.ids[at]);
        const double less = taken.copies * times;
        if (cells.step == 1 && rows.ids[at] && (own < 0 || !less) && less <= cells.values[taken.cls]) {
            const Entry *entry = recall(top_up, memo, rows.ids[at], cells, less, &blend->gate);
            if (!entry->total) continue;
            double gate = times;
            if (blend->gate.shares) {
                const double had = cells.values[taken.cls];
                gate *= gate_at(entry->log_odds - gate_term_of(&blend->gate, cells.n, taken.cls, had) +
                                gate_term_of(&blend->gate, cells.n, taken.cls, remainder_of(had, less)));
            }
            add_entry(top_up, entry, gate, sums);
            add_to_knots(top_up, entry->total, gate, at_knots);
            gates += gate;
            continue;
        }
        if (!seen_read(seen, blend, cells, taken.cls, less)) continue;
        const double gate = times * (seen->dense ? gate_of(blend, seen, 1, 1) : gate_of(blend, seen, seen->whole, 0));
        for (uint32_t i = 0, n = seen->dense ? top_up->n : seen->n; i < n; i++) {
            const int32_t s = seen->dense ? (int32_t)i : top_up->slots[seen->classes[i]];
            const double c = seen->counts[seen->dense ? (uint32_t)top_up->classes[i] : i];
            if (s < 0 || c <= 0) continue;
            add_present(top_up, s == own ? taken.f : top_up->f[s], s == own ? taken.r : top_up->r[s], c, seen->total, gate, sums + s);
        }
        add_to_knots(top_up, seen->total, gate, at_knots);
        gates += gate;
    }
    add_absent(top_up, at_knots, sums);
    /* The table has the row's own class with the row still in it. */
    for (uint32_t knot = 0; own >= 0 && knot < top_up->n_knots; knot++) {
        if (!at_knots[knot]) continue;
        const double *tabulated = top_up->table + (size_t)knot * 2 * top_up->n + own, t = total_at(knot);
        sums[own] += at_knots[knot] * (multinomial_absent(top_up, taken.r, t) - tabulated[0]);
        sums[top_up->n + own] += at_knots[knot] * (complement_absent(top_up, taken.r, t) - tabulated[top_up->n]);
    }
    return gates;
}
