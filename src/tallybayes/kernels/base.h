/* What every kernel shares: growable memory and hashing.
 *
 * No kernel touches a Python object, so all run without the GIL. Functions that return int give
 * 0, or one of the negative codes below. */
#ifndef TB_BASE_H
#define TB_BASE_H

#include <string.h>

#include "compiler.h"

enum { TB_NO_MEMORY = -1, TB_NOT_COUNTED = -2, TB_NOT_FINITE = -3 };

#define TB_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TB_TRY(call) do { int failed_ = (call); if (failed_) return failed_; } while (0)

/* Long loops run in stretches of this many items, whose working arrays fit in the nearest cache. */
#define TB_STRETCH 512
/* How many items early a prefetch is made. Spread through a loop, prefetches overlap with its work;
 * in a burst, many are dropped. */
#define TB_AHEAD 64

/* A block of memory that only grows. New bytes are zero. */
typedef struct {
    void *data;
    size_t size;
} Buffer;

int buffer_grow(Buffer *buffer, size_t size);
void buffer_free(Buffer *buffer);

TB_INLINE int buffer_reserve(Buffer *buffer, size_t size) {
    return size <= buffer->size ? 0 : buffer_grow(buffer, size);
}

/* A difference this small, relative to the count that it came from, is rounding. As in features/held_out.py. */
#define ROUNDING 1e-9

/* What is left of a count, which is 0 where it would be only rounding, or less. */
TB_INLINE double remainder_of(double count, double taken) { return count - taken > ROUNDING * count ? count - taken : 0; }

TB_INLINE uint64_t load8(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, 8);
    return word;
}

/* Sample and bucket hashes are built from this, so it is part of the model file format. */
TB_INLINE uint64_t mix(uint64_t value) {
    const WideProduct product = multiply_wide(value ^ 0x2D358DCCAA6C78A5u, 0x9E3779B97F4A7C15u);
    return product.low ^ product.high;
}

TB_INLINE uint64_t hash_bytes(const uint8_t *bytes, size_t size, uint64_t seed) {
    uint64_t hash = seed + size * 0xD6E8FEB86659FD93u, last = 0;
    if (size >= 8) {
        for (size_t at = 0; at + 8 < size; at += 8) hash = mix(hash ^ load8(bytes + at));
        last = load8(bytes + size - 8);
    } else {
        for (size_t at = 0; at < size; at++) last |= (uint64_t)bytes[at] << 8 * at;
    }
    return mix(hash ^ last);
}

#endif
