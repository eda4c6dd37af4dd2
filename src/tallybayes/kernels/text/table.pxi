@cython.final
cdef class Terms:
    """Python's terms as C's, with a table of logarithms where there is work enough to repay it."""

    cdef Term terms[MOST_TERMS]
    cdef int n
    cdef list arrays

    def __cinit__(self, terms, size_t n_classes, size_t work):
        cdef Term *term
        self.arrays = []
        if len(terms) > MOST_TERMS:
            raise ValueError("too many terms")
        for formula, weight, alpha, per_class, floors in terms:
            term = &self.terms[self.n]
            self.n += 1
            term.formula, term.weight, term.alpha = <Formula> <int> formula, weight, alpha
            term.per_class, term.floors = self.keep(per_class, n_classes), self.keep(floors, n_classes)
            term.n_logs = min(work // 2, <size_t> 1 << 15) if work > 64 else 0
            if term.n_logs:
                term.logs = self.keep(np.log((np.arange(term.n_logs) + alpha).clip(5e-324)), term.n_logs)

    cdef double *keep(self, values, size_t n) except? NULL:
        if values is None:
            return NULL
        cdef double[::1] copy = np.array(values, np.float64)
        if <size_t> copy.shape[0] != n:
            raise ValueError("a term needs one number per class")
        self.arrays.append(copy)
        return &copy[0]


@cython.final
cdef class Table:
    cdef Keys vocabulary
    cdef Counts counts
    cdef Weights weights
    cdef object weighed_by  # The terms that `weights` follows; None if it follows none.
    cdef list stale  # Arrays of the ids whose counts have changed since.
    cdef size_t fresh_size  # The cells that `weights` had when it was last made afresh.

    def __cinit__(self, uint32_t n_classes):
        self.stale = []
        check(keys_init(&self.vocabulary))
        check(counts_init(&self.counts, n_classes))
        check(weights_init(&self.weights, n_classes))

    def __dealloc__(self):
        keys_free(&self.vocabulary)
        counts_free(&self.counts)
        weights_free(&self.weights)

    @property
    def n_classes(self):
        return self.counts.n_classes

    @property
    def n_ids(self):
        return self.vocabulary.size

    @property
    def n_features(self):
        return self.counts.live

    def class_totals(self):
        result = np.empty(self.counts.n_classes)
        cdef double[::1] out = result
        memcpy(&out[0], self.counts.totals, self.counts.n_classes * sizeof(double))
        return result

    cdef int cover(self, int code) except -1 nogil:
        """Give every id a head, even after a look-up that failed half-way."""
        return check(counts_reserve(&self.counts, self.vocabulary.size)) or check(code)

    cdef int ready(self) except -1:
        return check(weights_reserve(&self.weights, self.vocabulary.size))

    # Keys to ids, and back.

    def find(self, const uint64_t[::1] keys, bint grow=False):
        result = np.empty(keys.shape[0], np.uint32)
        cdef uint32_t[::1] ids = result
        with nogil:
            self.cover(keys_find(&self.vocabulary, &keys[0], keys.shape[0], grow, &ids[0]))
        return result

    def find_categories(self, Strings values, bint exact, bint grow=False):
        result = np.empty(values.n, np.uint32)
        cdef uint32_t[::1] ids = result
        cdef Folded folded
        cdef const uint8_t *text = NULL
        cdef size_t size
        cdef Py_ssize_t i
        memset(&folded, 0, sizeof(folded))
        try:
            with nogil:
                for i in range(values.n):
                    size = 0
                    if values.docs[i].length:
                        check(fold_category(&folded, values.docs[i], exact, &text, &size))
                    self.cover(keys_find_string(&self.vocabulary, text, size, False, grow, &ids[i]))
        finally:
            folded_free(&folded)
        return result

    def add_spellings(self, Strings spellings):
        result = np.empty(spellings.n, np.uint32)
        cdef uint32_t[::1] ids = result
        cdef const uint8_t *text
        cdef Py_ssize_t i
        cdef bint negated
        with nogil:
            check(keys_reserve(&self.vocabulary, spellings.n))
            for i in range(spellings.n):
                text = <const uint8_t *> spellings.docs[i].data
                negated = spellings.docs[i].length and text[0] == NEGATED_PREFIX
                self.cover(keys_find_string(&self.vocabulary, text + negated, spellings.docs[i].length - negated,
                                            negated, True, &ids[i]))
        return result

    def adopt(self, Table other, const uint32_t[::1] which):
        result = np.empty(which.shape[0], np.uint32)
        cdef uint32_t[::1] ids = result
        with nogil:
            self.cover(keys_adopt(&self.vocabulary, &other.vocabulary, &which[0], which.shape[0], &ids[0]))
        return result

    def keys(self, const uint32_t[::1] ids):
        result = np.empty(ids.shape[0], np.uint64)
        cdef uint64_t[::1] out = result
        cdef Py_ssize_t i
        with nogil:
            for i in range(ids.shape[0]):
                out[i] = (<uint64_t *> self.vocabulary.keys.data)[ids[i]]
        return result

    def spell(self, const uint32_t[::1] ids):
        bounds = np.zeros(ids.shape[0] + 1, np.int64)
        cdef int64_t[::1] offsets = bounds
        cdef const uint64_t *keys = <uint64_t *> self.vocabulary.keys.data
        cdef const uint8_t *text
        cdef Py_ssize_t i, size
        for i in range(ids.shape[0]):
            size = keys_spell(&self.vocabulary, ids[i], &text)
            offsets[i + 1] = offsets[i] + size + ((keys[ids[i]] & KEY_NEGATED) != 0)
        spelling = np.full(offsets[ids.shape[0]], NEGATED_PREFIX, np.uint8)
        cdef uint8_t[::1] data = spelling
        for i in range(ids.shape[0]):
            size = keys_spell(&self.vocabulary, ids[i], &text)
            memcpy(&data[0] + offsets[i + 1] - size, text, size)
        return bounds, spelling

    # Counts in and out.

    def add(self, rows, const int32_t[::1] classes, const double[::1] weights=None):
        cdef RowsView x = RowsView(rows)
        cdef Py_ssize_t i
        self.weighed_by = None
        with nogil:
            for i in range(x.n):
                check(counts_add(&self.counts, x.ids_of(i), x.values_of(i), x.size_of(i), classes[i],
                                 1 if weights is None else weights[i]))

    def add_cells(self, const uint32_t[::1] ids, const uint32_t[::1] classes, const double[::1] counts):
        cdef Py_ssize_t i
        self.weighed_by = None
        if not ids.shape[0] == classes.shape[0] == counts.shape[0]:
            raise ValueError("the arrays of counts differ in length")
        with nogil:
            for i in range(ids.shape[0]):
                if not (0 < ids[i] < self.vocabulary.size and classes[i] < self.counts.n_classes
                        and 0 < counts[i] < 1e300):
                    raise ValueError("a count or its class is out of range")
                check(counts_add(&self.counts, &ids[i], NULL, 1, classes[i], counts[i]))

    def live(self, double least=0):
        result = np.empty(self.vocabulary.size, np.uint32)
        cdef uint32_t[::1] ids = result
        cdef size_t n
        with nogil:
            n = counts_live(&self.counts, self.vocabulary.size, least, &ids[0])
        return result[:n]

    def cells(self, const uint32_t[::1] ids):
        result = np.zeros(ids.shape[0], np.uint32)
        cdef uint32_t[::1] sizes = result
        cdef Py_ssize_t i, at = 0
        cdef uint32_t j
        cdef Row row
        for i in range(ids.shape[0]):
            row = counts_row(&self.counts, ids[i])
            for j in range(row.n):
                sizes[i] += row_value(row, j) > 0
            at += sizes[i]
        all_classes, all_counts = np.empty(at + 1, np.uint32), np.empty(at + 1)
        cdef uint32_t[::1] classes = all_classes
        cdef double[::1] counts = all_counts
        at = 0
        for i in range(ids.shape[0]):
            row = counts_row(&self.counts, ids[i])
            for j in range(row.n):
                classes[at], counts[at] = row_class(row, j), row_value(row, j)
                at += counts[at] > 0
        return result, all_classes[:at], all_counts[:at]

    def dense(self, const uint32_t[::1] ids, bint weights=False):
        result = np.zeros((ids.shape[0], self.counts.n_classes))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t i
        cdef uint32_t j
        cdef Row row
        self.ready()
        with nogil:
            for i in range(ids.shape[0]):
                row = weights_row(&self.weights, ids[i]) if weights else counts_row(&self.counts, ids[i])
                for j in range(row.n):
                    out[i, row_class(row, j)] = row_value(row, j)
        return result

    def prepare(self, Table other, const uint32_t[::1] which, const uint32_t[::1] into):
        with nogil:
            check(counts_prepare(&self.counts, &other.counts, &which[0], &into[0], which.shape[0]))

    def merge(self, Table other, const uint32_t[::1] which, const uint32_t[::1] into, const int32_t[::1] classes,
              double scale):
        cdef size_t culprit = 0
        cdef int code
        if self.weighed_by is not None and len(self.stale) < 1000:
            self.stale.append(into)
        else:
            self.weighed_by = None
        with nogil:
            code = counts_merge(&self.counts, &other.counts, &which[0], &into[0], which.shape[0], &classes[0],
                                scale, &culprit)
        if code == TB_NOT_COUNTED:
            raise ArithmeticError(which[culprit])
        check(code)

    # Scores.

    def weigh(self, terms):
        signature = [[field.tobytes() if isinstance(field, np.ndarray) else field for field in term] for term in terms]
        cdef const uint32_t[::1] ids
        cdef const uint32_t *some = NULL
        cdef size_t n = self.vocabulary.size
        if signature == self.weighed_by:
            if not self.stale:
                return
            # An id's old row stays behind, so now and then all are made afresh.
            if self.weights.used < 2 * self.fresh_size + n:
                ids = np.concatenate(self.stale)
                some, n = &ids[0], ids.shape[0]
        cdef Terms ours = Terms(terms, self.counts.n_classes, n)
        self.weighed_by, self.stale = None, []
        self.ready()
        with nogil:
            check(formulas_weigh(&self.weights, &self.counts, ours.terms, ours.n, some, n))
        if not some:
            self.fresh_size = self.weights.used
        self.weighed_by = signature

    def score(self, rows, double[:, ::1] out):
        cdef RowsView x = RowsView(rows)
        result = np.empty(x.n)
        cdef double[::1] known = result
        cdef Py_ssize_t i
        self.ready()
        with nogil:
            for i in range(x.n):
                known[i] = weights_sum(&self.weights, x.ids_of(i), x.values_of(i), x.size_of(i), &out[i, 0])
        return result

    def leave_out(self, rows, const int32_t[::1] classes, const double[::1] copies, terms):
        cdef RowsView x = RowsView(rows)
        cdef Terms ours = Terms(terms, self.counts.n_classes, x.ids.shape[0])
        result = np.zeros((ours.n, x.n, self.counts.n_classes)), np.empty(x.n), np.empty(x.n)
        cdef double[:, :, ::1] out = result[0]
        cdef double[::1] known = result[1], gone = result[2]
        cdef Buffer scratch = Buffer(NULL, 0)
        cdef Py_ssize_t i
        try:
            with nogil:
                for i in range(x.n):
                    check(formulas_leave_out(&self.counts, ours.terms, ours.n, x.ids_of(i), x.values_of(i),
                                             x.size_of(i), classes[i], copies[i], &out[0, i, 0],
                                             x.n * self.counts.n_classes, &known[i], &gone[i], &scratch))
        finally:
            buffer_free(&scratch)
        return result


@cython.final
cdef class RowsView:
    cdef const uint32_t[::1] ids
    cdef const int64_t[::1] starts
    cdef const double[::1] values
    cdef Py_ssize_t n

    def __cinit__(self, rows):
        self.ids, self.starts, self.values = rows
        self.n = self.starts.shape[0] - 1

    cdef inline const uint32_t *ids_of(self, Py_ssize_t row) noexcept nogil:
        return &self.ids[self.starts[row]]

    cdef inline const double *values_of(self, Py_ssize_t row) noexcept nogil:
        if self.values is None:
            return NULL
        return &self.values[self.starts[row]]

    cdef inline size_t size_of(self, Py_ssize_t row) noexcept nogil:
        return self.starts[row + 1] - self.starts[row]
