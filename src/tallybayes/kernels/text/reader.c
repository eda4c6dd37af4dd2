#include <Python.h> /* For its locks, which work on every system and need no GIL. It must come first. */

#include "reader.h"
#include "sketch.h"

#ifndef _WIN32
#include <sched.h>
#endif

/* Room for the n-grams of about 100,000 words. The words that come later are rare. */
#define MOST_SPELLED (1 << 21)
/* A place in `Spelled` with this bit is instead a token's number among those just cut. */
#define JUST_CUT 0x80000000u
/* Lists are copied this many ids at a time, which is all of most lists. Both ends have that much slack. */
#define COPIED 24

#define RESERVE(buffer, type, n) TB_TRY(buffer_reserve(&(buffer), ((n) + 1) * sizeof(type)))

int block_init(Block *block) {
    block->vocabulary_lock = PyThread_allocate_lock(), block->counts_lock = PyThread_allocate_lock();
    return block->vocabulary_lock && block->counts_lock ? 0 : TB_NO_MEMORY;
}

void block_free(Block *block) {
    if (block->vocabulary_lock) PyThread_free_lock(block->vocabulary_lock);
    if (block->counts_lock) PyThread_free_lock(block->counts_lock);
}

static void take_turn(PyThread_type_lock lock) {
#ifndef _WIN32
    /* A step takes less time than a sleeping thread takes to wake, so a thread first waits by yielding. */
    for (int tries = 0; tries < 1000; tries++, sched_yield())
        if (PyThread_acquire_lock(lock, NOWAIT_LOCK)) return;
#endif
    PyThread_acquire_lock(lock, WAIT_LOCK);
}

TB_INLINE uint64_t seed_of(const Recipe *recipe) { return recipe->buckets ? 0 : keys_seed; }

/* Make sure of the ids that were found by a hash alone. */
TB_INLINE int confirm(Keys *table, Pieces *pieces, const uint8_t *text, int grow, uint32_t *ids) {
    const uint32_t *starts = pieces->starts.data, *ends = pieces->ends.data, *long_ones = pieces->long_ones.data;
    for (size_t j = 0, n = pieces->n_long; j < n; j++) {
        if (j + 16 < n) TB_PREFETCH((void *)((uintptr_t)table->spellings.data + ids[long_ones[j + 16]] * sizeof(Spelling)));
        size_t i = long_ones[j], size = ends[i] - starts[i];
        if (keys_is_spelled(table, ids[i], text + starts[i], size)) continue;
        TB_TRY(keys_confirm(table, text + starts[i], size, grow, (uint64_t *)pieces->keys.data + i, ids + i));
    }
    return 0;
}

/* Look up keys, or their buckets, which then replace them. They are those of `pieces` of `text`, if given. */
TB_INLINE int look_up(const Recipe *recipe, Block *block, int grow, uint64_t *keys, size_t n, Pieces *pieces,
                      const uint8_t *text, uint32_t *ids, Found *found) {
    for (size_t i = 0; recipe->buckets && i < n; i++) keys[i] = mix(keys[i]) % recipe->buckets;
    if (grow) take_turn(block->vocabulary_lock);
    int failed = (pieces ? keys_find_words : keys_find)(block->vocabulary, keys, n, grow, ids);
    if (!failed && pieces && !recipe->buckets) failed = confirm(block->vocabulary, pieces, text, grow, ids);
    found->n_ids = block->vocabulary->size;
    if (grow) PyThread_release_lock(block->vocabulary_lock);
    return failed;
}

/* Count the distinct keys. If there are `ids`, put the first of each key's in `kept`, which may overlap them. */
TB_INLINE int distinct_keys(Reader *reader, const uint64_t *keys, size_t n, const uint32_t *ids, uint32_t *kept,
                            size_t *n_kept) {
    if (!(*n_kept = n)) return 0;
    /* A hash set that is at most an eighth full, while that fits the nearest cache. */
    const int shift = leading_zeros(n) - (n < 4096 ? 3 : 1);
    const size_t mask = UINT64_MAX >> shift;
    RESERVE(reader->seen, uint32_t, mask);
    uint32_t *seen = memset(reader->seen.data, 0, (mask + 1) * sizeof(uint32_t));
    const uint64_t seed = keys_seed;
    size_t count = 0;
    for (size_t i = 0; i < n; i++) {
        size_t at = mix(keys[i] ^ seed) >> shift;
        uint32_t earlier;
        /* An empty slot compares the key with itself, so only a collision takes the branch. */
        while (earlier = seen[at], keys[earlier ? earlier - 1 : i] != keys[i]) at = (at + 1) & mask;
        seen[at] = i + 1;
        if (ids) kept[count] = ids[i];
        count += !earlier;
    }
    *n_kept = count;
    return 0;
}

