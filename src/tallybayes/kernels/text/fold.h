/* Text in, normalised and case-folded UTF-8 out, with each byte's part in a token. */
#ifndef TB_FOLD_H
#define TB_FOLD_H

#include "base.h"

/* A string where its owner keeps it. `data` is NULL for a missing one. */
typedef struct {
    const void *data;
    uint32_t length;
    uint32_t width; /* 0: UTF-8 bytes. 1, 2 or 4: Python's code units of that many bytes. */
} Doc;

/* Roles of a byte. A space has none. */
enum { IN_WORD = 1, STARTS_SINGLE = 2, IN_SINGLE = 4, ENDS_CLAUSE = 8 };

/* Both arrays end in this many zero bytes, so that readers may load whole vectors. */
#define FOLD_PADDING 80

typedef struct {
    Buffer text, roles;
    size_t size;
    int traced;     /* If set, `origins` holds two uint32 per byte: its range in the UTF-8 input. */
    Buffer origins, utf8;
} Folded;

void fold_init(void);
/* Point `bytes` at the document as UTF-8, converting into `out->utf8` if need be. */
int fold_utf8(Folded *out, Doc doc, const uint8_t **bytes, size_t *size);
/* Add a document after the first `out->size` bytes. The byte before it, if any, must have no role. */
int fold_append(Folded *out, Doc doc);
/* A category's canonical spelling: folded and trimmed unless `exact`, and "1" for "1.0". */
int fold_category(Folded *out, Doc doc, int exact, const uint8_t **bytes, size_t *size);
void folded_free(Folded *folded);

#endif
