#include "formulas.h"

/* ln Gamma(x) - ln(2 pi) / 2, by Stirling's series. The C library's own is slower, and writes to a global. */
static double log_gamma(double x) {
    double product = 1;
    for (; x < 10; x++) product *= x; /* From 10 on, the first term left out is below 1e-13. */
    const double r = 1 / x, s = r * r;
    const double series = r * (1. / 12 - s * (1. / 360 - s * (1. / 1260 - s * (1. / 1680 - s / 1188))));
    return (x - 0.5) * log(x) - x + series - (product == 1 ? 0 : log(product));
}

double gate_term(const Gate *gate, uint32_t cls, double count) {
    count /= gate->unit;
    return log_gamma(count + gate->concentration * gate->shares[cls]) - gate->log_gammas[cls] - count * gate->log_shares[cls];
}

void gate_init(Gate *gate, uint32_t n_classes) {
    for (uint32_t cls = 0; cls <= n_classes; cls++) {
        gate->log_shares[cls] = log(gate->shares[cls]);
        gate->log_gammas[cls] = log_gamma(gate->concentration * gate->shares[cls]);
        double *term = gate->table + cls;
        for (size_t count = 0; count < gate->n_counts; count++, term += n_classes + 1) {
            /* Gamma(x + 1) = x Gamma(x), so with a unit of 1 each term follows quickly from the one before. */
            const double before = count - 1.0 + gate->concentration * gate->shares[cls];
            *term = count && gate->unit == 1 ? *(term - n_classes - 1) + log(before / gate->shares[cls]) : gate_term(gate, cls, count);
        }
    }
}

int seen_init(Seen *seen, Buffer *scratch, size_t n_classes) {
    const size_t room = n_classes + PATTERN_CELLS;
    TB_TRY(buffer_reserve(scratch, room * (sizeof(double) + sizeof(int32_t) + sizeof(uint32_t))));
    seen->counts = scratch->data;
    seen->wholes = (int32_t *)(seen->counts + room);
    seen->classes = (uint32_t *)(seen->wholes + room);
    return 0;
}

int formulas_add_shares(const Term *term, const Counts *counts, const uint32_t *ids, size_t n, double scale, double *out) {
    int known = 0;
    for (size_t i = 0; i < n; i++) {
        const Row row = counts_row(counts, ids[i]);
        for (uint32_t j = 0; j < row.n; j++) {
            if (!row_value(row, j)) continue;
            /* This is twice as fast as log1p, and a score has no use for the digits that it loses. */
            out[row_class(row, j)] += scale * term->weight * log(1 + row_value(row, j) / term->per_class[row_class(row, j)]);
            known = 1;
        }
    }
    return known;
}