/* Add the keys that have no id to the document's `*n_unknown`. */
TB_INLINE int note_unknown(Reader *reader, const uint32_t *ids, const uint64_t *keys, size_t n, size_t *n_unknown) {
    size_t count = *n_unknown;
    for (size_t i = 0; i < n;) { /* Room is made for a stretch at a time, since most keys of a long text are known. */
        const size_t end = TB_MIN(n, i + 65536);
        RESERVE(reader->unknown_keys, uint64_t, count + end - i);
        uint64_t *unknown_keys = reader->unknown_keys.data;
        for (; i < end; i++) unknown_keys[count] = keys[i], count += !ids[i];
    }
    *n_unknown = count;
    return 0;
}

/* Put each of a document's ids in `kept` once, then a 0 for each distinct unknown key: those count in its length. */
TB_INLINE int distinct_ids(Reader *reader, const uint32_t *ids, size_t n, size_t n_unknown, uint32_t *kept,
                           size_t *n_kept) {
    uint16_t *marks = reader->marks.data;
    if (!++reader->mark) memset(marks, 0, reader->marks.size), reader->mark = 1;
    const uint16_t mark = marks[0] = reader->mark;
    size_t count = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < n; i++) {
        const uint32_t id = ids[i];
        kept[count] = id;
        count += marks[id] != mark;
        marks[id] = mark;
    }
    TB_TRY(distinct_keys(reader, reader->unknown_keys.data, n_unknown, NULL, NULL, &n_unknown));
    if (n_unknown) memset(kept + count, 0, n_unknown * sizeof(uint32_t));
    *n_kept = count + n_unknown;
    return 0;
}

/* What stands for a feature inside longer keys: its id or, if it has none, a number that no id is.
 * Unknown n-grams then still differ from each other, and a document's length counts them. */
TB_INLINE uint64_t link_of(uint32_t id, uint64_t key) {
    uint64_t stand_in = 0x80000000u | key * 0x9E3779B97F4A7C15u >> 33;
    return id | (stand_in & -(uint64_t)!id);
}

/* Fill block 0, and `reader->words` with every token's id. */
TB_VECTORISED static int read_words(Reader *reader, const Recipe *recipe, Block *block, int grow) {
    Pieces *tokens = &reader->tokens.pieces;
    Found *found = reader->found;
    const size_t n = tokens->n, n_docs = reader->tokens.n_docs;
    const int64_t *firsts = reader->tokens.firsts.data;
    RESERVE(reader->words, uint32_t, n);
    RESERVE(found->ids, uint32_t, n);
    uint64_t *keys = tokens->keys.data;
    if (recipe->buckets) {
        /* Buckets have no ids that last, so their n-grams need the tokens' own keys left as they are. */
        RESERVE(reader->keys, uint64_t, n);
        keys = memcpy(reader->keys.data, keys, n * sizeof(uint64_t));
    }
    /* Without repeats to drop or n-grams to make, the tokens' ids are the block as they stand. */
    const int plain = !recipe->binary && recipe->ngrams == 1 && !recipe->longest_chars;
    uint32_t *ids = found->ids.data, *words = plain ? ids : reader->words.data;
    int64_t *starts = found->starts.data;
    TB_TRY(look_up(recipe, block, grow, keys, n, tokens, reader->tokens.folded.text.data, words, found));
    if (!recipe->binary) {
        if (!plain) memcpy(ids, words, n * sizeof(uint32_t));
        memcpy(starts, firsts, (n_docs + 1) * sizeof(int64_t));
        return 0;
    }
    RESERVE(reader->marks, uint16_t, found->n_ids);
    for (size_t doc = 0; doc < n_docs; doc++) {
        size_t first = firsts[doc], size = firsts[doc + 1] - first, n_unknown = 0, n_kept;
        if (!grow) TB_TRY(note_unknown(reader, words + first, keys + first, size, &n_unknown));
        TB_TRY(distinct_ids(reader, words + first, size, n_unknown, ids + starts[doc], &n_kept));
        starts[doc + 1] = starts[doc] + n_kept;
    }
    return 0;
}

