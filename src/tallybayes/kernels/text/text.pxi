NGRAM_EDGE, OPPOSED_WORDS = EDGE, C_OPPOSED_WORDS


@cython.final
cdef class TextKernel:
    cdef Recipe recipe
    cdef tuple tables
    cdef int n_blocks
    cdef Terms opposite
    # Setting up a reader would be much of the cost of scoring one short text. The GIL guards `lent`.
    cdef Reader spare
    cdef bint lent

    def __dealloc__(self):
        reader_free(&self.spare)
    cdef Keys *vocabularies[MOST_BLOCKS]
    cdef Counts *counts[MOST_BLOCKS]
    cdef Weights *weights[MOST_BLOCKS]

    def __cinit__(self, tables, *, int ngrams, chars, size_t char_tokens, bint negation, bint binary, bint edges,
                  bint opposites, uint64_t buckets):
        cdef Table table
        cdef int block
        self.recipe.ngrams, self.recipe.char_tokens, self.recipe.buckets = ngrams, char_tokens, buckets
        self.recipe.negation, self.recipe.binary, self.recipe.edges = negation, binary, edges
        self.recipe.opposites = opposites
        self.recipe.shortest_chars, self.recipe.longest_chars = chars or (0, 0)
        self.tables, self.n_blocks = tuple(tables), ngrams + bool(chars)
        if not (1 <= ngrams <= MOST_BLOCKS - 2 and len(self.tables) == self.n_blocks
                and bool(chars) <= self.recipe.shortest_chars <= self.recipe.longest_chars <= 32):
            raise ValueError("the text options are out of range")
        for block, table in enumerate(self.tables):
            self.vocabularies[block] = &table.vocabulary
            self.counts[block], self.weights[block] = &table.counts, &table.weights

    def count(self, Strings texts, const int32_t[::1] classes, const double[::1] weights, double[::1] documents):
        cdef Reader reader
        cdef Table table
        cdef Py_ssize_t i
        cdef int block
        cdef double weight
        for table in self.tables:
            table.weighed_by = None
        memset(&reader, 0, sizeof(reader))
        try:
            with nogil:
                for i in range(texts.n):
                    if not texts.visit(i):
                        continue
                    weight = 1 if weights is None else weights[i]
                    documents[classes[i]] += weight
                    check(reader_read(&reader, &self.recipe, texts.docs[i], self.vocabularies, True))
                    for block in range(self.n_blocks):
                        check(counts_reserve(self.counts[block], self.vocabularies[block].size))
                        check(counts_add(self.counts[block], <uint32_t *> reader.ids[block].data, NULL,
                                         reader.n[block], classes[i], weight))
        finally:
            reader_free(&reader)

    def prepare(self, opposite):
        self.opposite = opposite and Terms([opposite], self.counts[0].n_classes, 0)
        check(keys_note_early(self.vocabularies[0]))
        if self.recipe.longest_chars:
            check(keys_note_early(self.vocabularies[self.n_blocks - 1]))

    def score(self, Strings texts, const double[:, :, ::1] constants, double damping, double[:, ::1] out,
              uint8_t[::1] informed):
        cdef Reader own
        cdef Reader *reader = &own
        cdef Table table
        cdef Py_ssize_t i, c, n_classes = out.shape[1]
        cdef int block
        cdef double known, gone, scale
        cdef Term *opposite = NULL if self.opposite is None else self.opposite.terms
        cdef Buffer scratch = Buffer(NULL, 0)
        for table in self.tables:
            table.ready()
        cdef double *sums = <double *> malloc(n_classes * sizeof(double))
        if not sums:
            raise MemoryError()
        if self.lent or texts.longest > 4096:
            memset(&own, 0, sizeof(own))
        else:
            reader, self.lent = &self.spare, True
        try:
            with nogil:
                for i in range(texts.n):
                    if not texts.visit(i):
                        continue
                    check(reader_read(reader, &self.recipe, texts.docs[i], self.vocabularies, False))
                    for block in range(self.n_blocks):
                        memset(sums, 0, n_classes * sizeof(double))
                        known = weights_sum(self.weights[block], <uint32_t *> reader.ids[block].data, NULL,
                                            reader.n[block], sums)
                        informed[i] |= known > 0
                        scale = pow(reader.n[block] + 1, -damping) if damping else 1
                        for c in range(n_classes):
                            out[i, c] += scale * (sums[c] + known * constants[block, 0, c] + constants[block, 1, c])
                    if opposite and reader.n[self.n_blocks]:
                        # They are so few that weights kept for every word would cost more than they save.
                        memset(sums, 0, n_classes * sizeof(double))
                        check(formulas_leave_out(self.counts[0], opposite, 1, <uint32_t *> reader.ids[self.n_blocks].data,
                                                 NULL, reader.n[self.n_blocks], 0, 0, sums, 0, &known, &gone, &scratch))
                        informed[i] |= known > 0
                        scale = opposite.weight * pow(reader.n[0] + 1, -damping)
                        for c in range(n_classes):
                            out[i, c] += scale * sums[c]
        finally:
            free(sums)
            buffer_free(&scratch)
            if reader == &own:
                reader_free(&own)
            else:
                self.lent = False

    def encode(self, Strings texts, bint repeats=False):
        cdef Reader reader
        cdef Recipe recipe = self.recipe
        cdef Buffer found[MOST_BLOCKS]
        cdef Py_ssize_t i
        cdef int block, n_blocks = self.n_blocks + recipe.opposites
        cdef size_t n, at
        cdef uint32_t[::1] ids
        bounds = np.zeros((n_blocks, texts.n + 1), np.int64)
        cdef int64_t[:, ::1] starts = bounds
        recipe.binary &= not repeats
        memset(&reader, 0, sizeof(reader))
        memset(found, 0, sizeof(found))
        try:
            with nogil:
                for i in range(texts.n):
                    check(reader_read(&reader, &recipe, texts.docs[i], self.vocabularies, False))
                    for block in range(n_blocks):
                        at, n = starts[block, i], reader.n[block]
                        check(buffer_reserve(&found[block], 4 * (at + n + 1)))
                        memcpy(<uint32_t *> found[block].data + at, reader.ids[block].data, 4 * n)
                        starts[block, i + 1] = at + n
            blocks = []
            for block in range(n_blocks):
                ids = copy = np.empty(starts[block, texts.n], np.uint32)
                if ids.shape[0]:
                    memcpy(&ids[0], found[block].data, 4 * ids.shape[0])
                blocks.append((copy, bounds[block]))
            return blocks
        finally:
            for block in range(n_blocks):
                buffer_free(&found[block])
            reader_free(&reader)


