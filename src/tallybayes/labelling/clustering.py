"""Clusters of similar rows, so that the rows which are asked together are unlike each other."""

from __future__ import annotations

import warnings
from collections.abc import Iterator

import numpy as np
import scipy.sparse
from scipy.cluster.vq import kmeans2
from scipy.sparse.linalg import svds

from ..data.batch import Batch
from ..data.columns import cell_type
from ..kernels import Array, _core

_DIMENSIONS = 64
_CHARACTERS = 2000  # A text's opening tells its topic well enough, and bounds the time.
_RANGES = 5  # A number's term is the quintile of its column that it lies in.


def central_rows(vectors: Array, n: int, random: np.random.Generator) -> list[int]:
    """For each of at most n clusters, the row nearest its centre. The largest clusters come first."""
    distinct = np.unique(vectors, axis=0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # That a cluster is empty.
        centres, members = kmeans2(vectors, min(n, len(distinct)), minit="++", seed=random)
    by_distance = np.argsort(np.linalg.norm(vectors - centres[members], axis=1))
    clusters = [by_distance[members[by_distance] == cluster] for cluster in np.unique(members)]
    return [cluster[0] for cluster in sorted(clusters, key=len, reverse=True)]


def word_vectors(batch: Batch, random: np.random.Generator) -> Array:
    """Vectors of unit length, by latent semantic analysis of these rows' words and values."""
    ids: dict[tuple[str, object], int] = {}
    found = [
        (row, ids.setdefault((name, term), len(ids)))
        for name in batch.columns
        for row, term in _terms(batch, name)
    ]
    rows, terms = np.array(found, int).reshape(-1, 2).T
    present = scipy.sparse.csr_array((np.ones(len(rows)), (rows, terms)), (batch.rows, len(ids) + 1))
    rows_with_term = np.bincount(terms, minlength=len(ids) + 1)
    # A term that only one row has links it to no other, so it gets no weight.
    tf_idf = present * (np.log(1 + batch.rows / rows_with_term.clip(1)) * (rows_with_term > 1))
    tf_idf = (tf_idf / np.sqrt((tf_idf * tf_idf).sum(axis=1)).clip(1e-9)[:, None]).tocsr()
    if min(batch.rows, int(np.count_nonzero(rows_with_term > 1))) <= 2 * _DIMENSIONS:
        # Too few rows or terms to reduce. The last column is empty, and keeps the width above 0.
        return tf_idf[:, np.flatnonzero(rows_with_term != 1)].toarray()
    left, singular_values, _ = svds(tf_idf, _DIMENSIONS, v0=random.random(min(tf_idf.shape)))
    vectors = left * singular_values
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)


def _terms(batch: Batch, name: str) -> Iterator[tuple[int, object]]:
    """Each row with each of its distinct words in this column, or with the range of its number."""
    cells = cell_type(batch.columns[name])
    if cells == "string":
        for row, text in enumerate(batch.strings(name).tolist()):
            words = dict.fromkeys(word for word, *_ in _core.tokenise((text or "")[:_CHARACTERS]))
            yield from ((row, word) for word in words)
    elif cells in ("number", "date"):
        numbers = batch.numbers(name, "time" if cells == "date" else "")
        yield from enumerate((np.searchsorted(np.sort(numbers), numbers) * _RANGES // batch.rows).tolist())
