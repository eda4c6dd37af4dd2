"""The loops over arrays of numbers, against the same arithmetic in plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from tallybayes.kernels import _arrays

# Around every size at which a loop changes its step: groups of 4 rows, blocks of 32, stretches of 256,
# and wide rows from 65 columns on.
SHAPES = [(1, 1), (1, 70), (3, 2), (4, 64), (5, 65), (31, 7), (32, 32), (33, 33), (257, 3), (70, 300)]
# Around the 4 lanes of a vector, the 12 classes of a panel and the 16 of a gather.
CLASSES = [1, 2, 3, 4, 5, 7, 8, 9, 11, 12, 13, 15, 16, 17, 24, 25, 31, 32, 33, 37]
LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "every other row": lambda x: np.repeat(x, 2, axis=0)[::2],
    "every third column": lambda x: np.repeat(x, 3, axis=1)[:, ::3],
    "backwards": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
}
each_layout = pytest.mark.parametrize("lay", LAYOUTS.values(), ids=LAYOUTS)
each_type = pytest.mark.parametrize("kind", _arrays.TYPES, ids=str)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def close(ours, twin):
    assert_allclose(ours, twin, rtol=1e-10, atol=1e-10, equal_nan=False)


def numbers(random, shape, kind):
    return (random.random(shape) * 9 * (random.random(shape) < 0.6)).astype(kind)


def labelled(random, rows, classes, weighted):
    """Classes and weights for a kernel, and the same as one matrix of classes x rows for its twin."""
    codes = random.integers(classes, size=rows, dtype=np.int32)
    weights = random.random(rows) * (random.random(rows) < 0.8) if weighted else None
    return codes, weights, (codes == np.arange(classes)[:, None]) * (weights if weighted else 1.0)


def added(random, shape, kernel, *arguments, **options):
    """What a kernel adds to numbers that are already there, and what it says it saw."""
    before = random.normal(size=shape)
    after = before.copy()
    seen = kernel(*arguments, after, **options)
    return after - before, seen


def csr_parts(x, index=np.int32):
    matrix = sparse.csr_array(x)
    return matrix.indptr.astype(index), matrix.indices.astype(index), matrix.data


# Moments.


def twin_moments(x, members):
    present, x = ~np.isnan(x), np.nan_to_num(x.astype(float))
    weight = members @ present
    mean = members @ x / np.where(weight > 0, weight, 1)
    return weight, mean, np.einsum("ci,ij,cij->cj", members, present, (x - mean[:, None]) ** 2)


@pytest.mark.parametrize("kind", ["float64", "float32"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("gaps", [0, 0.3])
def test_moments_of_two_batches(random, kind, weighted, gaps):
    for shape in SHAPES:
        x = numbers(random, (2 * shape[0], shape[1]), kind)
        x[random.random(x.shape) < gaps] = np.nan
        codes, weights, members = labelled(random, len(x), 5, weighted)
        moments, seen = np.zeros((3, 5, shape[1])), 0
        for half in slice(shape[0]), slice(shape[0], None):
            seen |= _arrays.add_moments(x[half], codes[half], weights[half] if weighted else None, moments)
        close(moments, twin_moments(x, members))
        assert seen == _arrays.NOT_FINITE * np.isnan(x[members.any(axis=0)]).any()


def test_a_large_offset_costs_no_digits_and_a_constant_has_no_scatter(random):
    noise = random.integers(100, size=999) / 8
    moments = np.zeros((3, 1, 2))
    _arrays.add_moments(np.c_[noise + 1e12, np.full(999, 0.1)], np.zeros(999, np.int32), None, moments)
    close(moments[2, 0, 0], noise.var() * 999)
    assert moments[:, 0, 1].tolist() == [999, 0.1, 0]


def test_an_outlier_in_the_first_row_costs_no_digits():
    x, moments = np.r_[0.7, np.zeros(99_999)][:, None], np.zeros((3, 1, 1))
    _arrays.add_moments(x, np.zeros(len(x), np.int32), None, moments)
    assert moments[2, 0, 0] == pytest.approx(0.49 * 0.99999, rel=1e-11, abs=0)


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e200])
def test_moments_refuse_what_has_no_finite_square(value):
    with pytest.raises(FloatingPointError):
        _arrays.add_moments(np.array([[1.0], [value]]), np.zeros(2, np.int32), None, np.zeros((3, 1, 1)))


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_moments_of_stored_values(random, index):
    x = numbers(random, (60, 9), float)
    x[random.random(x.shape) < 0.1] = np.nan
    codes, weights, members = labelled(random, 60, 4, True)
    moments = np.zeros((4, 4, 9))
    _arrays.add_stored_moments(*csr_parts(x, index), codes, weights, moments)
    close(moments, [*twin_moments(np.where(x == 0, np.nan, x), members), members @ (x != 0)])


# Dense sums and scores.


@each_type
@each_layout
def test_dense_sums(random, kind, lay):
    for shape in SHAPES:
        x = lay(numbers(random, shape, kind))
        for weighted, threshold in (False, np.nan), (True, np.nan), (True, 0), (False, 3):
            codes, weights, members = labelled(random, len(x), 3, weighted)
            sums, seen = added(
                random, (3, shape[1]), _arrays.add_sums, x, codes, weights, threshold=threshold
            )
            close(sums, members @ (x if np.isnan(threshold) else x > threshold))
            assert seen == 0


def check_dense_scores(random, x, classes):
    centre, (slope, offset, constant) = (
        random.normal(size=x.shape[1]),
        random.normal(size=(3, classes, x.shape[1])),
    )
    cells, shape = x[:, None].astype(float), (len(x), classes)
    flags = np.where(np.isnan(cells), np.nan, cells > 3)
    for terms, kernel, arguments, options in [
        (constant + slope * cells, _arrays.add_linear, (slope, constant), {}),
        (constant + slope * flags, _arrays.add_linear, (slope, constant), {"threshold": 3}),
        (
            constant - (slope * (cells - centre) + offset) ** 2,
            _arrays.add_gaussian,
            (centre, slope, offset, constant),
            {},
        ),
    ]:
        scores, seen = added(random, shape, kernel, x, *arguments, **options)
        close(scores, np.nansum(terms, axis=2))
        assert seen == _arrays.NOT_FINITE * np.isnan(cells).any()


@each_type
@each_layout
def test_dense_scores_of_any_type_and_layout(random, kind, lay):
    for shape in SHAPES:
        for classes in 2, 13:
            check_dense_scores(random, lay(numbers(random, shape, kind)), classes)


@pytest.mark.parametrize("classes", CLASSES)
@pytest.mark.parametrize("gaps", [0, 0.02, 1])
def test_dense_scores_of_any_number_of_classes_skip_gaps(random, classes, gaps):
    for shape in SHAPES:
        x = numbers(random, shape, float)
        x[random.random(shape) < gaps] = np.nan
        check_dense_scores(random, x, classes)


def test_one_row_repeated_without_copies(random):
    check_dense_scores(random, np.broadcast_to(numbers(random, 9, float), (40, 9)), 3)


@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_dense_scores_refuse_infinity_even_where_the_slope_is_zero(value):
    x, zeros = np.ones((37, 3)), np.zeros((2, 3))
    x[-1, -1] = value
    with pytest.raises(FloatingPointError):
        _arrays.add_linear(x, zeros, zeros, np.zeros((37, 2)))
    with pytest.raises(FloatingPointError):
        _arrays.add_gaussian(x, zeros[0], zeros, zeros, zeros, np.zeros((37, 2)))


@pytest.mark.parametrize("loud", range(6))
def test_a_score_that_overflows_stays_finite(loud):
    x, zeros, slope = np.array([[1e200], [-1e200]]), np.zeros((6, 1)), 1e200 * np.eye(6)[:, [loud]]
    linear, gaussian = np.zeros((2, 2, 6))
    _arrays.add_linear(x, slope, zeros, linear)
    _arrays.add_gaussian(x, zeros[0], slope, zeros, zeros, gaussian)
    assert_array_equal(linear, np.outer([1e300, -1e300], np.eye(6)[loud]))
    assert_array_equal(gaussian, np.outer([-1e300, -1e300], np.eye(6)[loud]))


@pytest.mark.parametrize(
    ("value", "threshold", "expected"),
    [
        (-1, np.nan, _arrays.NEGATIVE),
        (-0.0, np.nan, 0),
        (-1, 0, 0),
        (np.nan, np.nan, _arrays.NOT_FINITE),
        (np.nan, 0, _arrays.NOT_FINITE),
        (np.inf, 0, _arrays.NOT_FINITE),
        (-np.inf, np.nan, _arrays.NOT_FINITE | _arrays.NEGATIVE),
    ],
)
def test_sums_notice_one_bad_value_anywhere(value, threshold, expected):
    for at in 0, 255, 256, 37 * 11 - 1:
        x, rest = np.ones((37, 11)), (np.zeros(37, np.int32), None, np.zeros((1, 11)))
        x.flat[at] = value
        assert _arrays.add_sums(x, *rest, threshold=threshold) == expected
        assert _arrays.add_sparse_sums(*csr_parts(x), *rest, threshold=threshold) == expected


# Sparse sums and scores.


def check_sparse(random, x, parts, classes):
    slope = random.normal(size=(x.shape[1], classes))
    for weighted, threshold in (False, np.nan), (True, np.nan), (True, 3):
        read = x if np.isnan(threshold) else x > threshold
        codes, weights, members = labelled(random, len(x), classes, weighted)
        for twin, kernel, arguments in [
            (members @ read, _arrays.add_sparse_sums, (codes, weights)),
            (read @ slope, _arrays.add_sparse_linear, (slope,)),
        ]:
            ours, seen = added(random, twin.shape, kernel, *parts, *arguments, threshold=threshold)
            close(ours, twin)
            assert seen == 0


@each_type
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_sparse_of_any_type(random, kind, index):
    for shape in [*SHAPES, (3, 1500)]:  # The last one's rows span several stretches.
        x = numbers(random, shape, kind)
        x[random.random(len(x)) < 0.2] = 0
        check_sparse(random, x, csr_parts(x, index), 3)


@pytest.mark.parametrize("classes", CLASSES)
def test_sparse_of_any_number_of_classes(random, classes):
    x = numbers(random, (40, 50), float)
    check_sparse(random, x, csr_parts(x), classes)


def test_sparse_without_entries_or_with_strided_values(random):
    check_sparse(random, np.zeros((3, 4)), csr_parts(np.zeros((3, 4))), 2)
    x = numbers(random, (40, 50), float)
    starts, columns, values = csr_parts(x)
    check_sparse(random, x, (starts, columns, np.repeat(values, 2)[::2]), 2)


@pytest.mark.parametrize(
    ("starts", "columns"),
    [
        ([0, 1, 2], [0, 3]),
        ([0, 1, 2], [-1, 0]),
        ([0, 1, 3], [0, 1]),
        ([0, 2, 1], [0, 1]),
        ([-1, 1, 2], [0, 1]),
        ([0, 1, 2], [0]),
    ],
)
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_sparse_indices_out_of_range_are_refused(starts, columns, index):
    parts = np.array(starts, index), np.array(columns, index), np.ones(2)
    with pytest.raises(IndexError):
        _arrays.add_sparse_sums(*parts, np.zeros(2, np.int32), None, np.zeros((1, 3)))
    with pytest.raises(IndexError):
        _arrays.add_sparse_linear(*parts, np.ones((3, 1)), np.zeros((2, 1)))


# Categories.


def check_categories(random, shape, classes, lay):
    sizes = random.integers(1, 7, shape[1])
    x, firsts = lay(random.integers(sizes, size=shape)), np.r_[0, sizes.cumsum()]
    flags = np.hstack([np.eye(size)[column] for size, column in zip(sizes, x.T, strict=True)])
    table = random.normal(size=(firsts[-1], classes))
    close(added(random, (len(x), classes), _arrays.add_category_scores, x, firsts, table)[0], flags @ table)
    for weighted in False, True:
        codes, weights, members = labelled(random, len(x), classes, weighted)
        counts, _ = added(random, table.shape, _arrays.add_category_counts, x, firsts, codes, weights)
        close(counts.T, members @ flags)


@each_layout
def test_categories_in_any_layout(random, lay):
    for shape in SHAPES:
        check_categories(random, shape, 3, lay)


@pytest.mark.parametrize("classes", CLASSES)
def test_categories_of_any_number_of_classes(random, classes):
    check_categories(random, (20, 35), classes, np.asarray)


@pytest.mark.parametrize("row", [[2, 0], [0, 3], [0, -1], [-(2**63), 0]])
def test_a_category_never_lands_in_another_column(row):
    x, firsts = np.array([[1, 2], row]), np.array([0, 2, 5])
    with pytest.raises(IndexError):
        _arrays.add_category_counts(x, firsts, np.zeros(2, np.int32), None, np.zeros((5, 1)))
    with pytest.raises(IndexError):
        _arrays.add_category_scores(x, firsts, np.zeros((5, 1)), np.zeros((2, 1)))


# From counts to logarithms, and from scores to answers.


@each_layout
@pytest.mark.parametrize("outcomes", [0, 2])
def test_log_shares(random, lay, outcomes):
    # More distinct counts than the kernel remembers logarithms of, and each several times.
    counts, alpha = random.integers(3000, size=(5, 2000)) / 2, random.choice([0.5, 1], 2000)
    totals = counts.sum(axis=1)
    twin = np.log((counts + alpha) / (totals[:, None] + outcomes * alpha))
    close(_arrays.log_shares(lay(counts), alpha, totals, outcomes), twin)
    close(_arrays.log_rests(twin.ravel()), np.log1p(-np.exp(twin.ravel())))


def test_logarithms_of_nothing_and_everything():
    logs = _arrays.log_shares(np.array([[0.0, 2], [0, 0]]), np.zeros(2), np.array([2.0, 0]), 0)
    assert logs.tolist() == [[-np.inf, 0], [-np.inf, -np.inf]]
    assert _arrays.log_rests(logs[0].copy()).tolist() == [0, -np.inf]


@pytest.mark.parametrize("classes", CLASSES)
def test_the_best_class_is_the_first_of_equals_unless_the_row_is_spoiled(random, classes):
    values, chances = [-np.inf, -3, -1, 0.5, np.inf, np.nan], [0.2, 0.38, 0.3, 0.1, 0.01, 0.01]
    scores = random.choice(values, (500, classes), p=chances)
    twin = np.where(np.isfinite(scores.max(axis=1)), scores.argmax(axis=1), -1)
    assert_array_equal(_arrays.best_classes(scores), twin)


@pytest.mark.parametrize("logarithms", [False, True])
@pytest.mark.parametrize("scale", [1, 1000])
def test_normalise(random, logarithms, scale):
    scores = random.normal(-1e4, scale, (50, 7))
    scores[::3, 2] = -np.inf
    twin = (special.log_softmax if logarithms else special.softmax)(scores, axis=1)
    _arrays.normalise(scores, logarithms)
    close(scores, twin)


@pytest.mark.parametrize("n_marks", [*range(10), 254, 255, 256])
def test_intervals_and_marks_are_found_as_by_a_sorted_search(random, n_marks):
    values, marks = random.integers(300, size=1100), np.sort(random.choice(300, n_marks, replace=False))
    below = np.searchsorted(marks, values)
    found = _arrays.find_marks(marks.astype(np.uint64), values.astype(np.uint64), -1)
    assert_array_equal(found, np.where(np.isin(values, marks), below, -1))
    found = _arrays.find_intervals(marks.astype(float), np.where(values == 7, np.nan, values), -1)
    assert_array_equal(found, np.where(values == 7, -1, below))


@pytest.mark.parametrize(
    ("sizes", "runs"),
    [([], []), ([1, 1], [0, 0]), ([2, 3, 9, 1, 4, 5, 4], [0, 0, 1, 2, 2, 3, 3]), ([9, 4], [0, 0])],
)
def test_a_run_ends_once_it_has_enough_and_enough_remains(sizes, runs):
    assert _arrays.number_runs(np.cumsum(sizes, dtype=float), 5).tolist() == runs


def test_keys_lose_their_low_bits_and_gaps_and_zeros_have_one_key_each():
    keys = _arrays.number_keys(np.array([1.75, -1.75, np.nan, -np.nan, -0.0]), 51)
    assert keys[:2].view(float).tolist() == [1.5, -1.5] and keys[2:].tolist() == [2**64 - 1, 2**64 - 1, 0]


@pytest.mark.parametrize(("skipped", "expected"), [(0, (1, 4, 2)), (np.nan, (1, 6, 4))])
def test_counting_odd_values(skipped, expected):
    assert _arrays.count_odd(np.array([0, 0, 0.5, 1, 2, 3, np.nan]), 1, 2, skipped) == expected


@pytest.mark.parametrize("rows", [0, 1, 7, 8, 9])
def test_fern_keys(random, rows):
    pixels, tests = random.random((rows, 5), np.float32), random.integers(-1, 5, (3, 16, 2), np.int32)
    pixels[::2, 3], thresholds = np.nan, random.random((3, 16), np.float32) - 0.5
    tested = np.c_[pixels, np.zeros(rows, np.float32)][:, tests]
    answers = (tested[..., 0] - tested[..., 1] > thresholds) @ 2 ** np.arange(15, -1, -1)
    assert_array_equal(_arrays.fern_keys(pixels, tests, thresholds), np.arange(3) * 2**16 + answers)


# What the loops trust.


def sound_arguments():
    """For each kernel, arguments for 3 rows, 4 columns and 2 classes."""
    x, classes, weights = np.ones((3, 4)), np.array([0, 1, 1], np.int32), np.ones(3)
    stored, per_class, out = csr_parts(x), np.ones((2, 4)), np.zeros((3, 2))
    categories, table = (np.ones((3, 4), np.int64), np.arange(0, 10, 2)), np.ones((8, 2))
    ferns = np.ones((3, 4), np.float32), np.full((5, 16, 2), 3, np.int32), np.ones((5, 16), np.float32)
    return {
        "add_moments": (x, classes, weights, np.zeros((3, 2, 4))),
        "add_stored_moments": (*stored, classes, weights, np.zeros((4, 2, 4))),
        "add_sums": (x, classes, weights, per_class),
        "add_sparse_sums": (*stored, classes, weights, per_class),
        "add_category_counts": (*categories, classes, weights, table),
        "add_gaussian": (x, np.ones(4), per_class, per_class, per_class, out),
        "add_linear": (x, per_class, per_class, out),
        "add_sparse_linear": (*stored, np.ones((4, 2)), out),
        "add_category_scores": (*categories, table, out),
        "add_chosen": (table, np.array([0, 7, 1]), out),
        "log_shares": (per_class, np.ones(4), np.ones(2), 0),
        "fern_keys": ferns,
        "hash_stored": (*stored, 0),
    }


@pytest.mark.parametrize("name", sound_arguments())
def test_any_array_that_is_one_short_is_refused(name):
    kernel, arguments = getattr(_arrays, name), sound_arguments()[name]
    kernel(*arguments)
    # These lengths say how many rows there are, and nothing else does.
    free = {("fern_keys", 0, 0), ("hash_stored", 0, 0)}
    for at, array in enumerate(arguments):
        for axis in range(np.ndim(array)):
            if (name, at, axis) not in free:
                with pytest.raises((ValueError, IndexError)):
                    kernel(*arguments[:at], np.delete(array, -1, axis), *arguments[at + 1 :])


@pytest.mark.parametrize("name", sound_arguments())
@pytest.mark.parametrize("wrong", [-2, 99])
def test_any_index_out_of_range_is_refused(name, wrong):
    arguments = sound_arguments()[name]
    for at, array in enumerate(arguments):
        # `hash_stored` only hashes its column numbers.
        if isinstance(array, np.ndarray) and array.dtype.kind == "i" and (name, at) != ("hash_stored", 1):
            spoiled = array.copy()
            spoiled.flat[-1] = wrong
            with pytest.raises(IndexError):
                getattr(_arrays, name)(*arguments[:at], spoiled, *arguments[at + 1 :])
