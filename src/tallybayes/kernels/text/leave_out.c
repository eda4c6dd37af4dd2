/* An id is worth the same to all the rows of one class that have it. So rows are taken a group at a
 * time, and each of the group's ids is evaluated once. With few classes the values go in a table, from
 * which each row gathers its own. With many that table would outgrow the cache, so each id's values are
 * added to the sums of its rows at once. */
#include "leave_out.h"

/* A group's sums are added to at random, so they should stay in the second-level cache. */
#define MOST_SUMS 32768
/* The most sums that a row gathers: those of three terms for nine classes, and the gates'. */
#define MOST_GATHERED (7 * QUAD)

typedef struct {
    const int64_t *rows;
    size_t n, width; /* Each row's sums are one for each term and class, then its gates', in whole vectors. */
    size_t n_entries;
    uint32_t cls;
    double copies;
} Group;

/* What an id adds to the sums of a row that has it. */
typedef struct {
    uint64_t pattern;
    const int64_t *group; /* With `pattern`, what a remembered one stands for. */
    enum { UNSEEN, GONE, SPARSE, FULL } form; /* GONE: only the rows taken out have it. */
    uint32_t n, few_classes[PATTERN_CELLS];
    const uint32_t *classes;
    double gate, *values; /* FULL values are laid out like a row's sums; SPARSE ones are n for each term. */
} Worth;

#define REMEMBERED_BITS 10

typedef struct {
    Buffer ends;     /* For each id, where its entries end in `owners` and `amounts`. Zeros between groups. */
    Buffer distinct; /* The group's ids, each once. */
    Buffer owners, amounts; /* For each entry, ordered by id: its row within the group, and its value. */
    Buffer remembered, remembered_values; /* A `Worth` for each of many patterns. */
    Buffer marks, places, table, shared; /* For gathering: a byte and a place in the table for each id. */
    Buffer sums, values, scratch, denominators;
    size_t n_ids, n_distinct, remembered_width;
    double largest_reciprocals[MOST_TERMS];
    int has_bernoulli;
} Work;

/* Sort the group's entries by id, by counting. */
TB_INLINE int invert(Work *work, Rows rows, Group group) {
    size_t n_entries = group.n_entries, n_distinct = 0;
    if (n_entries >= UINT32_MAX) return TB_NO_MEMORY;
    TB_TRY(buffer_reserve(&work->ends, work->n_ids * sizeof(uint32_t)));
    TB_TRY(buffer_reserve(&work->distinct, (n_entries + 1) * sizeof(uint32_t)));
    TB_TRY(buffer_reserve(&work->owners, (n_entries + 1) * sizeof(uint32_t)));
    if (rows.values) TB_TRY(buffer_reserve(&work->amounts, n_entries * sizeof(double)));
    uint32_t *ends = work->ends.data, *distinct = work->distinct.data, *owners = work->owners.data;
    for (size_t i = 0; i < group.n; i++) {
        for (int64_t at = rows.starts[group.rows[i]], end = rows.starts[group.rows[i] + 1]; at < end; at++) {
            if (at + 32 < end) TB_PREFETCH_TO_WRITE(ends + rows.ids[at + 32]);
            distinct[n_distinct] = rows.ids[at];
            n_distinct += !ends[rows.ids[at]]++;
        }
    }
    for (uint32_t j = 0, start = 0; j < n_distinct; j++) {
        const uint32_t size = ends[distinct[j]];
        ends[distinct[j]] = start, start += size;
    }
    for (size_t i = 0; i < group.n; i++) {
        for (int64_t at = rows.starts[group.rows[i]], end = rows.starts[group.rows[i] + 1]; at < end; at++) {
            const uint32_t place = ends[rows.ids[at]]++;
            owners[place] = i;
            if (rows.values) ((double *)work->amounts.data)[place] = rows.values[at];
        }
    }
    work->n_distinct = n_distinct;
    return 0;
}