def tokenise(text, bint negation=False):
    cdef Reader reader
    cdef size_t i, start, end
    if not isinstance(text, str):
        raise TypeError("tokenise takes a string")
    # The fold reports places in the UTF-8 form; a lone surrogate takes three bytes there too.
    utf8 = np.frombuffer(text.encode("utf-8", "surrogatepass"), np.uint8)
    cdef const int64_t[::1] characters = np.concatenate([[0], np.cumsum(utf8 & 0xC0 != 0x80)]).astype(np.int64)
    memset(&reader, 0, sizeof(reader))
    reader.folded.traced = True
    try:
        check(reader_split(&reader, doc_of(text), negation, 0))
        tokens = []
        for i in range(reader.tokens.n):
            start, end = (<uint32_t *> reader.tokens.starts.data)[i], (<uint32_t *> reader.tokens.ends.data)[i]
            tokens.append((
                (<char *> reader.folded.text.data)[start:end].decode(),
                ((<uint64_t *> reader.tokens.keys.data)[i] & KEY_NEGATED) != 0,
                characters[(<uint32_t *> reader.folded.origins.data)[2 * start]],
                characters[(<uint32_t *> reader.folded.origins.data)[2 * end - 1]],
            ))
        return tokens
    finally:
        reader_free(&reader)


def relink(uint64_t[::1] keys, const uint32_t[::1] prefixes, const uint32_t[::1] words, bint pairs):
    cdef Py_ssize_t i
    cdef uint64_t first, last
    with nogil:
        for i in range(keys.shape[0]):
            first, last = keys[i] >> 32, keys[i] & 0xFFFFFFFFu
            if not (pairs and first == EDGE):
                first = prefixes[first] if first < <uint64_t> prefixes.shape[0] else 0
            if last != EDGE:
                last = words[last] if last < <uint64_t> words.shape[0] else 0
            if not (first and last):
                raise LookupError(i)
            keys[i] = first << 32 | last
