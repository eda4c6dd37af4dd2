#include "tokens.h"

#if defined(__SSE2__) && !defined(TB_PORTABLE)
#include <emmintrin.h>

/* One bit for each of 64 bytes: whether the byte, masked, equals `value`. */
TB_INLINE uint64_t matches(const uint8_t *bytes, uint8_t mask, uint8_t value) {
    uint64_t bits = 0;
    for (int at = 0; at < 64; at += 16) {
        __m128i masked = _mm_and_si128(_mm_loadu_si128((const __m128i *)(bytes + at)), _mm_set1_epi8(mask));
        bits |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(masked, _mm_set1_epi8(value))) << at;
    }
    return bits;
}
#else
TB_INLINE uint64_t matches(const uint8_t *bytes, uint8_t mask, uint8_t value) {
    const uint64_t each = 0x0101010101010101u, low = 0x7F * each;
    uint64_t bits = 0;
    for (int at = 0; at < 64; at += 8) {
        uint64_t differs = (load8(bytes + at) & mask * each) ^ value * each;
        uint64_t equal = ~(((differs & low) + low) | differs | low);
        bits |= (equal >> 7) * 0x0102040810204080u >> 56 << at;
    }
    return bits;
}
#endif

static int pieces_reserve(Pieces *pieces, size_t n) {
    n += 16; /* `positions` writes eight at a time. */
    TB_TRY(buffer_reserve(&pieces->starts, n * sizeof(uint32_t)));
    TB_TRY(buffer_reserve(&pieces->ends, n * sizeof(uint32_t)));
    TB_TRY(buffer_reserve(&pieces->long_ones, n * sizeof(uint32_t)));
    return buffer_reserve(&pieces->keys, n * sizeof(uint64_t));
}

static void pieces_free(Pieces *pieces) {
    buffer_free(&pieces->starts), buffer_free(&pieces->ends);
    buffer_free(&pieces->keys), buffer_free(&pieces->long_ones);
}

/* The same keys as `string_key`, without a branch per piece. `text` must be padded. */
TB_INLINE void pieces_key(Pieces *pieces, const uint8_t *text, uint64_t seed) {
    const uint32_t *starts = pieces->starts.data, *ends = pieces->ends.data;
    uint64_t *keys = pieces->keys.data;
    uint32_t *long_ones = pieces->long_ones.data;
    size_t n_long = 0;
    for (size_t i = 0, n = pieces->n; i < n; i++) {
        uint64_t size = ends[i] - starts[i];
        keys[i] = (load8(text + starts[i]) & (((uint64_t)1 << (8 * size & 63)) - 1)) | size << 56;
        long_ones[n_long] = i;
        n_long += size > KEY_SHORT;
    }
    for (size_t j = 0; j < n_long; j++) {
        size_t i = long_ones[j];
        keys[i] = string_key(text + starts[i], ends[i] - starts[i], seed);
    }
    pieces->n_long = n_long;
}

typedef uint32_t Eight __attribute__((vector_size(32), aligned(4), may_alias));
static Eight SET_BITS[256] __attribute__((aligned(32)));

void tokens_init(void) {
    for (int byte = 0; byte < 256; byte++)
        for (int bit = 0, n = 0; bit < 8; bit++)
            if (byte >> bit & 1) SET_BITS[byte][n++] = bit;
}

/* List the set bits, a byte at a time. */
TB_INLINE size_t positions(uint32_t *to, uint64_t bits, uint32_t base) {
    Eight bases = base + (Eight){0};
    size_t n = 0;
    for (int i = 0; i < 8; i++, bits >>= 8, bases += 8) {
        *(Eight *)(to + n) = SET_BITS[bits & 255] + bases;
        n += __builtin_popcount(bits & 255);
    }
    return n;
}

#define WORD(text) string_key((const uint8_t *)text, sizeof text - 1, 0)

