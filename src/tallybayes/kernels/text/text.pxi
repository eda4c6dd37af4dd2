NGRAM_EDGE, OPPOSED_WORDS, WORD_CHARACTERS = EDGE, C_OPPOSED_WORDS, C_WORD_CHARACTERS

# Documents are read about this many bytes at a time, so that the working arrays leave most of the
# second-level cache to the tables.
cdef size_t CHUNK_BYTES = 1 << 15
# An idle reader keeps the character n-grams of the words that it has met, which can be megabytes.
cdef Py_ssize_t MOST_IDLE = 8


cdef size_t chunk_size(const Doc *docs, size_t left) noexcept nogil:
    """How many of these documents to read at once."""
    cdef size_t n = 0, size = 0
    while n < left and size < CHUNK_BYTES:
        size += docs[n].length + 16
        n += 1
    return n


cdef int negation_of(bint negation, bint strict) noexcept:
    return NO_NEGATION if not negation else STRICT_NEGATION if strict else ANY_NEGATION


@cython.final
cdef class OwnedReader:
    cdef Reader reader

    def __dealloc__(self):
        reader_free(&self.reader)


@cython.final
cdef class TextKernel:
    cdef Recipe recipe
    cdef tuple tables
    cdef int n_blocks
    cdef size_t n_classes
    cdef Block blocks[MOST_BLOCKS]
    # Readers that no thread is using: making one would be most of the cost of scoring one short text.
    # The GIL guards the list. A reader whose work failed does not come back.
    cdef list idle

    def __cinit__(self, tables, *, int ngrams, chars, size_t char_tokens, bint negation, bint binary, bint edges,
                  bint opposites, uint64_t buckets, bint strict_negation=False):
        cdef Table table
        cdef int block
        self.recipe.ngrams, self.recipe.char_tokens, self.recipe.buckets = ngrams, char_tokens, buckets
        self.recipe.binary, self.recipe.edges, self.recipe.opposites = binary, edges, opposites
        self.recipe.negation = negation_of(negation, strict_negation)
        self.recipe.shortest_chars, self.recipe.longest_chars = chars or (0, 0)
        self.tables, self.n_blocks, self.idle = tuple(tables), ngrams + bool(chars), []
        require(1 <= ngrams <= MOST_BLOCKS - 2, "1 to 8 words in an n-gram")
        require(bool(chars) <= self.recipe.shortest_chars <= self.recipe.longest_chars <= 32, "1 to 32 characters")
        require(len(set(self.tables)) == len(self.tables) == self.n_blocks, "a table for each block")
        self.n_classes = self.tables[0].n_classes
        for block, table in enumerate(self.tables):
            require(table.n_classes == self.n_classes, "tables of the same classes")
            self.blocks[block].vocabulary, self.blocks[block].counts = &table.vocabulary, &table.counts
            check(block_init(&self.blocks[block]))

    def __dealloc__(self):
        cdef int block
        for block in range(MOST_BLOCKS):
            block_free(&self.blocks[block])

    cdef OwnedReader borrow(self):
        return self.idle.pop() if self.idle else OwnedReader.__new__(OwnedReader)

    cdef int give_back(self, OwnedReader owned) except -1:
        reader_trim(&owned.reader)
        if len(self.idle) < MOST_IDLE:
            self.idle.append(owned)
        return 0

    def count(self, Strings texts not None, const int32_t[::1] classes not None, const double[::1] weights,
              double[::1] documents not None, bint hashing=False):
        cdef Table table
        cdef Py_ssize_t at = 0, n
        require_classes(classes, texts.n, self.n_classes)
        require(weights is None or weights.shape[0] == texts.n, "a weight for each row")
        require(<size_t> documents.shape[0] == self.n_classes, "a number of documents for each class")
        for table in self.tables:
            table.latest = None
        cdef OwnedReader owned = self.borrow()
        cdef const double *amounts = NULL
        if weights is not None:
            amounts = &weights[0]
        cdef uint64_t[::1] hashes = np.empty(texts.n, np.uint64) if hashing and texts.token_hashes is None else None
        with nogil:
            while at < texts.n:
                n = chunk_size(texts.docs + at, texts.n - at)
                check(reader_count(&owned.reader, &self.recipe, self.blocks, texts.docs + at, n, &classes[at],
                                   amounts + at if amounts else NULL, NULL if hashes is None else &hashes[at]))
                at += n
        self.give_back(owned)
        if hashes is not None:
            texts.token_hashes = hashes.base
        # Here the GIL keeps apart the threads that count at once.
        for at in range(texts.n):
            if texts.docs[at].data:
                documents[classes[at]] += amounts[at] if amounts else 1

    def encode(self, Strings texts not None, *, bint repeats=False, bint words_only=False,
               const uint8_t[::1] chosen=None):
        cdef Recipe recipe = self.recipe
        recipe.binary &= not repeats
        if words_only:
            recipe.ngrams, recipe.longest_chars, recipe.opposites = 1, 0, False
        cdef int block, n_blocks = 1 if words_only else self.n_blocks + recipe.opposites
        require(chosen is None or chosen.shape[0] == texts.n, "a flag for each row")
        cdef Py_ssize_t at = 0, i, n
        cdef Strings read = texts
        if chosen is not None:
            read = Strings.sized(texts.n, texts)
            for i in range(texts.n):
                read.docs[i] = texts.docs[i] if chosen[i] else Doc(NULL, 0, 0)

        bounds = np.zeros((n_blocks, texts.n + 1), np.int64)
        cdef int64_t[:, ::1] starts = bounds
        cdef list collected = [OwnedBuffer.__new__(OwnedBuffer) for _ in range(n_blocks)]
        cdef Buffer *found[MOST_BLOCKS]
        for block in range(n_blocks):
            found[block] = &(<OwnedBuffer> collected[block]).buffer
        cdef OwnedReader owned = self.borrow()
        cdef Rows rows
        with nogil:
            while at < texts.n:
                n = chunk_size(read.docs + at, texts.n - at)
                check(reader_read(&owned.reader, &recipe, self.blocks, read.docs + at, n))
                for block in range(n_blocks):
                    rows = reader_rows(&owned.reader, block)
                    for i in range(1, n + 1):
                        starts[block, at + i] = starts[block, at] + rows.starts[i]
                    check(buffer_reserve(found[block], (starts[block, at + n] + 1) * sizeof(uint32_t)))
                    memcpy(<uint32_t *> found[block].data + starts[block, at], rows.ids, rows.starts[n] * sizeof(uint32_t))
                at += n
        self.give_back(owned)
        return [(np.frombuffer(collected[block], np.uint32, starts[block, texts.n]), bounds[block])
                for block in range(n_blocks)]