TB_INLINE void add_vectors(double *sums, const uint32_t *owners, size_t n, const double *values, const size_t width) {
    for (size_t i = 0; i < n; i++) {
        Lanes *restrict row = (Lanes *)(sums + owners[i] * width);
#pragma GCC unroll 4
        for (size_t v = 0; v < width / LANES; v++) row[v] += ((const Lanes *)values)[v];
    }
}

/* Work out what an id with these counts is worth to a row of the group that has it `times`. */
TB_INLINE void appraise(Worth *worth, const Blend *blend, Seen *seen, Row row, Group group, double times) {
    if (!seen_read(seen, blend, row, group.cls, group.copies * times)) {
        worth->form = seen->own > 0 ? GONE : UNSEEN;
        return;
    }
    worth->gate = evaluate(blend, seen, times, worth->values);
    worth->form = seen->dense ? FULL : SPARSE, worth->n = seen->n, worth->classes = seen->classes;
    if (seen->dense) worth->values[blend->n_terms * seen->n] = worth->gate;
}

/* The same, but most often remembered from an earlier id. NULL if the counts have no pattern. */
TB_INLINE const Worth *recall(Work *work, const Blend *blend, Seen *seen, Row row, Group group) {
    const uint64_t pattern = pattern_of(row, blend->n_classes);
    if (!pattern) return NULL;
    const size_t place = pattern_place(pattern, REMEMBERED_BITS);
    Worth *worth = (Worth *)work->remembered.data + place;
    if (worth->pattern == pattern && worth->group == group.rows) return worth;
    worth->values = (double *)work->remembered_values.data + place * work->remembered_width;
    appraise(worth, blend, seen, row, group, 1);
    if (worth->form == SPARSE && worth->n > PATTERN_CELLS) return worth->pattern = 0, worth;
    if (worth->form == SPARSE) worth->classes = memcpy(worth->few_classes, seen->classes, sizeof worth->few_classes);
    worth->pattern = pattern, worth->group = group.rows;
    return worth;
}

TB_INLINE void add_sparse(double *restrict sums, const Blend *blend, const Worth *worth) {
    const size_t n_classes = blend->n_classes;
    sums[blend->n_terms * n_classes] += worth->gate;
    for (size_t j = 0; j < worth->n; j++)
        for (int t = 0; t < blend->n_terms; t++) sums[t * n_classes + worth->classes[j]] += worth->values[t * worth->n + j];
}

/* Add an id's worth to the sums of the n rows that have it `times`. */
TB_INLINE void spread(Work *work, const Blend *blend, const Worth *worth, Group group, const uint32_t *owners, size_t n,
                      double times, const LeftOut *job) {
    double *sums = work->sums.data;
    if (worth->form == FULL) {
        add_vectors(sums, owners, n, worth->values, group.width);
    } else if (worth->form == SPARSE) {
        for (size_t i = 0; i < n; i++) add_sparse(sums + owners[i] * group.width, blend, worth);
    } else {
        for (size_t i = 0; i < n; i++) job->known[group.rows[owners[i]]] -= times, job->gone[group.rows[owners[i]]] += worth->form == GONE;
    }
}

/* For BERNOULLI: the caller's sum over absent features has the rows' class's count `own`, with the rows still in. */
static void correct_absent(Work *work, const Blend *blend, double own, Group group, const uint32_t *owners, size_t n) {
    for (int t = 0; t < blend->n_terms; t++) {
        const Term *term = blend->terms + t;
        if (term->formula != BERNOULLI) continue;
        const double change = log_absent(blend, term, remainder_of(own, group.copies), group.cls) - log_absent(blend, term, own, group.cls);
        for (size_t i = 0; i < n; i++) ((double *)work->sums.data)[owners[i] * group.width + t * blend->n_classes + group.cls] += change;
    }
}

