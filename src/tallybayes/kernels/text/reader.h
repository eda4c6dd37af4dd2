/* Documents to rows of ids: a block for words, one for each longer n-gram, and one for characters.
 *
 * Each step runs over many documents before the next begins, which keeps one table at a time in the
 * cache. It also lets threads count into the same tables: a thread locks a table for one step, and
 * meanwhile the others are at other steps. */
#ifndef TB_READER_H
#define TB_READER_H

#include "counts.h"
#include "tokens.h"

#define MOST_BLOCKS 10
/* An n-gram's key is the id of the (n-1)-gram before its last word, then that word's id. */
#define EDGE 0x7FFFFFFFu /* Stands for a word before the first and after the last. */

typedef struct {
    int ngrams, shortest_chars, longest_chars; /* No character n-grams if the longest is 0. */
    size_t char_tokens;                        /* How many of a document's first tokens give them. */
    int negation, binary, edges, opposites;
    uint64_t buckets;
} Recipe;

/* One block's table. The locks are taken only while counting. */
typedef struct {
    Keys *vocabulary;
    Counts *counts;
    void *vocabulary_lock, *counts_lock;
} Block;

/* One block's ids for each document. */
typedef struct {
    Buffer ids, starts;
    size_t n_ids; /* All are below this. */
} Found;

/* The character n-grams of the words met so far, so that each word is cut and looked up only once.
 * `places` gives for a word's id the place in `lists` of the number of its n-grams, which their ids
 * follow; or 0. Ids never change, so a list stays right for as long as the tables exist. */
typedef struct {
    Buffer places, lists;
    size_t used;
} Spelled;

/* One thread's working memory, for one set of blocks. After a failure it may only be freed. */
typedef struct {
    Tokens tokens;
    Grams grams;
    Pieces opposed;
    Spelled spelled;
    Found found[MOST_BLOCKS];
    Buffer words, links, keys, uncut, gram_ids, unknown_keys, seen;
    Buffer marks;  /* uint16 for each id: it is `mark` if the document has had that id already. */
    uint16_t mark;
} Reader;

/* Make and free the locks of a block that started as zeros. */
int block_init(Block *block);
void block_free(Block *block);
/* Fill `reader->found`, where unknown features have id 0. With `recipe->opposites`, one more block
 * follows: the opposed words, by their ids as words. */
int reader_read(Reader *reader, const Recipe *recipe, Block *blocks, const Doc *docs, size_t n_docs);
/* Add the documents' features to their classes' counts. Any `hashes` get those of `sketch_whole`. */
int reader_count(Reader *reader, const Recipe *recipe, Block *blocks, const Doc *docs, size_t n_docs,
                 const int32_t *classes, const double *weights, uint64_t *hashes);
/* Give back the memory that follows the size of the documents, if that is much. */
void reader_trim(Reader *reader);
void reader_free(Reader *reader);

TB_INLINE Rows reader_rows(const Reader *reader, int block) {
    return (Rows){reader->found[block].ids.data, reader->found[block].starts.data, NULL, reader->tokens.n_docs};
}

#endif