@cython.final
cdef class TextScorer:
    cdef TextKernel kernel
    cdef tuple weights
    cdef const double[:, :, ::1] constants
    cdef double damping
    cdef Terms opposite
    cdef SmallClasses small
    cdef const double[:, ::1] small_weights

    def __cinit__(self, TextKernel kernel not None, weights, const double[:, :, ::1] constants not None,
                  double damping, opposite, SmallClasses small=None, const double[:, ::1] small_weights=None):
        self.kernel, self.weights, self.constants, self.damping = kernel, tuple(weights), constants, damping
        require([(<Weights?> block).n_classes for block in self.weights] == [kernel.n_classes] * kernel.n_blocks,
                "weights for each block")
        require(np.shape(constants) == (kernel.n_blocks, 2, kernel.n_classes), "two constants for each block and class")
        if opposite is not None:
            require(kernel.recipe.opposites and opposite.formula == SHARE, "a SHARE term, and a kernel that finds opposites")
            self.opposite = Terms([opposite], None, kernel.n_classes, 0)
        if small is not None:
            require(small.top_up.n_classes == kernel.n_classes, "small classes among the kernel's")
            require(small_weights is not None and small_weights.shape[0] == kernel.n_blocks
                    and small_weights.shape[1] == TOP_UP_TERMS, "a weight for each block and topped-up term")
            self.small, self.small_weights = small, small_weights

    cdef void top_up(self, int block, const WeightRows *weights, Rows rows, size_t row, TopUpMemo *memo,
                     double *sums) noexcept nogil:
        """Replace the small classes' sums. After all the classes' there is room for their terms."""
        cdef const TopUp *small = &self.small.top_up
        cdef double *terms = sums + small.n_classes
        cdef size_t slot
        cdef int term
        top_up_row(small, self.kernel.blocks[block].counts, weights, rows, row, memo, terms)
        for slot in range(small.n):
            sums[small.classes[slot]] = 0
            for term in range(TOP_UP_TERMS):
                sums[small.classes[slot]] += self.small_weights[block, term] * terms[term * small.n + slot]

    def score(self, Strings texts not None, double[:, ::1] out not None, uint8_t[::1] informed not None):
        cdef TextKernel kernel = self.kernel
        cdef size_t c, n_classes = kernel.n_classes
        require(out.shape[0] == informed.shape[0] == texts.n and <size_t> out.shape[1] == n_classes,
                "a flag for each row, and a score for each row and class")
        cdef const WeightRows *weights[MOST_BLOCKS]
        cdef const Gate *gates[MOST_BLOCKS]
        cdef int block
        for block in range(kernel.n_blocks):
            weights[block] = (<Weights> self.weights[block]).current()
            gates[block] = &(<Weights> self.weights[block]).terms.blend.gate
        cdef const Term *opposite = NULL if self.opposite is None else self.opposite.blend.terms
        cdef Py_ssize_t at = 0, i, n
        cdef double known, opened, scale
        cdef Rows rows, opposed
        cdef OwnedReader owned = kernel.borrow()
        cdef size_t n_small = 0 if self.small is None else self.small.top_up.n
        cdef OwnedMemos memos = OwnedMemos(self.small, kernel.n_blocks, texts.nbytes) if n_small else None
        cdef double *sums = <double *> malloc((n_classes + TOP_UP_TERMS * n_small) * sizeof(double))
        if not sums:
            raise MemoryError()
        try:
            with nogil:
                while at < texts.n:
                    n = chunk_size(texts.docs + at, texts.n - at)
                    check(reader_read(&owned.reader, &kernel.recipe, kernel.blocks, texts.docs + at, n))
                    for block in range(kernel.n_blocks):
                        rows = reader_rows(&owned.reader, block)
                        for i in range(n):
                            if not texts.docs[at + i].data:
                                continue
                            memset(sums, 0, n_classes * sizeof(double))
                            known = weights_sum(weights[block], rows, i, sums, &opened)
                            informed[at + i] |= known > 0
                            if n_small:
                                self.top_up(block, weights[block], rows, i, memos.memos + block, sums)
                            scale = damped(gates[block], rows.starts[i + 1] - rows.starts[i], known, opened, self.damping)
                            for c in range(n_classes):
                                out[at + i, c] += scale * (sums[c] + opened * self.constants[block, 0, c]
                                                           + self.constants[block, 1, c])
                            if block == 0 and opposite:
                                # They are so few that weights kept for every word would cost more than they save.
                                opposed = reader_rows(&owned.reader, kernel.n_blocks)
                                informed[at + i] |= formulas_add_shares(
                                    opposite, kernel.blocks[0].counts, opposed.ids + opposed.starts[i],
                                    opposed.starts[i + 1] - opposed.starts[i], scale, &out[at + i, 0])
                    at += n
        finally:
            free(sums)
        kernel.give_back(owned)


