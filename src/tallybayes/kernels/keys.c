#include "keys.h"

uint64_t keys_seed;

TB_INLINE size_t home(uint64_t key, uint64_t seed, int shift) {
    uint64_t spread = key * (seed | 1);
    return (spread ^ spread >> 32) * 0x9E3779B97F4A7C15u >> shift;
}

TB_INLINE size_t n_slots(const Keys *table) { return (size_t)1 << (64 - table->shift); }

static int rebuild(Keys *table, int shift) {
    Buffer fresh = {0};
    size_t mask = ((size_t)1 << (64 - shift)) - 1;
    TB_TRY(buffer_reserve(&table->keys, (mask / 2 + 1) * sizeof(uint64_t)));
    TB_TRY(buffer_reserve(&fresh, (mask + 1) * sizeof(uint32_t)));
    uint32_t *slots = fresh.data;
    const uint64_t *keys = table->keys.data, seed = keys_seed;
    for (size_t id = 1, size = table->size; id < size; id++) {
        if (id + 24 < size) __builtin_prefetch(slots + home(keys[id + 24], seed, shift), 1);
        size_t at = home(keys[id], seed, shift);
        while (slots[at]) at = (at + 1) & mask;
        slots[at] = id;
    }
    buffer_free(&table->slots);
    table->slots = fresh, table->shift = shift;
    return 0;
}

int keys_init(Keys *table) {
    *table = (Keys){.size = 1};
    return rebuild(table, 64 - 4);
}

void keys_free(Keys *table) {
    buffer_free(&table->slots), buffer_free(&table->keys);
    buffer_free(&table->places), buffer_free(&table->arena);
}

int keys_reserve(Keys *table, size_t more) {
    size_t wanted = table->size + more;
    if (2 * wanted <= n_slots(table)) return 0;
    if (wanted > MOST_IDS) return TB_NO_MEMORY;
    /* Growing fourfold, while that is cheap, saves most of the rehashing and most collisions. */
    int shift = table->shift - (n_slots(table) <= 1 << 20 ? 2 : 1);
    while ((size_t)1 << (64 - shift) < 2 * wanted) shift--;
    return rebuild(table, shift);
}

TB_VECTORISED int keys_find(Keys *table, const uint64_t *keys, size_t n, int grow, uint32_t *ids) {
    size_t homes[TB_STRETCH];
    uint16_t away[TB_STRETCH];
    for (size_t m; n; keys += m, ids += m, n -= m) {
        m = TB_MIN(n, TB_STRETCH);
        if (grow) TB_TRY(keys_reserve(table, m));
        uint32_t *slots = table->slots.data, size = table->size;
        uint64_t *known = table->keys.data, seed = keys_seed;
        size_t n_away = 0, mask = n_slots(table) - 1;
        int shift = table->shift;
        /* Three passes without branches settle the keys that are at home, with their cache misses
         * overlapping. Only the rest pay for a probe's mispredictions. */
        for (size_t i = 0; i < m; i++) __builtin_prefetch(slots + (homes[i] = home(keys[i], seed, shift)));
        for (size_t i = 0; i < m; i++) __builtin_prefetch(known + (ids[i] = slots[homes[i]]));
        for (size_t i = 0; i < m; i++) {
            away[n_away] = i;
            n_away += grow ? (known[ids[i]] != keys[i]) | !ids[i] : (known[ids[i]] != keys[i]) & !!ids[i];
        }
        for (size_t j = 0; j < n_away; j++) __builtin_prefetch(known + slots[(homes[away[j]] + 1) & mask]);
        for (size_t j = 0; j < n_away; j++) {
            size_t i = away[j], at = homes[i];
            uint32_t id;
            while ((id = slots[at]) && known[id] != keys[i]) at = (at + 1) & mask;
            if (!id && grow) known[id = slots[at] = size++] = keys[i];
            ids[i] = id;
        }
        if (grow) table->size = size;
    }
    return 0;
}

size_t keys_spell(const Keys *table, uint32_t id, const uint8_t **bytes) {
    const uint64_t *key = (const uint64_t *)table->keys.data + id, *places = table->places.data;
    *bytes = (const uint8_t *)key;
    if (!(*key & KEY_LONG)) return *key >> 56 & KEY_SHORT;
    if (id >= table->places.size / sizeof *places || !places[id]) return 0;
    uint32_t size;
    *bytes = (const uint8_t *)table->arena.data + places[id];
    memcpy(&size, *bytes - sizeof size, sizeof size);
    return size;
}

static int store(Keys *table, uint32_t id, const uint8_t *bytes, uint32_t size) {
    size_t place = table->arena_used + sizeof size;
    TB_TRY(buffer_reserve(&table->places, ((size_t)id + 1) * sizeof(uint64_t)));
    TB_TRY(buffer_reserve(&table->arena, place + size));
    uint8_t *to = (uint8_t *)table->arena.data + place;
    memcpy(to - sizeof size, &size, sizeof size);
    memcpy(to, bytes, size);
    ((uint64_t *)table->places.data)[id] = place;
    table->arena_used = place + size;
    return 0;
}

TB_INLINE int same_long(const uint8_t *a, const uint8_t *b, size_t size) {
    if (size > 16) return !memcmp(a, b, size);
    return !((load8(a) ^ load8(b)) | (load8(a + size - 8) ^ load8(b + size - 8)));
}

int keys_confirm(Keys *table, const uint8_t *bytes, size_t size, int grow, uint64_t *key, uint32_t *id) {
    while (*id) {
        const uint8_t *stored;
        size_t stored_size = keys_spell(table, *id, &stored);
        if (stored_size == size && same_long(stored, bytes, size)) break;
        if (!stored_size && grow) return store(table, *id, bytes, size);
        *key = (*key & ~KEY_BYTES) | ((*key + 1) & KEY_BYTES); /* Another string has this hash. */
        TB_TRY(keys_find(table, key, 1, grow, id));
    }
    return 0;
}

int keys_find_string(Keys *table, const uint8_t *bytes, size_t size, int negated, int grow, uint32_t *id) {
    uint64_t key = string_key(bytes, size, keys_seed) | (negated ? KEY_NEGATED : 0);
    TB_TRY(keys_find(table, &key, 1, grow, id));
    return size > KEY_SHORT ? keys_confirm(table, bytes, size, grow, &key, id) : 0;
}

int keys_adopt(Keys *table, const Keys *other, const uint32_t *which, size_t n, uint32_t *ids) {
    uint64_t keys[TB_STRETCH];
    const uint8_t *bytes;
    for (size_t m; n; which += m, ids += m, n -= m) {
        m = TB_MIN(n, TB_STRETCH);
        for (size_t i = 0; i < m; i++) {
            keys[i] = ((const uint64_t *)other->keys.data)[which[i]];
            if (!(keys[i] & KEY_LONG)) continue;
            /* Hash again: a collision may have moved the other table's key. */
            size_t size = keys_spell(other, which[i], &bytes);
            keys[i] = string_key(bytes, size, keys_seed) | (keys[i] & KEY_NEGATED);
        }
        TB_TRY(keys_find(table, keys, m, 1, ids));
        for (size_t i = 0; i < m; i++) {
            if (!(keys[i] & KEY_LONG)) continue;
            size_t size = keys_spell(other, which[i], &bytes);
            TB_TRY(keys_confirm(table, bytes, size, 1, keys + i, ids + i));
        }
    }
    return 0;
}