/* The size that a term divides a class's counts by, with all the rows in. */
TB_INLINE double denominator(const Counts *counts, const Term *term, double all, size_t cls) {
    return (term->formula == COMPLEMENT ? all - counts->totals[cls] : counts->totals[cls]) + term->alpha * counts->live;
}

/* The logarithm of a denominator less `taken`. With nothing left there is no count to divide, and 0 will do. */
TB_INLINE double log_left(double size, double taken) { return remainder_of(size, taken) ? log(size - taken) : 0; }

/* For each term, three arrays over the classes: the denominators, their reciprocals and their logarithms. */
static int tabulate_denominators(Work *work, const Counts *counts, const Blend *blend) {
    const size_t n_classes = blend->n_classes;
    TB_TRY(buffer_reserve(&work->denominators, (3 * blend->n_terms * n_classes + 1) * sizeof(double)));
    double all = 0, *sizes = work->denominators.data;
    for (size_t c = 0; c < n_classes; c++) all += counts->totals[c];
    for (int t = 0; t < blend->n_terms; t++, sizes += 3 * n_classes) {
        for (size_t c = 0; c < n_classes; c++) {
            const double size = sizes[c] = denominator(counts, blend->terms + t, all, c);
            sizes[n_classes + c] = size > 0 ? 1 / size : 1e100, sizes[2 * n_classes + c] = log_left(size, 0);
            work->largest_reciprocals[t] = fmax(work->largest_reciprocals[t], sizes[n_classes + c]);
        }
    }
    return 0;
}

/* Set `out` to the logarithms of a term's denominators, each less `taken`. */
TB_INLINE void log_denominators(const double *sizes, size_t n_classes, double largest_reciprocal, double taken,
                                double *restrict out) {
    const double *reciprocals = sizes + n_classes, *logs = sizes + 2 * n_classes;
    /* A row is usually a small share r of a class. Up to 0.02, this series for ln(1 - r) is right to 1e-14. */
    for (size_t c = 0; c < n_classes; c++) {
        const double r = taken * reciprocals[c];
        out[c] = logs[c] - r * (1 + r * (1. / 2 + r * (1. / 3 + r * (1. / 4 + r * (1. / 5 + r * (1. / 6 + r * (1. / 7)))))));
    }
    for (size_t c = 0; taken * largest_reciprocal > 0.02 && c < n_classes; c++)
        if (taken * reciprocals[c] > 0.02) out[c] = log_left(sizes[c], taken);
}

/* From a row's sums to its scores: add each known feature's constant, and damp. */
TB_INLINE void finish(Work *work, const Blend *blend, Group group, const double *sums, size_t row, double mass,
                      const LeftOut *job) {
    const size_t n_classes = blend->n_classes;
    const double gates = sums[blend->n_terms * n_classes];
    /* `known` is a difference, so it may be rounding where it should be 0. The gates are a sum. */
    if (!gates) job->known[row] = 0;
    const double scale = job->scales[row] = damped(&blend->gate, job->lengths[row], job->known[row], gates, job->damping);
    for (int t = 0; t < blend->n_terms; t++, sums += n_classes) {
        const Term *term = blend->terms + t;
        double *restrict out = job->scores + (t * job->rows.n + row) * n_classes;
        if (term->formula != MULTINOMIAL && term->formula != COMPLEMENT) {
            for (size_t c = 0; c < n_classes; c++) out[c] = scale * sums[c];
            continue;
        }
        /* Every class loses the pseudocounts of the features that are gone. The row's own counts leave its
         * class's total, and so every other class's complement. */
        const double *sizes = (const double *)work->denominators.data + 3 * t * n_classes;
        const double pseudocounts = term->alpha * job->gone[row], own = group.copies * mass;
        const int complement = term->formula == COMPLEMENT;
        log_denominators(sizes, n_classes, work->largest_reciprocals[t], pseudocounts + (complement ? own : 0), out);
        out[group.cls] = log_left(sizes[group.cls], pseudocounts + (complement ? 0 : own));
        if (complement) for (size_t c = 0; c < n_classes; c++) out[c] = scale * (sums[c] + gates * out[c]);
        else for (size_t c = 0; c < n_classes; c++)
            out[c] = scale * (sums[c] + gates * ((term->alpha ? term->log_alpha : term->floors[c]) - out[c]));
    }
}

