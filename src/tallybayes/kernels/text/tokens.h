/* Folded text to tokens, and tokens to the ids of their words, n-grams and character n-grams. */
#ifndef TB_TOKENS_H
#define TB_TOKENS_H

#include "fold.h"
#include "keys.h"

#define MOST_BLOCKS 10
#define WORD_CHARACTERS 30 /* Character n-grams come from this much of a token. */
#define OPPOSED_WORDS 2    /* So many after a negation are also looked up as plain words. */
/* An n-gram's key is the id of the (n-1)-gram before its last word, then that word's id. */
#define EDGE 0x7FFFFFFFu /* Stands for a word before the first and after the last. */

typedef struct {
    int ngrams, shortest_chars, longest_chars; /* No character n-grams if the longest is 0. */
    size_t char_tokens;                        /* How many of the first tokens give them. */
    int negation, binary, edges, opposites;
    uint64_t buckets;
} Recipe;

/* Stretches of some text, with a key for each. */
typedef struct {
    Buffer starts, ends, keys, long_ones;
    size_t n, n_long;
} Pieces;

/* One thread's working memory. After `reader_read`, block b has `n[b]` ids in `ids[b]`: words,
 * each longer n-gram, then characters. Unknown features have id 0. When only reading, one more
 * block may follow: the `opposites`, which are ids of words. */
typedef struct {
    Folded folded;
    Pieces tokens, grams, opposed;
    Buffer padded, word_links, links, keys, seen;
    Buffer ids[MOST_BLOCKS];
    size_t n[MOST_BLOCKS];
} Reader;

void tokens_init(void);
/* Fill `reader->tokens`. */
int reader_split(Reader *reader, Doc doc, int negation, uint64_t seed);
int reader_read(Reader *reader, const Recipe *recipe, Doc doc, Keys *const *tables, int grow);
void reader_free(Reader *reader);

#endif
