/* What every kernel shares: growable memory, hashing and run-time choice of vector instructions.
 *
 * No kernel touches a Python object, so all run without the GIL. Functions that return int give
 * 0, or one of the negative codes below. */
#ifndef TB_BASE_H
#define TB_BASE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if !defined(__SIZEOF_INT128__) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "tallybayes needs GCC or Clang on a 64-bit little-endian machine"
#endif

enum { TB_NO_MEMORY = -1, TB_NOT_COUNTED = -2, TB_NOT_FINITE = -3 };

/* A function marked so is built twice, and the loader picks the build that the processor can run. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12 && !defined(TB_PORTABLE)
#define TB_VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define TB_VECTORISED
#endif

#define TB_INLINE static inline __attribute__((always_inline))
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

TB_INLINE uint64_t load8(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, 8);
    return word;
}

/* Sample and bucket hashes are built from this, so it is part of the model file format. */
TB_INLINE uint64_t mix(uint64_t value) {
    __uint128_t product = (__uint128_t)(value ^ 0x2D358DCCAA6C78A5u) * 0x9E3779B97F4A7C15u;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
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
