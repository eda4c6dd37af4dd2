# The kernels trust every length and index, so the bindings check them all first.

cdef int require(bint condition, str wanted) except -1:
    if not condition:
        raise ValueError(f"the kernel needs {wanted}")
    return 0


cdef int require_ids(const uint32_t[::1] ids, size_t n_ids) except -1:
    require(ids is not None, "an array of ids")
    cdef const uint32_t *first = &ids[0]
    cdef uint32_t last = min(n_ids - 1, 0xFFFFFFFFu), beyond = n_ids == 0
    cdef Py_ssize_t i
    for i in range(ids.shape[0]):
        beyond |= first[i] > last
    return require(not beyond, "ids that are the table's")


cdef int require_classes(const int32_t[::1] classes, Py_ssize_t n, size_t n_classes, int32_t least=0) except -1:
    require(classes is not None and classes.shape[0] == n, "one class for each row")
    cdef Py_ssize_t i
    for i in range(n):
        if not least <= classes[i] < <int64_t> n_classes:
            require(False, "classes that are the table's")
    return 0


@cython.final
cdef class RowsView:
    """Python's `Rows` as C's, with ids below `n_ids`."""

    cdef const uint32_t[::1] ids
    cdef const int64_t[::1] starts
    cdef const double[::1] values
    cdef Rows rows

    def __cinit__(self, rows, size_t n_ids):
        self.ids, self.starts, self.values = rows
        require_ids(self.ids, n_ids)
        require(self.values is None or self.values.shape[0] == self.ids.shape[0], "a value for each id")
        require(self.starts is not None and self.starts.shape[0] > 0, "a start for each row, and an end")
        cdef Py_ssize_t i, n = self.starts.shape[0] - 1
        cdef bint sound = self.starts[0] >= 0 and self.starts[n] <= self.ids.shape[0]
        for i in range(n):
            sound &= self.starts[i] <= self.starts[i + 1]
        require(sound, "rows that lie in order within their ids")
        self.rows.ids, self.rows.starts, self.rows.n = &self.ids[0], &self.starts[0], n
        if self.values is not None:
            self.rows.values = &self.values[0]


@cython.final
cdef class OwnedBuffer:
    """Memory that a kernel has filled, for NumPy to use without a copy."""

    cdef Buffer buffer

    def __getbuffer__(self, Py_buffer *view, int flags):
        check(buffer_reserve(&self.buffer, 1))
        PyBuffer_FillInfo(view, self, self.buffer.data, self.buffer.size, False, flags)

    def __dealloc__(self):
        buffer_free(&self.buffer)
