"""Sorting 64-bit hashes, and finding the distinct ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..kernels import Array


def stable_order(hashes: Array) -> Array:
    """What `np.argsort(hashes, kind="stable")` gives, in a fifth of the time."""
    # Numbers are sorted far faster than places are. So each carries its place in its lowest bits, which
    # hardly ever decide the order of two hashes.
    low_bits = np.uint64(2 ** len(hashes).bit_length() - 1)
    carrying = hashes & ~low_bits | np.arange(len(hashes), dtype=np.uint64)
    carrying.sort()
    in_order = hashes.take(order := (carrying & low_bits).view(np.int64))
    return order[in_order.argsort(kind="stable")] if (in_order[1:] < in_order[:-1]).any() else order


class Distinct(NamedTuple):
    hashes: Array  # In order.
    firsts: Array  # Where each first came.
    places: Array  # For each of all the hashes given, its place among the distinct ones.

    @classmethod
    def of(cls, hashes: Array) -> Distinct:
        """What `np.unique` gives."""
        in_order = hashes.take(order := stable_order(hashes))
        is_first, places = np.ones(len(hashes), bool), np.empty(len(hashes), np.intp)
        np.not_equal(in_order[1:], in_order[:-1], out=is_first[1:])
        places[order] = is_first.cumsum() - 1
        (starts,) = is_first.nonzero()
        return cls(in_order.take(starts), order.take(starts), places)
