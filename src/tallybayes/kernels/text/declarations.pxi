cdef extern from "Python.h":
    void *PyUnicode_DATA(object)
    int PyUnicode_KIND(object)
    bint PyUnicode_IS_ASCII(object)
    Py_ssize_t PyUnicode_GET_LENGTH(object)

cdef extern from * nogil:
    void __builtin_prefetch(const void *)

cdef extern from "fold.h" nogil:
    ctypedef struct Doc:
        const void *data
        uint32_t length, width
    ctypedef struct Folded:
        Buffer text, origins
        int traced
    void fold_init()
    int fold_category(Folded *, Doc, int, const uint8_t **, size_t *)
    void folded_free(Folded *)

cdef extern from "keys.h" nogil:
    const uint64_t KEY_NEGATED
    enum: NEGATED_PREFIX
    ctypedef struct Keys:
        Buffer keys
        uint32_t size
    uint64_t keys_seed
    int keys_init(Keys *)
    void keys_free(Keys *)
    int keys_reserve(Keys *, size_t)
    int keys_find(Keys *, const uint64_t *, size_t, int, uint32_t *)
    int keys_note_early(Keys *)
    int keys_find_string(Keys *, const uint8_t *, size_t, int, int, uint32_t *)
    size_t keys_spell(const Keys *, uint32_t, const uint8_t **)
    int keys_adopt(Keys *, const Keys *, const uint32_t *, size_t, uint32_t *)

cdef extern from "counts.h" nogil:
    ctypedef struct Counts:
        uint32_t n_classes
        size_t live
        double *totals
    ctypedef struct Row:
        uint32_t n
    Row counts_row(const Counts *, uint32_t)
    uint32_t row_class(Row, uint32_t)
    double row_value(Row, uint32_t)
    int counts_init(Counts *, uint32_t)
    void counts_free(Counts *)
    int counts_reserve(Counts *, size_t)
    int counts_add(Counts *, const uint32_t *, const double *, size_t, uint32_t, double)
    size_t counts_live(const Counts *, size_t, double, uint32_t *)
    int counts_prepare(Counts *, const Counts *, const uint32_t *, const uint32_t *, size_t)
    int counts_merge(Counts *, const Counts *, const uint32_t *, const uint32_t *, size_t, const int32_t *,
                     double, size_t *)

cdef extern from "weights.h" nogil:
    ctypedef struct Weights:
        size_t used
    int weights_init(Weights *, uint32_t)
    void weights_free(Weights *)
    int weights_reserve(Weights *, size_t)
    Row weights_row(const Weights *, uint32_t)
    double weights_sum(const Weights *, const uint32_t *, const double *, size_t, double *)

cdef extern from "formulas.h" nogil:
    enum: MOST_TERMS
    ctypedef enum Formula:
        pass
    ctypedef struct Term:
        Formula formula
        double weight, alpha
        double *per_class
        const double *floors
        const double *logs
        uint32_t n_logs
    int formulas_weigh(Weights *, const Counts *, const Term *, int, const uint32_t *, size_t)
    int formulas_leave_out(const Counts *, Term *, int, const uint32_t *, const double *, size_t, uint32_t, double,
                           double *, size_t, double *, double *, Buffer *)

cdef extern from "tokens.h" nogil:
    enum: MOST_BLOCKS, EDGE, C_OPPOSED_WORDS "OPPOSED_WORDS"
    ctypedef struct Recipe:
        int ngrams, shortest_chars, longest_chars, negation, binary, edges, opposites
        size_t char_tokens
        uint64_t buckets
    ctypedef struct Pieces:
        Buffer starts, ends, keys
        size_t n
    ctypedef struct Reader:
        Folded folded
        Pieces tokens
        Buffer ids[MOST_BLOCKS]
        size_t n[MOST_BLOCKS]
    void tokens_init()
    int reader_split(Reader *, Doc, int, uint64_t)
    int reader_read(Reader *, const Recipe *, Doc, Keys **, int)
    void reader_free(Reader *)
