/* The answers of images to their ferns' tests. */
#include <stdlib.h>

#include "arrays.h"

/* Images are tested this many at a time, one in each lane of a vector. */
#define IMAGES 8
typedef float Pixels __attribute__((vector_size(IMAGES * sizeof(float)), aligned(4)));
typedef int32_t Answers __attribute__((vector_size(IMAGES * sizeof(int32_t))));

TB_VECTORISED int answer_ferns(const float *pixels, size_t rows, size_t width, const int32_t *tests,
                               const float *thresholds, size_t n_ferns, uint64_t *keys) {
    Pixels *memory = calloc(width + 1, sizeof(Pixels));
    if (!memory) return TB_NO_MEMORY;
    Pixels *lanes = memory + 1; /* So that pixel -1 is 0. */
    for (size_t first = 0; first < rows; first += IMAGES) {
        const size_t n = TB_MIN(IMAGES, rows - first);
        for (size_t i = 0; i < n; i++)
            for (size_t j = 0; j < width; j++) lanes[j][i] = pixels[(first + i) * width + j];
        for (size_t fern = 0; fern < n_ferns; fern++) {
            Answers answers = {0};
            /* A comparison that holds gives -1. */
            for (size_t at = fern * FERN_TESTS; at < (fern + 1) * FERN_TESTS; at++)
                answers += answers - (lanes[tests[2 * at]] - lanes[tests[2 * at + 1]] > thresholds[at]);
            for (size_t i = 0; i < n; i++) keys[(first + i) * n_ferns + fern] = fern << FERN_TESTS | answers[i];
        }
    }
    free(memory);
    return 0;
}