/* Mark the words from a negation to the end of its clause. */
TB_INLINE void mark_negated(Pieces *tokens, const Folded *folded) {
    const uint64_t stops = 1ull << '!' | 1ull << ',' | 1ull << '.' | 1ull << ':' | 1ull << ';' | 1ull << '?';
    const uint8_t *text = folded->text.data, *roles = folded->roles.data;
    const uint32_t *starts = tokens->starts.data, *ends = tokens->ends.data;
    uint64_t *keys = tokens->keys.data, negated = 0;
    for (size_t i = 0, n = tokens->n; i < n; i++) {
        uint64_t key = keys[i], first = text[starts[i]];
        uint64_t ending = load8(text + (ends[i] - starts[i] < 3 ? ends[i] : ends[i] - 3)) & 0xFFFFFF;
        uint64_t stop = ((first < 64) & stops >> (first & 63)) | !!(roles[starts[i]] & ENDS_CLAUSE) | (key == WORD("but"));
        negated &= ~stop;
        keys[i] = key | negated << 63;
        negated |= (key == WORD("no")) | (key == WORD("not")) | (key == WORD("never")) | (key == WORD("without")) |
                   (key == WORD("cannot")) | ((ends[i] - starts[i] >= 3) & (ending == (WORD("n't") & KEY_BYTES)));
    }
}

TB_VECTORISED int reader_split(Reader *reader, Doc doc, int negation, uint64_t seed) {
    Pieces *tokens = &reader->tokens;
    TB_TRY(fold_text(&reader->folded, doc));
    const uint8_t *text = reader->folded.text.data, *roles = reader->folded.roles.data;
    size_t n_starts = 0, n_ends = 0, size = reader->folded.size;
    uint64_t was_letter = 0, was_word = 0, was_token = 0;
    for (size_t at = 0; at <= size; at += 64) {
        if (at % 4096 == 0) TB_TRY(pieces_reserve(tokens, n_starts + TB_MIN(size - at, 4096)));
        uint64_t letter = matches(roles + at, IN_WORD, IN_WORD), token = ~matches(roles + at, 0xFF, 0);
        uint64_t between = (letter << 1 | was_letter) & (letter >> 1 | (uint64_t)(roles[at + 64] & IN_WORD) << 63);
        uint64_t word = letter | (between & matches(text + at, 0xFF, '\''));
        uint64_t starts = (word & ~(word << 1 | was_word)) | (~word & matches(roles + at, STARTS_SINGLE, STARTS_SINGLE));
        uint64_t ends = (token << 1 | was_token) & (starts | ~token);
        n_starts += positions((uint32_t *)tokens->starts.data + n_starts, starts, at);
        n_ends += positions((uint32_t *)tokens->ends.data + n_ends, ends, at);
        was_letter = letter >> 63, was_word = word >> 63, was_token = token >> 63;
    }
    tokens->n = n_starts;
    pieces_key(tokens, text, seed);
    if (negation) mark_negated(tokens, &reader->folded);
    return 0;
}

/* Cut the first tokens, each between two spaces, into character n-grams. */
TB_INLINE int split_characters(Reader *reader, const Recipe *recipe, uint64_t seed) {
    const uint32_t *starts = reader->tokens.starts.data, *ends = reader->tokens.ends.data;
    const uint8_t *text = reader->folded.text.data;
    Pieces *grams = &reader->grams;
    const size_t shortest = recipe->shortest_chars, longest = recipe->longest_chars;
    const size_t n_tokens = TB_MIN(reader->tokens.n, recipe->char_tokens);
    size_t n = 0, used = 0;
    /* Many tokens at a time: a loop for each would end where the processor cannot foresee. */
    for (size_t i = 0; i < n_tokens;) {
        uint32_t bounds[TB_STRETCH + 2 * WORD_CHARACTERS + 8];
        uint8_t left[TB_STRETCH + 2 * WORD_CHARACTERS + 8]; /* Characters, from each to its closing space. */
        size_t characters = 0;
        TB_TRY(buffer_reserve(&reader->padded, used + 4 * sizeof left + 16));
        uint8_t *padded = reader->padded.data;
        for (; i < n_tokens && characters < TB_STRETCH; i++) {
            const size_t first = characters;
            bounds[characters++] = used, padded[used++] = ' ';
            for (uint32_t at = starts[i], end = ends[i]; at < end; at++) {
                int begins = (text[at] & 0xC0) != 0x80;
                if (characters - first > WORD_CHARACTERS && begins) break;
                bounds[characters] = used, characters += begins;
                padded[used++] = text[at];
            }
            bounds[characters++] = used, padded[used++] = ' ';
            for (int j = 0; j < WORD_CHARACTERS + 2; j++) left[first + j] = characters - first - j;
        }
        bounds[characters] = used;
        TB_TRY(pieces_reserve(grams, n + (longest - shortest + 1) * characters));
        uint32_t *from = grams->starts.data, *to = grams->ends.data;
        for (size_t first = 0; first < characters; first++) {
            const size_t most = left[first], start = bounds[first];
            for (size_t length = shortest; length <= longest; length++) {
                from[n] = start, to[n] = bounds[first + TB_MIN(length, most)];
                n += length <= most;
            }
        }
    }
    grams->n = n;
    pieces_key(grams, reader->padded.data, seed);
    return 0;
}

