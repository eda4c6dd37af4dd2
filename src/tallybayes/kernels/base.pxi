from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

cdef extern from "base.h" nogil:
    enum: TB_NO_MEMORY, TB_NOT_COUNTED, TB_NOT_FINITE
    ctypedef struct Buffer:
        void *data
        size_t size
    int buffer_reserve(Buffer *, size_t)
    void buffer_free(Buffer *)
    uint64_t mix(uint64_t)
    uint64_t hash_bytes(const uint8_t *, size_t, uint64_t)


cdef int check(int code) except -1 nogil:
    if code == TB_NO_MEMORY:
        with gil:
            raise MemoryError()
    if code == TB_NOT_FINITE:
        with gil:
            raise FloatingPointError()
    return 0
