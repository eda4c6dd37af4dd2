cdef Doc doc_of(object text):
    cdef Py_ssize_t length = PyUnicode_GET_LENGTH(text)
    return Doc(PyUnicode_DATA(text), min(length, <Py_ssize_t> 0xFFFFFFFFu), 0 if PyUnicode_IS_ASCII(text) else PyUnicode_KIND(text))


cdef enum:
    # Strings are numbered if they are many and short, and repeat a few values, as a column of categories does.
    FEWEST_NUMBERED = 64
    LONGEST_NUMBERED = 48
    MOST_VALUES = 8192


cdef Py_ssize_t number_docs(const Doc *docs, Py_ssize_t n, int32_t *numbers, int64_t *firsts,
                            Py_ssize_t most) noexcept nogil:
    """Give equal strings equal numbers, and list the first row with each. Returns how many there are, or -1
    if they are more than `most`."""
    cdef uint16_t slots[2 * MOST_VALUES]  # 1 more than a number.
    cdef size_t slot, size, mask = 15
    cdef Py_ssize_t i, n_values = 0
    cdef const Doc *other
    while mask + 1 < <size_t> (2 * most):
        mask += mask + 1
    memset(slots, 0, (mask + 1) * sizeof(uint16_t))
    for i in range(n):
        size = <size_t> docs[i].length * max(docs[i].width, 1)
        slot = hash_bytes(<const uint8_t *> docs[i].data, size, keys_seed) & mask
        while slots[slot]:
            other = docs + firsts[slots[slot] - 1]
            if other.length == docs[i].length and other.width == docs[i].width and (
                other.data == docs[i].data or (other.data and docs[i].data and not memcmp(other.data, docs[i].data, size))
            ):
                break
            slot = (slot + 1) & mask
        if not slots[slot]:
            if n_values == most:
                return -1
            firsts[n_values] = i
            n_values += 1
            slots[slot] = n_values
        numbers[i] = slots[slot] - 1
    return n_values