/* The first words of each negated stretch, as they would be without the negation. */
TB_INLINE int split_opposites(Reader *reader, uint64_t seed) {
    const Pieces *tokens = &reader->tokens;
    const uint64_t *keys = tokens->keys.data;
    Pieces *opposed = &reader->opposed;
    TB_TRY(pieces_reserve(opposed, tokens->n));
    uint32_t *starts = opposed->starts.data, *ends = opposed->ends.data;
    size_t n = 0;
    for (size_t i = 0, run = 0; i < tokens->n; i++) {
        run = (run + 1) & -(keys[i] >> 63);
        starts[n] = i;
        n += run - 1 < OPPOSED_WORDS;
    }
    for (size_t j = 0; j < n; j++) {
        ends[j] = ((const uint32_t *)tokens->ends.data)[starts[j]];
        starts[j] = ((const uint32_t *)tokens->starts.data)[starts[j]];
    }
    opposed->n = n;
    pieces_key(opposed, reader->folded.text.data, seed);
    return 0;
}

/* Keep the first of each key's ids. */
TB_INLINE int drop_repeats(Reader *reader, int block, const uint64_t *keys) {
    size_t n = reader->n[block], kept = 0;
    if (n < 2) return 0;
    int shift = __builtin_clzll(n) - (n < 4096 ? 3 : 1);
    size_t mask = UINT64_MAX >> shift;
    TB_TRY(buffer_reserve(&reader->seen, (mask + 1) * sizeof(uint32_t)));
    uint32_t *seen = memset(reader->seen.data, 0, (mask + 1) * sizeof(uint32_t)), *ids = reader->ids[block].data;
    const uint64_t seed = keys_seed;
    for (size_t i = 0; i < n; i++) {
        size_t at = mix(keys[i] ^ seed) >> shift;
        uint32_t earlier;
        /* An empty slot compares the key with itself, so only a collision takes the branch. */
        while (earlier = seen[at], keys[earlier ? earlier - 1 : i] != keys[i]) at = (at + 1) & mask;
        seen[at] = i + 1;
        ids[kept] = ids[i];
        kept += !earlier;
    }
    reader->n[block] = kept;
    return 0;
}

/* Look up a block's keys, or their buckets, which then replace them. */
TB_INLINE int find(Reader *reader, const Recipe *recipe, int block, Keys *table, uint64_t *keys, size_t n, int grow) {
    const int spelled = block == 0 || block >= recipe->ngrams;
    TB_TRY(buffer_reserve(reader->ids + block, (n + 1) * sizeof(uint32_t)));
    for (size_t i = 0; recipe->buckets && i < n; i++) keys[i] = mix(keys[i]) % recipe->buckets;
    reader->n[block] = n;
    return (spelled ? keys_find_words : keys_find)(table, keys, n, grow, reader->ids[block].data);
}

TB_INLINE int find_pieces(Reader *reader, const Recipe *recipe, int block, Keys *table, Pieces *pieces,
                          const uint8_t *text, int grow) {
    const uint32_t *starts = pieces->starts.data, *ends = pieces->ends.data, *long_ones = pieces->long_ones.data;
    uint64_t *keys = pieces->keys.data;
    TB_TRY(find(reader, recipe, block, table, keys, pieces->n, grow));
    uint32_t *ids = reader->ids[block].data;
    if (recipe->buckets) return 0;
    for (size_t j = 0; j < pieces->n_long; j++)
        __builtin_prefetch((void *)((uintptr_t)table->spellings.data + ids[long_ones[j]] * sizeof(Spelling)));
    for (size_t j = 0; j < pieces->n_long; j++) {
        size_t i = long_ones[j], size = ends[i] - starts[i];
        if (keys_is_spelled(table, ids[i], text + starts[i], size)) continue;
        TB_TRY(keys_confirm(table, text + starts[i], size, grow, keys + i, ids + i));
    }
    return 0;
}

