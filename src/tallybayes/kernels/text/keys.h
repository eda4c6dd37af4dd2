/* The vocabulary: 64-bit keys, or strings, to dense ids in order of first appearance.
 *
 * Id 0 means unknown. Frequent keys arrive first, so they are found at the first try and their
 * counts share cache lines. */
#ifndef TB_KEYS_H
#define TB_KEYS_H

#include "base.h"

/* A string of up to seven bytes is its own key, with its length in the top byte. A longer one is
 * keyed by its hash and checked against its stored bytes, so two strings never share an id. */
#define KEY_SHORT 7
#define KEY_BYTES (((uint64_t)1 << 56) - 1)
#define KEY_LONG ((uint64_t)8 << 56)
#define KEY_NEGATED ((uint64_t)1 << 63)
#define NEGATED_PREFIX 0xFF /* Spells KEY_NEGATED outside the table. UTF-8 never has this byte. */
#define MOST_IDS 0x7FFFFFF0u

/* A string too long for its key: its bytes and their number, or else where they are in the arena. */
#define SPELLING_INLINE 15
typedef union {
    struct {
        uint8_t bytes[SPELLING_INLINE], size;
    };
    struct {
        uint64_t place, long_size;
    };
} Spelling;

typedef struct {
    Buffer slots;  /* uint32: open addressing. */
    Buffer keys;   /* uint64 per id. */
    Buffer early;  /* The first keys with their ids, each in the one place that it can have. */
    Buffer spellings, arena;
    size_t arena_used;
    uint32_t size; /* Ids in use, counting 0. */
    uint32_t n_early; /* Ids that have had their chance of a place in `early`. */
    int shift;
} Keys;

/* Drawn at import, so that no prepared input can make probing slow. */
extern uint64_t keys_seed;

TB_INLINE uint64_t string_key(const uint8_t *bytes, size_t size, uint64_t seed) {
    uint64_t key = 0;
#ifdef TB_WEAK_HASH /* The fuzzer's build, in which long strings collide all the time. */
    if (size > KEY_SHORT) return KEY_LONG | (hash_bytes(bytes, size, seed) & 0xF00000);
#endif
    if (size > KEY_SHORT) return KEY_LONG | (hash_bytes(bytes, size, seed) & KEY_BYTES);
    for (size_t at = 0; at < size; at++) key |= (uint64_t)bytes[at] << 8 * at;
    return key | (uint64_t)size << 56;
}

/* A quick yes, for most strings that are too long for their keys. Sixteen of `bytes` must be readable. */
TB_INLINE int keys_is_spelled(const Keys *table, uint32_t id, const uint8_t *bytes, size_t size) {
    if (size > SPELLING_INLINE || id >= table->spellings.size / sizeof(Spelling)) return 0;
    const uint8_t *stored = (const uint8_t *)((const Spelling *)table->spellings.data + id);
    uint64_t rest = (load8(bytes + 8) & (((uint64_t)1 << 8 * (size - 8)) - 1)) | (uint64_t)size << 56;
    return !((load8(stored) ^ load8(bytes)) | (load8(stored + 8) ^ rest));
}

int keys_init(Keys *table);
void keys_free(Keys *table);
int keys_reserve(Keys *table, size_t more);
int keys_find(Keys *table, const uint64_t *keys, size_t n, int grow, uint32_t *ids);
/* The same, but faster if a few thousand keys make up most of the input, as words do. */
int keys_find_words(Keys *table, const uint64_t *keys, size_t n, int grow, uint32_t *ids);
/* Make sure that `id`, found for a long string's `key`, is that string's; else correct both. */
int keys_confirm(Keys *table, const uint8_t *bytes, size_t size, int grow, uint64_t *key, uint32_t *id);
int keys_find_string(Keys *table, const uint8_t *bytes, size_t size, int negated, int grow, uint32_t *id);
size_t keys_spell(const Keys *table, uint32_t id, const uint8_t **bytes);
/* Find the strings that `other` has under the ids `which`. */
int keys_adopt(Keys *table, const Keys *other, const uint32_t *which, size_t n, int grow, uint32_t *ids);
/* Add n strings that lie back to back. One that starts with NEGATED_PREFIX is a negated word. */
int keys_add_spellings(Keys *table, const uint32_t *lengths, size_t n, const uint8_t *bytes, uint32_t *ids);

#endif
