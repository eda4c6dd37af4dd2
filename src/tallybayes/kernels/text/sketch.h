/* A few numbers for each document, in most of which its near copies agree with it (Broder, 1997).
 *
 * Each number is the least hash of the document's pairs of adjacent tokens, under another hash function. The
 * chance that two documents agree in it is the share of all their pairs that they have in common. */
#ifndef TB_SKETCH_H
#define TB_SKETCH_H

#include "tokens.h"

#define SKETCH_SIZE 24
/* Shorter texts share most of their pairs by chance, as questions of one form do. */
#define FEWEST_SKETCHED 10

/* Write each document's sketch to `out`: zeros if it has too few tokens. */
int sketch_documents(Tokens *tokens, const Doc *docs, size_t n_docs, uint32_t *out);

#endif
