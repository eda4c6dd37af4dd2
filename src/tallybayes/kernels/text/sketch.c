#include "sketch.h"

TB_VECTORISED int sketch_documents(Tokens *tokens, const Doc *docs, size_t n_docs, size_t fewest, uint32_t *out) {
    TB_TRY(tokens_split(tokens, docs, n_docs, NO_NEGATION, 0)); /* With a fixed seed, so that all processes agree. */
    const uint64_t *keys = tokens->pieces.keys.data;
    const int64_t *firsts = tokens->firsts.data;
    /* A well mixed hash times an odd number is another. */
    uint32_t factors[SKETCH_SIZE];
    for (size_t j = 0; j < SKETCH_SIZE; j++) factors[j] = mix(j) | 1;
    for (size_t doc = 0; doc < n_docs; doc++, out += SKETCH_SIZE) {
        const int enough = (size_t)(firsts[doc + 1] - firsts[doc]) >= (fewest < 2 ? 2 : fewest);
        uint32_t least[SKETCH_SIZE];
        memset(least, enough ? 0xFF : 0, sizeof least);
        for (int64_t at = firsts[doc] + 1; enough && at < firsts[doc + 1]; at++) {
            const uint32_t pair = mix(mix(keys[at - 1]) + keys[at]);
#pragma omp simd
            for (size_t j = 0; j < SKETCH_SIZE; j++) least[j] = TB_MIN(least[j], pair * factors[j]);
        }
        memcpy(out, least, sizeof least);
    }
    return 0;
}

TB_VECTORISED int sketch_whole(const Tokens *tokens, const Doc *docs, Buffer *scratch, uint64_t *out) {
    const Pieces *pieces = &tokens->pieces;
    const uint32_t *starts = pieces->starts.data, *ends = pieces->ends.data, *long_ones = pieces->long_ones.data;
    const int64_t *firsts = tokens->firsts.data;
    /* The keys as they would be with no negation, and with a seed on which all processes agree. */
    TB_TRY(buffer_reserve(scratch, (pieces->n + 1) * sizeof(uint64_t)));
    uint64_t *restrict keys = scratch->data;
    for (size_t i = 0; i < pieces->n; i++) keys[i] = ((const uint64_t *)pieces->keys.data)[i] & ~KEY_NEGATED;
    for (size_t j = 0, i; j < pieces->n_long; j++)
        i = long_ones[j], keys[i] = string_key((const uint8_t *)tokens->folded.text.data + starts[i], ends[i] - starts[i], 0);
    for (size_t doc = 0; doc < tokens->n_docs; doc++) {
        /* A sum over tokens, each mixed with its place, has no chain of multiplications to wait for. */
        uint64_t sum = 0, place = 0;
        for (int64_t at = firsts[doc]; at < firsts[doc + 1]; at++) sum += mix(mix(keys[at]) + (place += 0xD6E8FEB86659FD93u));
        out[doc] = docs[doc].data ? mix(sum) | 1 : 0;
    }
    return 0;
}