/* Fill the blocks of word pairs, triples and so on.
 *
 * `words` has each document's words, between two edges if the recipe has them, and `before` has at the
 * same places the n-grams that start there, which the next block's keys make one word longer. */
TB_VECTORISED static int read_phrases(Reader *reader, const Recipe *recipe, Block *blocks, int grow) {
    const size_t n_docs = reader->tokens.n_docs, edges = !!recipe->edges, room = reader->tokens.pieces.n + 2 * n_docs;
    const int64_t *firsts = reader->tokens.firsts.data;
    const uint32_t *token_ids = reader->words.data;
    RESERVE(reader->links, uint64_t, recipe->ngrams > 2 ? 2 * room : room);
    RESERVE(reader->tokens.pieces.keys, uint64_t, room);
    uint64_t *words = reader->links.data, *longer = words + room, *keys = reader->tokens.pieces.keys.data;
    const uint64_t *token_keys = keys; /* Once they are in `words`, the phrases' keys take their place. */
#define PLACE(doc) (firsts[doc] + 2 * edges * (doc))
    for (size_t doc = 0; doc < n_docs; doc++) {
        uint64_t *to = words + PLACE(doc) + edges;
        const size_t first = firsts[doc], n = firsts[doc + 1] - first;
        if (recipe->buckets) memcpy(to, token_keys + first, n * sizeof(uint64_t));
        else if (grow) for (size_t i = 0; i < n; i++) to[i] = token_ids[first + i];
        else for (size_t i = 0; i < n; i++) to[i] = link_of(token_ids[first + i], token_keys[first + i]);
        if (edges) to[-1] = to[n] = EDGE;
    }
    for (size_t block = 1; block < (size_t)recipe->ngrams; block++) {
        Found *found = reader->found + block;
        RESERVE(found->ids, uint32_t, room);
        uint32_t *ids = found->ids.data;
        int64_t *starts = found->starts.data;
        for (size_t doc = 0; doc < n_docs; doc++) {
            const size_t n_tokens = firsts[doc + 1] - firsts[doc], n_words = n_tokens ? n_tokens + 2 * edges : 0;
            const size_t n = n_words > block ? n_words - block : 0;
            const uint64_t *before = (block == 1 ? words : longer) + PLACE(doc), *last = words + PLACE(doc) + block;
            uint64_t *to = keys + starts[doc], *links = longer + PLACE(doc);
            if (!recipe->buckets) for (size_t i = 0; i < n; i++) to[i] = before[i] << 32 | last[i];
            else for (size_t i = 0; i < n; i++) to[i] = mix(before[i]) + last[i];
            if (recipe->buckets && block + 1 < (size_t)recipe->ngrams) memcpy(links, to, n * sizeof(uint64_t));
            starts[doc + 1] = starts[doc] + n;
        }
        TB_TRY(look_up(recipe, blocks + block, grow, keys, starts[n_docs], NULL, NULL, ids, found));
        for (size_t doc = 0; block + 1 < (size_t)recipe->ngrams && !recipe->buckets && doc < n_docs; doc++)
            for (int64_t at = starts[doc]; at < starts[doc + 1]; at++)
                longer[PLACE(doc) + at - starts[doc]] = link_of(ids[at], keys[at]);
        for (size_t doc = 0, start = 0, n_kept; recipe->binary && doc < n_docs; doc++) {
            const size_t end = starts[doc + 1];
            TB_TRY(distinct_keys(reader, keys + start, end - start, ids + start, ids + starts[doc], &n_kept));
            starts[doc + 1] = starts[doc] + n_kept, start = end;
        }
    }
    return 0;
}

TB_INLINE size_t last_with_characters(const Recipe *recipe, const int64_t *firsts, size_t doc) {
    return firsts[doc] + TB_MIN((size_t)(firsts[doc + 1] - firsts[doc]), recipe->char_tokens);
}

/* Find the ids of the n-grams of the words that `Spelled` lacks, and keep the lists that are complete.
 * Each token's word in `reader->words` is replaced by its place. */
