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
    ctypedef struct Keys:
        Buffer keys
        uint32_t size
    uint64_t keys_seed
    int keys_init(Keys *)
    void keys_free(Keys *)
    int keys_reserve(Keys *, size_t)
    int keys_find(Keys *, const uint64_t *, size_t, int, uint32_t *)
    int keys_add_spellings(Keys *, const uint32_t *, size_t, const uint8_t *, uint32_t *)
    int keys_find_string(Keys *, const uint8_t *, size_t, int, int, uint32_t *)
    int keys_adopt(Keys *, const Keys *, const uint32_t *, size_t, int, uint32_t *)

cdef extern from "counts.h" nogil:
    ctypedef struct Counts:
        uint32_t n_classes
        size_t live
        double *totals
    ctypedef struct Row:
        uint32_t n
    ctypedef struct Rows:
        const uint32_t *ids
        const int64_t *starts
        const double *values
        size_t n
    Row counts_row(const Counts *, uint32_t)
    uint32_t row_class(Row, uint32_t)
    double row_value(Row, uint32_t)
    double row_total(Row)
    int counts_init(Counts *, uint32_t)
    void counts_free(Counts *)
    int counts_reserve(Counts *, size_t)
    int counts_add(Counts *, Rows, const int32_t *, const double *)
    int counts_fill(Counts *, const uint32_t *, size_t, const uint32_t *, const double *)
    size_t counts_live(const Counts *, size_t, double, uint32_t *)
    int counts_prepare(Counts *, const Counts *, const uint32_t *, const uint32_t *, size_t)
    int counts_merge(Counts *, const Counts *, const uint32_t *, const uint32_t *, size_t, const int32_t *,
                     double, size_t *)
    size_t counts_lacking(const Counts *, const Counts *, const uint32_t *, const uint32_t *, size_t)
    void counts_subtract(Counts *, const Counts *, const uint32_t *, const uint32_t *, size_t)

cdef extern from "saving.h" nogil:
    int saving_order(const Keys *, const Counts *, const uint32_t *, const uint64_t *, size_t, uint32_t *, uint64_t *)
    int saving_spell(const Keys *, const uint32_t *, size_t, uint32_t *, Buffer *, size_t *)
    int saving_cells(const Counts *, const uint32_t *, size_t, uint32_t *, Buffer *, Buffer *, size_t *)

cdef extern from "formulas.h" nogil:
    enum: MOST_TERMS
    ctypedef enum Formula:
        MULTINOMIAL, COMPLEMENT, BERNOULLI, SHARE, STRONG
    ctypedef struct Term:
        Formula formula
        double weight, alpha, log_alpha
        double *per_class
        const double *reciprocals
        const double *floors
        const double *logs
    ctypedef struct Gate:
        double *shares
        double concentration, log_odds, unit
        double *log_shares
        double *log_gammas
        double *table
        uint32_t n_counts
    ctypedef struct Blend:
        Term terms[MOST_TERMS]
        int n_terms
        uint32_t n_classes, n_logs
        Gate gate
    ctypedef struct Seen:
        pass
    int seen_init(Seen *, Buffer *, size_t)
    void gate_init(Gate *, uint32_t)
    double damped(const Gate *, double, double, double, double)
    int formulas_add_shares(const Term *, const Counts *, const uint32_t *, size_t, double, double *)

cdef extern from "weights.h" nogil:
    ctypedef struct WeightRows "Weights":
        size_t used
    int weights_update(WeightRows *, const Counts *, uint32_t, const Blend *, const uint32_t *, size_t)
    void weights_free(WeightRows *)
    Row weights_row(const WeightRows *, uint32_t)
    double weights_gate(const WeightRows *, uint32_t)
    double weights_sum(const WeightRows *, Rows, size_t, double *, double *)

cdef extern from "leave_out.h" nogil:
    ctypedef struct LeftOut:
        Rows rows
        const int32_t *classes
        const double *copies
        const int64_t *order
        size_t n_ordered
        const int64_t *lengths
        double damping
        double *scores
        double *known
        double *gone
        double *scales
    int leave_out(const Counts *, size_t, Blend *, const LeftOut *)

cdef extern from "top_up.h" nogil:
    enum: TOP_UP_TERMS
    ctypedef struct TopUp:
        uint32_t n, n_classes, n_knots
        const int32_t *slots
        const int32_t *classes
        const double *f
        const double *r
        double alphas[TOP_UP_TERMS]
        double *table
    ctypedef struct Taken:
        uint32_t cls
        double copies, f, r
    uint32_t top_up_knots(double)
    void top_up_tabulate(TopUp *)
    ctypedef struct TopUpMemo:
        Buffer entries
    int top_up_memo_init(TopUpMemo *, const TopUp *, size_t)
    void top_up_row(const TopUp *, const Counts *, const WeightRows *, Rows, size_t, TopUpMemo *, double *)
    double top_up_row_left_out(const TopUp *, const Counts *, const Blend *, Seen *, Rows, size_t, Taken,
                               TopUpMemo *, double *)

cdef extern from "tokens.h" nogil:
    enum: NO_NEGATION, STRICT_NEGATION, ANY_NEGATION
    enum: C_OPPOSED_WORDS "OPPOSED_WORDS", C_WORD_CHARACTERS "WORD_CHARACTERS"
    ctypedef struct Pieces:
        Buffer starts, ends, keys
        size_t n
    ctypedef struct Tokens:
        Folded folded
        Pieces pieces
    void tokens_init()
    int tokens_split(Tokens *, const Doc *, size_t, int, uint64_t)
    void tokens_free(Tokens *)

cdef extern from "sketch.h" nogil:
    enum: SKETCH_SIZE
    int sketch_documents(Tokens *, const Doc *, size_t, size_t, uint32_t *)
    int sketch_whole(const Tokens *, const Doc *, Buffer *, uint64_t *)

cdef extern from "reader.h" nogil:
    enum: MOST_BLOCKS, EDGE
    ctypedef struct Recipe:
        int ngrams, shortest_chars, longest_chars, negation, binary, edges, opposites
        size_t char_tokens
        uint64_t buckets
    ctypedef struct Block:
        Keys *vocabulary
        Counts *counts
    ctypedef struct Reader:
        pass
    int block_init(Block *)
    void block_free(Block *)
    int reader_read(Reader *, const Recipe *, Block *, const Doc *, size_t)
    int reader_count(Reader *, const Recipe *, Block *, const Doc *, size_t, const int32_t *, const double *,
                     uint64_t *)
    Rows reader_rows(const Reader *, int)
    void reader_trim(Reader *)
    void reader_free(Reader *)
