/* Pairs of columns: their left-out scores, and how much one would add to a tuned model that lacks it. */
#include <math.h>
#include <stdlib.h>

#include "tuning.h"

/* What a pair's score in one class is the logarithm of, as in features/pair.py, once `taken` rows have left all
 * four counts. */
TB_INLINE double interaction(double joint, double first, double second, double rows, double taken, double pseudocount) {
    joint -= taken, first -= taken, second -= taken, rows -= taken;
    if (first <= 0 || second <= 0 || rows <= 0) return 1;
    return ((joint > 0 ? joint : 0) + pseudocount) / (first * second / rows + pseudocount);
}

TB_INLINE double score_of(PairCounts counts, size_t at, size_t cls, double taken, double pseudocount) {
    return log(interaction(counts.joint[at], counts.first[at], counts.second[at], counts.rows[cls], taken, pseudocount));
}

int pair_scores(Held held, PairCounts counts, const int64_t *cells, double pseudocount, double *scores) {
    const size_t n_classes = held.n_classes, n_counts = counts.n_cells * n_classes;
    Remembered *own = calloc(n_counts + 1, sizeof(Remembered));
    double *plain = malloc((n_counts + 1) * sizeof(double));
    if (!own || !plain) return free(own), free(plain), TB_NO_MEMORY;
    for (size_t first = 0; first < n_counts; first += n_classes)
        for (size_t c = 0; c < n_classes; c++) plain[first + c] = score_of(counts, first + c, c, 0, pseudocount);
    /* Leaving a row out changes only its own class's score. */
    for (size_t row = 0; row < held.n_rows; row++, scores += n_classes) {
        const size_t cls = held.codes[row], first = cells[row] * n_classes;
        if (!is_remembered(own + first + cls, held.copies[row]))
            own[first + cls].value = score_of(counts, first + cls, cls, held.copies[row], pseudocount);
        for (size_t c = 0; c < n_classes; c++) scores[c] = plain[first + c];
        scores[cls] = own[first + cls].value;
    }
    free(own), free(plain);
    return 0;
}

/* Add a row's slope and curvature, given the pair's scores for its cell, and its own class's without it. */
TB_INLINE void add_row(const size_t n_classes, const float *scores, size_t cls, float own, const float *chances,
                       double weight, double out[2]) {
    if (n_classes == 2) {
        const float lead = own - scores[1 - cls], slope = chances[1 - cls] * lead;
        out[0] += weight * slope, out[1] += weight * (slope * chances[cls] * lead);
        return;
    }
    float mean = 0, square = 0;
    for (size_t c = 0; c < n_classes; c++) mean += chances[c] * scores[c], square += chances[c] * scores[c] * scores[c];
    mean += chances[cls] * (own - scores[cls]), square += chances[cls] * (own * own - scores[cls] * scores[cls]);
    out[0] += weight * (own - mean), out[1] += weight * (square - mean * mean);
}

TB_VECTORISED int pair_gain(CutRows counted, CutRows held, const double *copies, const float *probabilities,
                            size_t n_classes, size_t first, size_t second, const int64_t *sizes, double pseudocount,
                            double out[2]) {
    size_t height = sizes[first], width = sizes[second], n_counts = height * width * n_classes;
    double *joint = calloc(n_counts + (height + width + 1) * n_classes, sizeof(double));
    float *scores = malloc(2 * n_counts * sizeof(float));
    if (!joint || !scores) return free(joint), free(scores), TB_NO_MEMORY;
    double *of_first = joint + n_counts, *of_second = of_first + height * n_classes;
    double *of_class = of_second + width * n_classes;
    float *less_one = scores + n_counts;

    const uint8_t *a = counted.cells + first * counted.n_rows, *b = counted.cells + second * counted.n_rows;
    for (size_t r = 0; r < counted.n_rows; r++)
        joint[(a[r] * width + b[r]) * n_classes + counted.codes[r]] += counted.weights[r];
#define EACH_COUNT                                  \
    for (size_t i = 0, at = 0; i < height; i++)     \
        for (size_t j = 0; j < width; j++)          \
            for (size_t c = 0; c < n_classes; c++, at++)
#define SCORE(at, i, j, c, taken) \
    logf(interaction(joint[at], of_first[(i) * n_classes + (c)], of_second[(j) * n_classes + (c)], of_class[c], taken, pseudocount))
    EACH_COUNT {
        of_first[i * n_classes + c] += joint[at], of_second[j * n_classes + c] += joint[at];
        of_class[c] += joint[at];
    }
    EACH_COUNT {
        scores[at] = SCORE(at, i, j, c, 0);
        less_one[at] = joint[at] > 0 ? SCORE(at, i, j, c, 1) : 0;
    }

    a = held.cells + first * held.n_rows, b = held.cells + second * held.n_rows;
    double sums[2] = {0};
    for (size_t r = 0; r < held.n_rows; r++) {
        const size_t c = held.codes[r], cell = (a[r] * width + b[r]) * n_classes, at = cell + c;
        /* Nearly every row leaves one copy or none, and then its logarithm is in a table. */
        const float own = copies[r] == 1 ? less_one[at] : copies[r] == 0 ? scores[at] : SCORE(at, a[r], b[r], c, copies[r]);
        add_row(n_classes, scores + cell, c, own, probabilities + r * n_classes, held.weights[r], sums);
    }
    out[0] += sums[0], out[1] += sums[1];
    free(joint), free(scores);
    return 0;
}