TB_INLINE int spell(Reader *reader, const Recipe *recipe, Block *block, int grow, Found *found) {
    Spelled *spelled = &reader->spelled;
    const int64_t *firsts = reader->tokens.firsts.data;
    size_t n_tokens = 0;
    for (size_t doc = 0; doc < reader->tokens.n_docs; doc++) n_tokens += last_with_characters(recipe, firsts, doc) - firsts[doc];
    RESERVE(spelled->places, uint32_t, reader->found[0].n_ids);
    RESERVE(reader->uncut, uint32_t, 2 * n_tokens);
    uint32_t *places = spelled->places.data, *words = reader->words.data;
    uint32_t *uncut = reader->uncut.data, *uncut_words = uncut + n_tokens;
    size_t n_uncut = 0;
    for (size_t doc = 0; doc < reader->tokens.n_docs; doc++) {
        for (size_t i = firsts[doc], end = last_with_characters(recipe, firsts, doc); i < end; i++) {
            const uint32_t word = recipe->buckets ? 0 : words[i]; /* A bucket has many spellings. */
            if ((words[i] = places[word])) continue;
            words[i] = JUST_CUT | n_uncut;
            if (word) places[word] = words[i];
            uncut[n_uncut] = i, uncut_words[n_uncut++] = word;
        }
    }
    Pieces *grams = &reader->grams.pieces;
    TB_TRY(tokens_cut(&reader->tokens, uncut, n_uncut, recipe->shortest_chars, recipe->longest_chars, seed_of(recipe),
                      &reader->grams));
    RESERVE(reader->gram_ids, uint32_t, grams->n + COPIED);
    uint32_t *ids = reader->gram_ids.data;
    TB_TRY(look_up(recipe, block, grow, grams->keys.data, grams->n, grams, reader->grams.padded.data, ids, found));
    const int64_t *first_grams = reader->grams.firsts.data;
    for (size_t j = 0; j < n_uncut; j++) {
        const uint32_t *list = ids + first_grams[j], n = first_grams[j + 1] - first_grams[j];
        int keep = uncut_words[j] && spelled->used < MOST_SPELLED;
        for (size_t i = 0; keep && !grow && i < n; i++) keep = list[i] != 0; /* It may be learned later. */
        if (!(places[uncut_words[j]] = keep ? spelled->used + 1 : 0)) continue;
        RESERVE(spelled->lists, uint32_t, spelled->used + 1 + n + COPIED);
        uint32_t *kept = (uint32_t *)spelled->lists.data + spelled->used + 1;
        kept[0] = n, memcpy(kept + 1, list, n * sizeof(uint32_t));
        spelled->used += 1 + n;
    }
    return 0;
}

/* Fill the block of character n-grams. This must be the last use of `reader->words`. */
TB_VECTORISED static int read_characters(Reader *reader, const Recipe *recipe, Block *block, int grow) {
    Found *found = reader->found + recipe->ngrams;
    TB_TRY(spell(reader, recipe, block, grow, found));
    RESERVE(reader->marks, uint16_t, found->n_ids);
    const int64_t *firsts = reader->tokens.firsts.data, *first_grams = reader->grams.firsts.data;
    const uint32_t *places = reader->words.data, *lists = reader->spelled.lists.data, *just_cut = reader->gram_ids.data;
    const uint64_t *keys = reader->grams.pieces.keys.data;
    int64_t *starts = found->starts.data;
    for (size_t doc = 0; doc < reader->tokens.n_docs; doc++) {
        size_t end = starts[doc], n_unknown = 0;
        if (doc + 1 < reader->tokens.n_docs)
            for (size_t i = firsts[doc + 1], last = last_with_characters(recipe, firsts, doc + 1); i < last; i++)
                TB_PREFETCH((void *)((uintptr_t)lists + (places[i] & ~JUST_CUT) * sizeof(uint32_t)));
        RESERVE(found->ids, uint32_t, end);
        for (size_t i = firsts[doc], last = last_with_characters(recipe, firsts, doc); i < last; i++) {
            const uint32_t *list;
            size_t n;
            if (places[i] & JUST_CUT) {
                const int64_t *bounds = first_grams + (places[i] & ~JUST_CUT);
                list = just_cut + bounds[0], n = bounds[1] - bounds[0];
                if (!grow && recipe->binary) TB_TRY(note_unknown(reader, list, keys + bounds[0], n, &n_unknown));
            } else {
                list = lists + places[i] + 1, n = list[-1];
            }
            RESERVE(found->ids, uint32_t, end + n + COPIED);
            uint32_t *to = (uint32_t *)found->ids.data + end;
            size_t at = 0;
            do {
                /* GCC would build a memcpy from vectors of half this size. */
                for (size_t v = 0; v < COPIED / INDICES; v++) ((Indices *)(to + at))[v] = ((const Indices *)(list + at))[v];
            } while ((at += COPIED) < n);
            end += n;
        }
        uint32_t *ids = (uint32_t *)found->ids.data + starts[doc];
        size_t n = end - starts[doc];
        if (recipe->binary) TB_TRY(distinct_ids(reader, ids, n, n_unknown, ids, &n));
        starts[doc + 1] = starts[doc] + n;
    }
    return 0;
}

