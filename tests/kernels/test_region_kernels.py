"""The loops of the regions, against a plain Python twin."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tallybayes.kernels import _regions
from tallybayes.kernels._regions import GAP, LeafCounts, Partitions

LEAF = 255
ORDERED = np.array([1, 1, 0, 0], np.uint8)
# Column 0 is 0 to 4, or else column 1 is 7.
SMALL = bytes([0, 0, 4, LEAF, 1, 7, 7, LEAF, LEAF])


def twin_nodes(shapes):
    """The roots, and for each node None or its column, lowest code, highest code and first child."""
    roots, nodes, stream = [], [], iter(shapes)
    promised = 0
    for byte in stream:
        if len(nodes) == promised:
            roots.append(promised)
            promised += 1
        nodes.append(None if byte == LEAF else (byte, next(stream), next(stream), promised))
        promised += 0 if byte == LEAF else 2
    return roots, nodes


def twin_paths(shapes, codes):
    """For each partition and row, the nodes from the root to the leaf."""
    roots, nodes = twin_nodes(shapes)

    def path(at, row):
        if nodes[at] is None:
            return [at]
        column, low, high, child = nodes[at]
        return [at, *path(child if low <= row[column] <= high else child + 1, row)]

    return [[path(root, row) for row in codes.tolist()] for root in roots]


def twin_counts(shapes, codes, classes, weights, n_classes):
    """Nodes x classes: the weight of the rows that pass through each node."""
    counts = np.zeros((len(twin_nodes(shapes)[1]), n_classes))
    for paths in twin_paths(shapes, codes):
        for path, cls, weight in zip(paths, classes, weights, strict=True):
            counts[path, cls] += weight
    return counts


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    codes = random.integers([255, 6, 3, 40], size=(rows, 4)).astype(np.uint8)
    codes[random.random(codes.shape) < 0.1] = GAP
    return codes


def grown(codes, seed=0, least_rows=4, chances=(1, 1, 1, 1)):
    pool = np.arange(len(codes), dtype=np.uint32)
    return _regions.grow(codes, pool, len(pool), least_rows, ORDERED, np.array(chances, float), seed)


def leaf_counts(partitions, counts):
    counts = counts * partitions.is_leaf()[:, None]
    cells = np.random.default_rng(0).permutation(np.argwhere(counts)).T.astype(np.uint32, order="C")
    return LeafCounts(*cells, counts[*cells], *counts.shape)


@pytest.mark.parametrize("rows", [1, 3, 4, 50, 1500])
def test_a_node_is_split_until_it_is_small_or_deep_or_its_rows_are_equal(rows):
    codes = table(rows)
    codes[rows // 2 :] = codes[0]
    shape = grown(codes)
    (paths,), (_, nodes) = twin_paths(shape, codes), twin_nodes(shape)
    members = {}
    for row, path in enumerate(paths):
        for depth, node in enumerate(path):
            members.setdefault((node, depth), []).append(row)
    assert len(members) == len(nodes)  # No node is empty.
    for (node, depth), inside in members.items():
        splittable = len(inside) >= 4 and depth < 24 and len(np.unique(codes[inside], axis=0)) > 1
        assert (nodes[node] is not None) == splittable


def test_numbers_split_into_ranges_and_categories_and_gaps_split_off_alone():
    for column, low, high, _ in filter(None, twin_nodes(grown(table(600)))[1]):
        if ORDERED[column]:
            assert (low, high) == (GAP, GAP) or (high < GAP and (low == 0) != (high == GAP - 1))
        else:
            assert low == high


@pytest.mark.parametrize("constant_chance", [1, 1000], ids=["found by a draw", "found by a scan"])
def test_a_column_that_differs_is_drawn_by_its_chance(constant_chance):
    codes = np.arange(5, dtype=np.uint8)[:, None] * np.array([1, 1, 0, 1], np.uint8)
    roots = [grown(codes, seed, chances=(6, 3, constant_chance, 1))[0] for seed in range(1000)]
    assert_allclose(np.bincount(roots) / 1000, [0.6, 0.3, 0, 0.1], rtol=0.25)


def test_the_seed_decides_the_shape():
    assert grown(table(99), 1) == grown(table(99), 1) != grown(table(99), 2)


@pytest.mark.parametrize("rows", [0, 1, 7, 9, 511, 512, 513])
def test_leaves_and_their_counts(rows):
    shapes, codes = grown(table(900)) + bytes([LEAF]) + grown(table(30), 1), table(rows, 1)
    partitions, random = Partitions(shapes, 4), np.random.default_rng(0)
    expected = [[path[-1] for path in paths] for paths in twin_paths(shapes, codes)]
    assert partitions.leaves(codes).tolist() == expected
    classes = random.integers(3, size=rows, dtype=np.int32)
    for weights in None, random.random(rows) * (random.random(rows) < 0.8):
        leaves, cell_classes, counts = partitions.count(partitions.leaves(codes), classes, weights)
        ours = np.zeros((partitions.n_nodes, 3))
        np.add.at(ours, (leaves, cell_classes), counts)
        twin = twin_counts(shapes, codes, classes, np.ones(rows) if weights is None else weights, 3)
        assert_allclose(ours, twin * partitions.is_leaf()[:, None])
        assert counts.all()
        assert len(counts) == np.count_nonzero(ours)


def test_the_first_partitions_keep_their_nodes():
    shapes = [grown(table(50), seed) for seed in range(3)]
    partitions = Partitions(b"".join(shapes), 4)
    assert [partitions.first(n).shapes for n in (1, 2, 9)] == [b"".join(shapes[:n]) for n in (1, 2, 9)]


@pytest.mark.parametrize("n_classes", [2, 3, 6])
@pytest.mark.parametrize("left_out", [False, True])
@pytest.mark.parametrize("size", [1, 1e100], ids=["ordinary", "products that would overflow"])
def test_scores_and_each_columns_credit(left_out, size, n_classes):
    random, codes = np.random.default_rng(0), table(60)
    shapes = b"".join(grown(codes, seed) for seed in range(7))
    classes, weights = (
        random.integers(n_classes, size=60, dtype=np.int32),
        size * random.integers(1, 4, 60) / 1,
    )
    partitions, counts = Partitions(shapes, 4), twin_counts(shapes, codes, classes, weights, n_classes)
    scales = random.random((60 if left_out else 1, n_classes)) * 9
    nodes, credits = twin_nodes(shapes)[1], np.zeros((60, 4, n_classes))
    for paths in twin_paths(shapes, codes):
        for row, path in enumerate(paths):
            taken = left_out * weights[row] * (np.arange(n_classes) == classes[row])
            terms = np.log1p((counts[path[1:]] - taken) * scales[row * left_out])
            np.add.at(credits[row], [nodes[at][0] for at in path[:-1]], np.diff(terms, axis=0, prepend=0))

    cells, out = leaf_counts(partitions, counts), np.ones((60, n_classes))
    taken = (classes, weights) if left_out else ()
    cells.add_scores(partitions.leaves(codes), scales, 0.5, out, *taken)
    assert_allclose(out, 1 + 0.5 * credits.sum(axis=1), atol=1e-9)
    for cls in range(n_classes):
        assert_allclose(partitions.node_counts(cells, cls), counts[:, cls])
        taken, own_scales = left_out * weights * (classes == cls), np.resize(scales[:, cls], 60)
        ours = partitions.credit(codes, counts[:, cls].copy(), taken, own_scales)
        assert_allclose(ours, credits[:, :, cls], atol=1e-9)


@pytest.mark.parametrize(
    "shapes",
    [
        b"",
        SMALL[:-1],
        SMALL[:2],
        SMALL + bytes([0]),
        bytes([2, 0, 4, LEAF, LEAF]),
        bytes([0, 5, 4, LEAF, LEAF]),
        bytes([0, 0, 0, LEAF] * 25 + [LEAF]),
    ],
    ids=[
        "empty",
        "a child short",
        "cut in a split",
        "a stray byte",
        "no such column",
        "no codes",
        "too deep",
    ],
)
def test_unsound_shapes_are_refused(shapes):
    assert len(Partitions(SMALL + bytes([0, 0, 0, LEAF] * 24 + [LEAF]), 2)) == 2
    with pytest.raises(ValueError, match="partitions"):
        Partitions(shapes, 2)


@settings(max_examples=200, derandomize=True)
@given(st.lists(st.sampled_from([bytes([LEAF])] * 3 + [b"\0", b"\1\1\3", b"\0\0\1", b"\2"]), max_size=12))
def test_any_bytes_are_refused_or_walk_like_the_twin(pieces):
    shapes, codes = b"".join(pieces), table(9)[:, 1:3].copy()
    try:
        partitions = Partitions(shapes, 2)
    except ValueError:
        return
    assert_array_equal(
        partitions.leaves(codes), [[p[-1] for p in paths] for paths in twin_paths(shapes, codes)]
    )


def test_lengths_and_indices_that_do_not_fit_are_refused():
    partitions, codes, classes = Partitions(SMALL, 4), table(3), np.zeros(3, np.int32)
    cells = leaf_counts(partitions, np.ones((5, 2)))
    entries, scales, out = partitions.leaves(codes), np.ones((1, 2)), np.zeros((3, 2))
    one, pool, chances = np.ones(1, np.uint32), np.arange(3, dtype=np.uint32), np.ones(4)
    for call, *arguments in [
        (_regions.grow, codes, pool + 1, 3, 2, ORDERED, chances, 0),
        (_regions.grow, codes, pool, 4, 2, ORDERED, chances, 0),
        (_regions.grow, codes, pool, 3, 1, ORDERED, chances, 0),
        (_regions.grow, codes, pool, 3, 2, ORDERED[:3], chances[:3], 0),
        (_regions.grow, codes, pool, 3, 2, ORDERED, chances[:3], 0),
        (LeafCounts, 2 * one, one, np.ones(1), 2, 2),
        (LeafCounts, one, one, np.ones(2), 2, 2),
        (LeafCounts, one, 2 * one, np.ones(1), 2, 2),
        (partitions.leaves, codes[:, :3].copy()),
        (partitions.count, entries, classes[:2], None),
        (partitions.count, entries, classes, np.ones(2)),
        (partitions.count, entries + 5, classes, None),
        (cells.add_scores, entries + 5, scales, 1, out),
        (cells.add_scores, entries, scales, 1, out[:2]),
        (cells.add_scores, entries, np.ones((2, 2)), 1, out),
        (cells.add_scores, entries, np.ones((1, 1)), 1, np.zeros((3, 1))),
        (cells.add_scores, entries, scales, 1, out, classes, np.ones(2)),
        (cells.add_scores, entries, scales, 1, out, classes),
        (partitions.node_counts, LeafCounts(one, one, np.ones(1), 2, 2), 0),
        (partitions.node_counts, cells, 2),
        (partitions.credit, codes, np.ones(4), np.ones(3), np.ones(3)),
        (partitions.credit, codes, np.ones(5), np.ones(2), np.ones(3)),
        (partitions.credit, codes, np.ones(5), np.ones(2), np.ones(2)),
    ]:
        with pytest.raises(ValueError, match="unsound"):
            call(*arguments)