TB_INLINE double mass_of(Rows rows, size_t row) {
    double mass = rows.values ? 0 : rows.starts[row + 1] - rows.starts[row];
    for (int64_t at = rows.starts[row]; rows.values && at < rows.starts[row + 1]; at++) mass += rows.values[at];
    return mass;
}

/* List the group's ids, each once. In rising order their counts are read from front to back. */
TB_INLINE int list_in_order(Work *work, Rows rows, Group group) {
    const size_t n_marks = work->n_ids / 64 * 64 + 64;
    TB_TRY(buffer_reserve(&work->marks, n_marks));
    TB_TRY(buffer_reserve(&work->distinct, (TB_MIN(group.n_entries, work->n_ids) + 1) * sizeof(uint32_t)));
    uint8_t *restrict marks = work->marks.data;
    for (size_t i = 0; i < group.n; i++)
#pragma GCC unroll 4
        for (int64_t at = rows.starts[group.rows[i]], end = rows.starts[group.rows[i] + 1]; at < end; at++)
            marks[rows.ids[at]] = 1;
    uint32_t *distinct = work->distinct.data;
    size_t n = 0;
    for (size_t first = 0; first < n_marks; first += 64) {
        uint64_t bits = 0;
        /* The product brings the lowest bits of eight bytes together in its top byte. */
        for (size_t at = 0; at < 64; at += 8) bits |= load8(marks + first + at) * 0x0102040810204080u >> 56 << at;
        for (; bits; bits &= bits - 1) distinct[n++] = first + trailing_zeros(bits);
        memset(marks + first, 0, 64);
    }
    work->n_distinct = n;
    return 0;
}

/* Give each listed id a row of the table, laid out like a row's sums. The rows UNSEEN and GONE are zeros. */
TB_INLINE int tabulate(Work *work, const Counts *counts, const Blend *blend, Group group) {
    const size_t n_classes = blend->n_classes, n = work->n_distinct, row_size = group.width * sizeof(double);
    const int bits = TB_MIN(64 - leading_zeros(n | 1), SHARED_BITS);
    Seen seen;
    TB_TRY(seen_init(&seen, &work->scratch, n_classes));
    TB_TRY(buffer_reserve(&work->places, work->n_ids * sizeof(uint32_t)));
    TB_TRY(buffer_reserve(&work->shared, sizeof(Shared) << bits));
    TB_TRY(buffer_reserve(&work->table, (GONE + 1) * row_size));
    Shared *shared = memset(work->shared.data, 0, sizeof(Shared) << bits);
    const uint32_t *distinct = work->distinct.data;
    uint32_t *places = work->places.data, used = GONE + 1;
    double values[MOST_GATHERED];
    Worth worth = {.values = values};
    for (size_t j = 0; j < n; j++) {
        if (j + 32 < n) TB_PREFETCH(counts_head(counts, distinct[j + 32]));
        if (j + 16 < n) counts_prefetch(counts, distinct[j + 16]);
        const Row row = counts_row(counts, distinct[j]);
        const uint64_t pattern = pattern_of(row, n_classes);
        Shared *made = shared + pattern_place(pattern, bits);
        if (!pattern || made->pattern != pattern) {
            appraise(&worth, blend, &seen, row, group, 1);
            *made = (Shared){pattern, worth.form <= GONE ? worth.form : used};
            if (worth.form > GONE) {
                TB_TRY(buffer_reserve(&work->table, (used + 1) * row_size));
                double *out = memset((double *)work->table.data + used++ * group.width, 0, row_size);
                if (worth.form == FULL) memcpy(out, values, (blend->n_terms * n_classes + 1) * sizeof(double));
                else add_sparse(out, blend, &worth);
            }
        }
        places[distinct[j]] = made->place;
    }
    return 0;
}

