/* A few numbers for each document, in most of which its near copies agree with it (Broder, 1997).
 *
 * Each number is the least hash of the document's pairs of adjacent tokens, under another hash function. The
 * chance that two documents agree in it is the share of all their pairs that they have in common. */
#ifndef TB_SKETCH_H
#define TB_SKETCH_H

#include "tokens.h"

#define SKETCH_SIZE 24

/* Write each document's sketch to `out`: zeros if it has under `fewest` tokens, or no pair. */
int sketch_documents(Tokens *tokens, const Doc *docs, size_t n_docs, size_t fewest, uint32_t *out);
/* Write one hash of each document's whole sequence of `tokens`, however those were split: 0 for a missing
 * document, and only for that. */
int sketch_whole(const Tokens *tokens, const Doc *docs, Buffer *scratch, uint64_t *out);

#endif