@cython.final
cdef class Strings:
    cdef Doc *docs
    cdef Py_ssize_t n
    cdef object owner  # Whatever keeps the characters alive.
    cdef Strings whole  # If this is a slice, the owner of `docs`.
    cdef bint owns_docs  # `whole` cannot tell: the garbage collector may have cleared it.
    cdef readonly size_t nbytes, longest
    cdef tuple numbering  # What `numbered` returns, once it is known.
    cdef object token_hashes  # What that function returns, if counting has found it on the way.

    def __dealloc__(self):
        if self.owns_docs:
            free(self.docs)

    @staticmethod
    cdef Strings sized(Py_ssize_t n, object owner):
        cdef Strings self = Strings.__new__(Strings)
        self.docs = <Doc *> malloc((n + 1) * sizeof(Doc))
        if not self.docs:
            raise MemoryError()
        self.n, self.owner, self.owns_docs = n, owner, True
        return self

    cdef Strings measured(self):
        cdef Py_ssize_t i
        for i in range(self.n):
            self.nbytes += self.docs[i].length
            self.longest = max(self.longest, self.docs[i].length)
        return self

    @staticmethod
    def of(values):
        cdef tuple items = tuple(values)  # A copy, as another thread may change a list.
        cdef Strings self = Strings.sized(len(items), items)
        cdef Py_ssize_t i = 0
        for item in items:
            if isinstance(item, str):
                self.docs[i] = doc_of(item)
            elif item is None or (isinstance(item, float) and item != item):
                self.docs[i] = Doc(NULL, 0, 0)
            else:
                return None
            i += 1
        return self.measured()

    @staticmethod
    def of_buffers(const int64_t[::1] offsets, const uint8_t[::1] data, const uint8_t[::1] present=None):
        require(offsets.shape[0] > 0 and (present is None or present.shape[0] >= offsets.shape[0] - 1),
                "an offset before each string and after the last, and a flag for each")
        cdef Strings self = Strings.sized(offsets.shape[0] - 1, data)
        cdef const uint8_t *start = &data[0] if data.shape[0] else <const uint8_t *> b""
        cdef Py_ssize_t i
        for i in range(self.n):
            if present is not None and not present[i]:
                self.docs[i] = Doc(NULL, 0, 0)
            elif 0 <= offsets[i] <= offsets[i + 1] <= data.shape[0]:
                self.docs[i] = Doc(start + offsets[i], min(offsets[i + 1] - offsets[i], <int64_t> 0xFFFFFFFFu), 0)
            else:
                raise ValueError("string offsets point outside their data")
        return self.measured()

    def __len__(self):
        return self.n

    def __reduce__(self):
        return strings_of, (self.tolist(),)

    cdef object item(self, Py_ssize_t i):
        if not 0 <= i < self.n:
            raise IndexError(i)
        if not self.docs[i].data:
            return None
        if self.whole is not None:
            return self.whole.item(i + (self.docs - self.whole.docs))
        if isinstance(self.owner, tuple):
            return self.owner[i]
        return (<const char *> self.docs[i].data)[:self.docs[i].length].decode("utf-8", "replace")

    def __getitem__(self, rows):
        cdef Strings part
        cdef Py_ssize_t start, stop
        if isinstance(rows, slice):
            start, stop, step = rows.indices(self.n)
            if step != 1:
                return self[np.arange(start, stop, step)]
            part = Strings.__new__(Strings)
            part.whole = self if self.whole is None else self.whole
            part.docs, part.n = self.docs + start, max(stop - start, 0)
            return part.measured()
        if isinstance(rows, np.ndarray):
            return self.take(np.ascontiguousarray(rows, np.int64))
        return self.item(rows)

    def numbered(self):
        cdef Py_ssize_t start, n_values, most = min(self.n // 2, MOST_VALUES)
        cdef int32_t[::1] numbers
        cdef int64_t[::1] firsts
        if self.numbering is not None:
            return self.numbering
        if self.n < FEWEST_NUMBERED or self.nbytes > <size_t> (LONGEST_NUMBERED * self.n):
            return ()
        if self.whole is not None:
            start, of_whole = self.docs - self.whole.docs, self.whole.numbered()
            self.numbering = of_whole and (of_whole[0], of_whole[1][start : start + self.n])
            return self.numbering
        numbers, firsts = np.empty(self.n, np.int32), np.empty(most, np.int64)
        with nogil:
            n_values = number_docs(self.docs, self.n, &numbers[0], &firsts[0], most)
        values = tuple([self.item(firsts[i]) for i in range(n_values)])
        self.numbering = (values, numbers.base) if n_values > 0 else ()
        return self.numbering

    cdef Strings take_numbered(self, const int64_t[::1] rows, tuple values, const int32_t[::1] numbers):
        cdef Strings distinct = Strings.of(values), taken = Strings.sized(rows.shape[0], None)
        cdef int32_t[::1] own = np.empty(taken.n, np.int32)
        cdef Py_ssize_t i
        for i in range(taken.n):
            if not 0 <= rows[i] < self.n:
                raise IndexError(rows[i])
            own[i] = numbers[rows[i]]
            taken.docs[i] = distinct.docs[own[i]]
        taken.owner = tuple([values[own[i]] for i in range(taken.n)])
        taken.numbering = values, own.base
        return taken.measured()

    cdef Strings take(self, const int64_t[::1] rows):
        """These rows, in memory of their own, so that a sample does not keep its whole batch alive."""
        cdef Py_ssize_t i
        if rows.shape[0] >= max(FEWEST_NUMBERED, 2 * self.n):
            return self.take_numbered(rows, tuple(self.tolist()), np.arange(self.n, dtype=np.int32))
        if rows.shape[0] >= FEWEST_NUMBERED and (numbering := self.numbered()) and len(numbering[0]) < rows.shape[0]:
            return self.take_numbered(rows, numbering[0], numbering[1])
        cdef list items = [self.item(rows[i]) for i in range(rows.shape[0])]
        if not isinstance((self if self.whole is None else self.whole).owner, tuple):
            return Strings.of(items)
        cdef Strings taken = Strings.sized(len(items), tuple(items))
        for i in range(taken.n):
            taken.docs[i] = self.docs[rows[i]]
        return taken.measured()

    def tolist(self):
        return [self.item(i) for i in range(self.n)]

    def present(self):
        result = np.empty(self.n, bool)
        cdef uint8_t[::1] out = result.view(np.uint8)
        cdef Py_ssize_t i
        for i in range(self.n):
            out[i] = self.docs[i].data != NULL
        return result

    def hashes(self, bint exact):
        cdef Repeats repeats = Repeats(self)
        result = np.zeros(self.n, np.uint64)
        cdef uint64_t[::1] out = result
        cdef Folded folded
        cdef const uint8_t *text
        cdef size_t size
        cdef Py_ssize_t i, first
        memset(&folded, 0, sizeof(folded))
        try:
            with nogil:
                for i in range(self.n):
                    first = repeats.first_like(i)
                    if first < i:
                        out[i] = out[first]
                        continue
                    __builtin_prefetch(self.docs[min(i + 4, self.n - 1)].data)
                    if self.docs[i].length:
                        check(fold_category(&folded, self.docs[i], exact, &text, &size))
                        out[i] = hash_bytes(text, size, 0) if size else 0
        finally:
            folded_free(&folded)
        return result


@cython.final
cdef class Repeats:
    """For a pass over some strings in order, which need do its work only once for each value."""

    cdef const int32_t[::1] numbers
    cdef int64_t *firsts  # For each number, 1 more than the first row that had it. NULL if there are no numbers.

    def __cinit__(self, Strings strings):
        if numbering := strings.numbered():
            self.numbers, self.firsts = numbering[1], <int64_t *> calloc(len(numbering[0]), sizeof(int64_t))

    def __dealloc__(self):
        free(self.firsts)

    cdef inline Py_ssize_t first_like(self, Py_ssize_t row) noexcept nogil:
        """An earlier row that is known to be equal, or else the row itself."""
        if not self.firsts:
            return row
        if not self.firsts[self.numbers[row]]:
            self.firsts[self.numbers[row]] = row + 1
        return self.firsts[self.numbers[row]] - 1


def strings_of(values):
    return Strings.of(values)


def factorise(values):
    cdef dict seen = {}
    cdef tuple items = tuple(values)
    result = np.empty(len(items), np.int32)
    cdef int32_t[::1] codes = result
    cdef Py_ssize_t i = 0
    for item in items:
        code = seen.get(item)
        if code is None:
            code = seen[item] = len(seen)
        codes[i] = code
        i += 1
    return list(seen), result