/* Set `sums` to the total of the table's rows for one row's ids. */
TB_INLINE void gather_row(const Work *work, size_t row, const size_t width, double *sums, const LeftOut *job) {
    const uint32_t *places = work->places.data, *ids = job->rows.ids + job->rows.starts[row];
    const size_t n = job->rows.starts[row + 1] - job->rows.starts[row];
    Lanes totals[MOST_GATHERED / LANES] = {0};
    size_t known = 0, gone = 0;
    for (size_t i = 0; i < n; i++) {
        if (i + 32 < n) TB_PREFETCH(places + ids[i + 32]);
        if (i + 12 < n) {
            const double *later = (const double *)work->table.data + places[ids[i + 12]] * width;
            for (size_t at = 0; at < width; at += 2 * QUAD) TB_PREFETCH(later + at);
        }
        const size_t place = places[ids[i]];
        const Lanes *values = (const Lanes *)((const double *)work->table.data + place * width);
#pragma GCC unroll 8
        for (size_t v = 0; v < width / LANES; v++) totals[v] += values[v];
        known += place > GONE, gone += place == GONE;
    }
    memcpy(sums, totals, width * sizeof(double));
    job->known[row] = known, job->gone[row] = gone;
}

TB_VECTORISED static int score_by_row(Work *work, const Counts *counts, const Blend *blend, Group group, const LeftOut *job) {
    TB_TRY(list_in_order(work, job->rows, group));
    TB_TRY(tabulate(work, counts, blend, group));
    for (size_t i = 0; i < group.n; i++) {
        double sums[MOST_GATHERED];
        /* A loop for each width keeps the totals in registers. */
#define WIDTH(quads) case quads: gather_row(work, group.rows[i], quads * QUAD, sums, job); break
        switch (group.width / QUAD) {
            WIDTH(1); WIDTH(2); WIDTH(3); WIDTH(4); WIDTH(5); WIDTH(6);
            default: gather_row(work, group.rows[i], MOST_GATHERED, sums, job);
        }
        finish(work, blend, group, sums, group.rows[i], mass_of(job->rows, group.rows[i]), job);
    }
    return 0;
}

TB_VECTORISED static int score_by_id(Work *work, const Counts *counts, const Blend *blend, Group group, const LeftOut *job) {
    Seen seen;
    TB_TRY(seen_init(&seen, &work->scratch, counts->n_classes));
    TB_TRY(buffer_reserve(&work->remembered, sizeof(Worth) << REMEMBERED_BITS));
    TB_TRY(buffer_reserve(&work->remembered_values, work->remembered_width * sizeof(double) << REMEMBERED_BITS));
    TB_TRY(buffer_reserve(&work->values, group.width * sizeof(double)));
    TB_TRY(buffer_reserve(&work->sums, group.n * group.width * sizeof(double)));
    TB_TRY(invert(work, job->rows, group));
    memset(work->sums.data, 0, group.n * group.width * sizeof(double));
    for (size_t i = 0; i < group.n; i++) job->known[group.rows[i]] = mass_of(job->rows, group.rows[i]), job->gone[group.rows[i]] = 0;

    Worth fresh = {.values = work->values.data};
    uint32_t *ends = work->ends.data;
    const uint32_t *distinct = work->distinct.data, *owners = work->owners.data;
    const double *amounts = job->rows.values ? work->amounts.data : NULL;
    for (size_t j = 0, start = 0; j < work->n_distinct; j++) {
        if (j + 16 < work->n_distinct) {
            TB_PREFETCH(counts_head(counts, distinct[j + 16]));
            TB_PREFETCH_TO_WRITE(ends + distinct[j + 16]);
        }
        if (j + 4 < work->n_distinct) counts_prefetch_whole(counts, distinct[j + 4]);
        const Row row = counts_row(counts, distinct[j]);
        /* Rows that have the id equally often take out the same counts. */
        for (size_t end = ends[distinct[j]], next; start < end; start = next) {
            for (next = amounts ? start + 1 : end; next < end && amounts[next] == amounts[start];) next++;
            const double times = amounts ? amounts[start] : 1;
            const Worth *worth = times == 1 && !work->has_bernoulli ? recall(work, blend, &seen, row, group) : NULL;
            if (!worth) appraise(&fresh, blend, &seen, row, group, times), worth = &fresh;
            if (work->has_bernoulli) correct_absent(work, blend, seen.own, group, owners + start, next - start);
            spread(work, blend, worth, group, owners + start, next - start, times, job);
        }
        ends[distinct[j]] = 0;
    }
    for (size_t i = 0; i < group.n; i++)
        finish(work, blend, group, (const double *)work->sums.data + i * group.width, group.rows[i],
               mass_of(job->rows, group.rows[i]), job);
    return 0;
}

