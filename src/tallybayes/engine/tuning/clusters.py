"""Near copies, joined into groups that are left out together."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...data.batch import Batch
from ...kernels import Array

# A cluster with more of the rows than this is held together by boilerplate, or is a regular that will come
# again. Either way its rows are left out singly.
_LARGEST_SHARE, _ALWAYS_SMALL = 0.02, 20


@dataclass(frozen=True)
class Clusters:
    """The groups among some known rows. Any other row joins a group that it is near."""

    find: Callable[[Batch], Array]  # For each row, a known row that is a near copy, or -1.
    names: Array  # For each known row, a hash that its cluster shares; or 0 if that is too large.

    @classmethod
    def linking(cls, hashes: Array, pairs: tuple[Array, Array], find: Callable[[Batch], Array]) -> Clusters:
        """`hashes` are the known rows', sorted so that the order of the rows cannot matter."""
        from scipy.sparse import coo_array, csgraph

        later, earlier = np.array(pairs, np.int32)
        links = coo_array((np.ones(len(later)), (later, earlier)), (len(hashes), len(hashes)))
        cluster_of = csgraph.connected_components(links, directed=False)[1]
        _, leaders, sizes = np.unique(cluster_of, return_index=True, return_counts=True)
        names = np.where(sizes > max(_ALWAYS_SMALL, _LARGEST_SHARE * len(hashes)), 0, hashes[leaders])
        return cls(find, names[cluster_of])

    def names_of(self, batch: Batch) -> Array:
        """Each row's cluster, or 0."""
        found = self.find(batch)
        return np.where(found < 0, 0, self.names[found])