def tokenise(text, bint negation=False, bint strict_negation=False):
    cdef Tokens split
    cdef Doc doc
    cdef size_t i, start, end
    if not isinstance(text, str):
        raise TypeError("tokenise takes a string")
    # The fold reports places in the UTF-8 form; a lone surrogate takes three bytes there too.
    utf8 = np.frombuffer(text.encode("utf-8", "surrogatepass"), np.uint8)
    cdef const int64_t[::1] characters = np.concatenate([[0], np.cumsum(utf8 & 0xC0 != 0x80)]).astype(np.int64)
    memset(&split, 0, sizeof(split))
    doc = doc_of(text)
    split.folded.traced = True
    try:
        check(tokens_split(&split, &doc, 1, negation_of(negation, strict_negation), 0))
        tokens = []
        for i in range(split.pieces.n):
            start, end = (<uint32_t *> split.pieces.starts.data)[i], (<uint32_t *> split.pieces.ends.data)[i]
            tokens.append((
                (<char *> split.folded.text.data)[start:end].decode(),
                ((<uint64_t *> split.pieces.keys.data)[i] & KEY_NEGATED) != 0,
                characters[(<uint32_t *> split.folded.origins.data)[2 * start]],
                characters[(<uint32_t *> split.folded.origins.data)[2 * end - 1]],
            ))
        return tokens
    finally:
        tokens_free(&split)


def sketch(Strings texts not None, size_t fewest=10):
    result = np.empty((texts.n, SKETCH_SIZE), np.uint32)
    cdef uint32_t[:, ::1] out = result
    cdef Tokens split
    cdef Py_ssize_t at = 0, n
    memset(&split, 0, sizeof(split))
    try:
        with nogil:
            while at < texts.n:
                n = chunk_size(texts.docs + at, texts.n - at)
                check(sketch_documents(&split, texts.docs + at, n, fewest, &out[at, 0]))
                at += n
    finally:
        tokens_free(&split)
    return result


def token_hashes(Strings texts not None):
    if texts.token_hashes is not None:
        return texts.token_hashes
    result = np.empty(texts.n, np.uint64)
    cdef uint64_t[::1] out = result
    cdef Tokens split
    cdef OwnedBuffer scratch = OwnedBuffer.__new__(OwnedBuffer)
    cdef Py_ssize_t at = 0, n
    memset(&split, 0, sizeof(split))
    try:
        with nogil:
            while at < texts.n:
                n = chunk_size(texts.docs + at, texts.n - at)
                check(tokens_split(&split, texts.docs + at, n, NO_NEGATION, 0))
                check(sketch_whole(&split, texts.docs + at, &scratch.buffer, &out[at]))
                at += n
    finally:
        tokens_free(&split)
    return result


def relink(uint64_t[::1] keys not None, const uint32_t[::1] prefixes not None, const uint32_t[::1] words not None,
           bint pairs):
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


def occurrences(rows, within, size_t n_ids):
    cdef RowsView asked = RowsView(rows, n_ids), counted = RowsView(within, n_ids)
    require(asked.rows.n == counted.rows.n, "as many rows on both sides")
    result = np.zeros(asked.ids.shape[0], np.uint32)
    cdef uint32_t[::1] out = result, times = np.zeros(n_ids, np.uint32)
    cdef size_t row
    cdef int64_t at
    with nogil:
        for row in range(asked.rows.n):
            if asked.starts[row] == asked.starts[row + 1]:
                continue
            for at in range(counted.starts[row], counted.starts[row + 1]):
                times[counted.ids[at]] += 1
            for at in range(asked.starts[row], asked.starts[row + 1]):
                out[at] = times[asked.ids[at]]
            for at in range(counted.starts[row], counted.starts[row + 1]):
                times[counted.ids[at]] = 0
    return result