/* What stands for a feature inside longer keys: its id or, if it has none, a number that no id is.
 * Unknown n-grams then still differ from each other, and a document's length counts them. */
TB_INLINE void link(uint64_t *links, const uint32_t *ids, const uint64_t *keys, size_t n) {
    for (size_t i = 0; i < n; i++) {
        uint64_t stranger = 0x80000000u | keys[i] * 0x9E3779B97F4A7C15u >> 33;
        links[i] = ids[i] | (stranger & -(uint64_t)!ids[i]);
    }
}

TB_VECTORISED int reader_read(Reader *reader, const Recipe *recipe, Doc doc, Keys *const *tables, int grow) {
    const uint64_t seed = recipe->buckets ? 0 : keys_seed;
    TB_TRY(reader_split(reader, doc, recipe->negation, seed));
    if (recipe->opposites && !grow) {
        int block = recipe->ngrams + !!recipe->longest_chars;
        TB_TRY(split_opposites(reader, seed));
        TB_TRY(find_pieces(reader, recipe, block, tables[0], &reader->opposed, reader->folded.text.data, 0));
    }
    size_t n_tokens = reader->tokens.n, edges = recipe->edges && n_tokens, n_words = n_tokens + 2 * edges;
    const uint64_t *token_keys = reader->tokens.keys.data;
    if (recipe->ngrams > 1) {
        TB_TRY(buffer_reserve(&reader->word_links, (n_tokens + 2) * sizeof(uint64_t)));
        TB_TRY(buffer_reserve(&reader->links, (n_tokens + 2) * sizeof(uint64_t)));
        TB_TRY(buffer_reserve(&reader->keys, (n_tokens + 2) * sizeof(uint64_t)));
    }
    uint64_t *words = reader->word_links.data, *links = reader->links.data, *keys = reader->keys.data;
    /* Buckets have no ids that last, so their n-grams chain the words' own hashes. */
    if (recipe->ngrams > 1 && recipe->buckets) memcpy(words + edges, token_keys, n_tokens * sizeof(uint64_t));
    TB_TRY(find_pieces(reader, recipe, 0, tables[0], &reader->tokens, reader->folded.text.data, grow));
    if (recipe->ngrams > 1 && !recipe->buckets) link(words + edges, reader->ids[0].data, token_keys, n_tokens);
    if (recipe->ngrams > 1 && edges) words[0] = words[n_words - 1] = EDGE;
    if (recipe->binary) TB_TRY(drop_repeats(reader, 0, token_keys));

    for (int block = 1; block < recipe->ngrams; block++) {
        size_t n = n_words > (size_t)block ? n_words - block : 0;
        const uint64_t *before = block == 1 ? words : links;
        if (recipe->buckets)
            for (size_t i = 0; i < n; i++) keys[i] = links[i] = mix(before[i]) + words[i + block];
        else
            for (size_t i = 0; i < n; i++) keys[i] = before[i] << 32 | words[i + block];
        TB_TRY(find(reader, recipe, block, tables[block], keys, n, grow));
        if (block + 1 < recipe->ngrams && !recipe->buckets) link(links, reader->ids[block].data, keys, n);
        if (recipe->binary) TB_TRY(drop_repeats(reader, block, keys));
    }

    if (recipe->longest_chars) {
        int block = recipe->ngrams;
        TB_TRY(split_characters(reader, recipe, seed));
        TB_TRY(find_pieces(reader, recipe, block, tables[block], &reader->grams, reader->padded.data, grow));
        if (recipe->binary) TB_TRY(drop_repeats(reader, block, reader->grams.keys.data));
    }
    return 0;
}

void reader_free(Reader *reader) {
    folded_free(&reader->folded);
    pieces_free(&reader->tokens), pieces_free(&reader->grams), pieces_free(&reader->opposed);
    buffer_free(&reader->padded), buffer_free(&reader->word_links), buffer_free(&reader->links);
    buffer_free(&reader->keys), buffer_free(&reader->seen);
    for (int block = 0; block < MOST_BLOCKS; block++) buffer_free(reader->ids + block);
}