TB_INLINE int read_opposites(Reader *reader, const Recipe *recipe, Block *words, Found *found) {
    Pieces *opposed = &reader->opposed;
    TB_TRY(tokens_oppose(&reader->tokens, seed_of(recipe), opposed, found->starts.data));
    RESERVE(found->ids, uint32_t, opposed->n);
    return look_up(recipe, words, 0, opposed->keys.data, opposed->n, opposed, reader->tokens.folded.text.data,
                   found->ids.data, found);
}

static int read_blocks(Reader *reader, const Recipe *recipe, Block *blocks, size_t n_docs, int grow) {
    const int n_blocks = recipe->ngrams + !!recipe->longest_chars;
    for (int block = 0; block < n_blocks + recipe->opposites; block++) RESERVE(reader->found[block].starts, int64_t, n_docs);
    if (recipe->opposites && !grow) TB_TRY(read_opposites(reader, recipe, blocks, reader->found + n_blocks));
    TB_TRY(read_words(reader, recipe, blocks, grow));
    if (recipe->ngrams > 1) TB_TRY(read_phrases(reader, recipe, blocks, grow));
    return recipe->longest_chars ? read_characters(reader, recipe, blocks + recipe->ngrams, grow) : 0;
}

int reader_read(Reader *reader, const Recipe *recipe, Block *blocks, const Doc *docs, size_t n_docs) {
    TB_TRY(tokens_split(&reader->tokens, docs, n_docs, recipe->negation, seed_of(recipe)));
    return read_blocks(reader, recipe, blocks, n_docs, 0);
}

int reader_count(Reader *reader, const Recipe *recipe, Block *blocks, const Doc *docs, size_t n_docs,
                 const int32_t *classes, const double *weights, uint64_t *hashes) {
    TB_TRY(tokens_split(&reader->tokens, docs, n_docs, recipe->negation, seed_of(recipe)));
    if (hashes) TB_TRY(sketch_whole(&reader->tokens, docs, &reader->links, hashes));
    TB_TRY(read_blocks(reader, recipe, blocks, n_docs, 1));
    for (int block = 0; block < recipe->ngrams + !!recipe->longest_chars; block++) {
        Counts *counts = blocks[block].counts;
        take_turn(blocks[block].counts_lock);
        int failed = counts_reserve(counts, reader->found[block].n_ids);
        if (!failed) failed = counts_add(counts, reader_rows(reader, block), classes, weights);
        PyThread_release_lock(blocks[block].counts_lock);
        TB_TRY(failed);
    }
    return 0;
}

static void free_for_documents(Reader *reader) {
    tokens_free(&reader->tokens), grams_free(&reader->grams), pieces_free(&reader->opposed);
    buffer_free(&reader->words), buffer_free(&reader->links), buffer_free(&reader->keys), buffer_free(&reader->uncut);
    buffer_free(&reader->gram_ids), buffer_free(&reader->unknown_keys), buffer_free(&reader->seen);
    for (int block = 0; block < MOST_BLOCKS; block++)
        buffer_free(&reader->found[block].ids), buffer_free(&reader->found[block].starts);
}

void reader_trim(Reader *reader) {
    if (reader->tokens.folded.text.size > 1 << 21) free_for_documents(reader);
}

void reader_free(Reader *reader) {
    free_for_documents(reader);
    buffer_free(&reader->spelled.places), buffer_free(&reader->spelled.lists), buffer_free(&reader->marks);
}
