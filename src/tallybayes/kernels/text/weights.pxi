@lru_cache(8)
def smoothed_logs(size_t n, double alpha):
    """A fit asks for the same two or three tables for each of its blocks, and again for their weights."""
    return np.log(np.arange(n) + alpha)


@cython.final
cdef class Terms:
    """Python's terms and gate as C's blend, with tables as large as `work` ids can repay."""

    cdef Blend blend
    cdef list arrays  # All that the blend points to.

    def __cinit__(self, terms, gate, size_t n_classes, size_t work):
        cdef Term *term
        self.arrays = []
        require(len(terms) <= MOST_TERMS, "fewer terms")
        self.blend.n_classes = n_classes
        if all([alpha or formula == SHARE for formula, _, alpha, _, _ in terms]):
            self.blend.n_logs = min(work // 2 + 16, <size_t> 1 << 15)
        for formula, weight, alpha, per_class, floors in terms:
            require(MULTINOMIAL <= formula <= STRONG and alpha >= 0, "a known formula, and an alpha of 0 or more")
            require(per_class is not None or formula in (MULTINOMIAL, COMPLEMENT), "the term's numbers for each class")
            require(floors is not None or alpha or formula in (SHARE, STRONG), "floors where alpha is 0")
            term = &self.blend.terms[self.blend.n_terms]
            self.blend.n_terms += 1
            term.formula, term.weight, term.alpha = <Formula> <int> formula, weight, alpha
            term.log_alpha = log(alpha) if alpha else 0
            term.per_class, term.floors = self.keep(per_class, n_classes), self.keep(floors, n_classes)
            if formula == STRONG:
                term.reciprocals = self.keep(1 / per_class, n_classes)
            elif formula != SHARE and self.blend.n_logs:
                term.logs = self.keep(smoothed_logs(self.blend.n_logs, alpha), self.blend.n_logs)
                term.log_alpha = term.logs[0]  # So that a count of 0 gives exactly 0.
        if gate is not None:
            self.set_gate(&self.blend.gate, gate, n_classes + 1, work)

    cdef int set_gate(self, Gate *ours, gate, size_t width, size_t work) except -1:
        shares, ours.concentration, ours.log_odds, ours.unit = gate
        require(ours.concentration > 0 and ours.unit > 0 and (shares > 0).all(), "a gate with positive numbers")
        ours.n_counts = min(work // (8 * width), <size_t> 512, (<size_t> 1 << 20) // width)
        ours.shares = self.keep(np.append(shares, 1), width)
        ours.log_shares, ours.log_gammas = self.keep(np.empty(width), width), self.keep(np.empty(width), width)
        ours.table = self.keep(np.empty(ours.n_counts * width), ours.n_counts * width)
        with nogil:
            gate_init(ours, width - 1)
        return 0

    cdef double *keep(self, values, size_t n) except? NULL:
        if values is None:
            return NULL
        cdef double[::1] copy = np.array(values, np.float64)
        require(<size_t> copy.shape[0] == n, "one number for each class")
        self.arrays.append(copy)
        return &copy[0]


@cython.final
cdef class Weights:
    cdef WeightRows rows
    cdef Terms terms  # None once the rows have moved to a successor.
    cdef object signature  # Of the terms and the gate, in a form that can be compared.
    cdef size_t fresh_size  # The cells that `rows` had when they were last made afresh.
    cdef readonly size_t n_classes

    def __dealloc__(self):
        weights_free(&self.rows)

    cdef const WeightRows *current(self) except NULL:
        if self.terms is None:
            raise RuntimeError("these weights are out of date: their table's counts have changed")
        return &self.rows

    cdef Weights successor(self):
        """Move the rows to a new object, so that a holder of this one cannot read them half updated."""
        cdef Weights new = Weights.__new__(Weights)
        new.rows, new.terms, new.signature = self.rows, self.terms, self.signature
        new.fresh_size, new.n_classes = self.fresh_size, self.n_classes
        memset(&self.rows, 0, sizeof(self.rows))
        self.terms = None
        return new

    def score(self, rows, double[:, ::1] out not None):
        cdef const WeightRows *weights = self.current()
        cdef RowsView x = RowsView(rows, <size_t> 1 << 32)
        require(<size_t> out.shape[0] == x.rows.n and <size_t> out.shape[1] == self.n_classes,
                "a score for each row and class")
        result = np.empty(x.rows.n)
        cdef double[::1] known = result
        cdef double gates
        cdef size_t i
        with nogil:
            for i in range(x.rows.n):
                known[i] = weights_sum(weights, x.rows, i, &out[i, 0], &gates)
        return result

    def dense(self, const uint32_t[::1] ids not None):
        cdef const WeightRows *weights = self.current()
        result = np.zeros((ids.shape[0], self.n_classes))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t i
        with nogil:
            for i in range(ids.shape[0]):
                write_row(weights_row(weights, ids[i]), &out[i, 0])
        return result

    def gates(self, const uint32_t[::1] ids not None):
        cdef const WeightRows *weights = self.current()
        result = np.empty(ids.shape[0])
        cdef double[::1] out = result
        cdef Py_ssize_t i
        for i in range(ids.shape[0]):
            out[i] = weights_gate(weights, ids[i])
        return result


cdef inline void write_row(Row row, double *out) noexcept nogil:
    cdef uint32_t j
    for j in range(row.n):
        out[row_class(row, j)] = row_value(row, j)


cdef list signature_of(records):
    return [[field.tobytes() if isinstance(field, np.ndarray) else field for field in record] for record in records]