/* The rows from `at` on that take the same counts out, as many as fit. */
static Group next_group(const LeftOut *job, size_t at, size_t width) {
    const int64_t *rows = job->order + at;
    Group group = {rows, 1, width, 0, job->classes[rows[0]], job->copies[rows[0]]};
    for (; at + group.n < job->n_ordered && group.n * width < MOST_SUMS; group.n++) {
        const int64_t row = rows[group.n];
        if (job->copies[row] != group.copies || (group.copies && job->classes[row] != (int32_t)group.cls)) break;
    }
    for (size_t i = 0; i < group.n; i++) group.n_entries += job->rows.starts[rows[i] + 1] - job->rows.starts[rows[i]];
    return group;
}

int leave_out(const Counts *counts, size_t n_ids, Blend *blend, const LeftOut *job) {
    Work work = {.n_ids = n_ids};
    const size_t width = (size_t)blend->n_terms * blend->n_classes / QUAD * QUAD + QUAD;
    work.remembered_width = blend->n_classes <= PATTERN_CLASSES ? width : (size_t)blend->n_terms * PATTERN_CELLS + 1;
    for (int t = 0; t < blend->n_terms; t++) work.has_bernoulli |= blend->terms[t].formula == BERNOULLI;
    const int can_gather = width <= MOST_GATHERED && !job->rows.values && !work.has_bernoulli;
    int failed = tabulate_denominators(&work, counts, blend);
    for (size_t at = 0; at < job->n_ordered && !failed;) {
        const Group group = next_group(job, at, width);
        /* Bernoulli reads the class's number of rows, which the group's own are taken out of meanwhile. */
        double rows[MOST_TERMS];
        for (int t = 0; t < blend->n_terms; t++)
            if (blend->terms[t].formula == BERNOULLI)
                rows[t] = blend->terms[t].per_class[group.cls], blend->terms[t].per_class[group.cls] = remainder_of(rows[t], group.copies);
        /* Listing ids in order takes a step for every 64 of the table's, which a small group does not repay. */
        failed = (can_gather && group.n_entries > n_ids / 64 ? score_by_row : score_by_id)(&work, counts, blend, group, job);
        for (int t = 0; t < blend->n_terms; t++)
            if (blend->terms[t].formula == BERNOULLI) blend->terms[t].per_class[group.cls] = rows[t];
        at += group.n;
    }
    buffer_free(&work.ends), buffer_free(&work.distinct), buffer_free(&work.owners), buffer_free(&work.amounts);
    buffer_free(&work.sums), buffer_free(&work.values), buffer_free(&work.scratch), buffer_free(&work.denominators);
    buffer_free(&work.remembered), buffer_free(&work.remembered_values);
    buffer_free(&work.marks), buffer_free(&work.places), buffer_free(&work.table), buffer_free(&work.shared);
    return failed ? TB_NO_MEMORY : 0;
}
