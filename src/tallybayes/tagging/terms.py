"""All the terms of a tagger's tally, from which its scores are a weighted sum."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from ..data.batch import Batch
from ..engine.tally import Tally
from ..features.base import Feature, FieldSettings
from ..features.counts import CountsFeature
from ..features.regions import RegionsFeature
from ..features.shared.joint_gaussian import JointGaussianFeature
from ..features.text import TextFeature
from ..kernels import Array
from ..lazy import cached_property
from .block import Block, LeftOut, logit, share_of
from .ridge import RidgeBlock
from .table import ColumnFeature, ColumnsBlock, CountsBlock, RegionsBlock
from .text import TextBlock

_MOST_TERMS = 1 << 18  # So many at a time stay in the CPU's cache.
# Up to this many columns of a table have weights of their own. More share them, as a text's words do.
_MOST_SEPARATE_COLUMNS = 24


class Terms:
    """All the terms of a tally: its blocks', and last the log-odds of each tag among all rows."""

    def __init__(self, features: Sequence[Feature], sizes: Array, growth: float) -> None:
        self.sizes, self.blocks = sizes, list(_blocks(features, sizes, growth))
        self.prior = logit(share_of(sizes, sizes[0]))
        ends = np.cumsum([0, *(len(block.default_weights) for block in self.blocks)]).tolist()
        self.places = [slice(*at) for at in pairwise(ends)]  # Of each block's terms.
        self.default_weights = np.concatenate([*(block.default_weights for block in self.blocks), [1.0]])

    @classmethod
    def of_tally(cls, tally: Tally, settings: Sequence[FieldSettings], growth: float = 1) -> Terms:
        """Of the fields that are not muted, which is all that a tagger's `FieldSettings` say."""
        used = [feature for feature, own in zip(tally.features, settings, strict=True) if own.weights.any()]
        return cls(used, tally.class_weights, growth)

    @cached_property
    def plain_terms(self) -> Array:
        """Whether each term is one that a model without interactions has too."""
        return np.array([*(not b.is_derived for b in self.blocks for _ in b.default_weights), True])

    @cached_property
    def directions(self) -> Array:
        """Orthonormal rows, along which tuning moves the weights. The last is the prior's."""
        identity = np.eye(len(self.default_weights))
        by_block = [
            self.default_weights[place] @ identity[place] if block.is_tied else identity[place]
            for block, place in zip(self.blocks, self.places, strict=True)
        ]
        rows = np.vstack([*by_block, identity[-1]])
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def informed(self, terms: Array) -> Array:
        """Whether each row has anything that was learned. A block without that has only terms of 0."""
        commonest_tag = 1 + self.sizes[1:].argmax()
        without_prior = terms[:, :, commonest_tag][self.plain_terms][:-1]
        return np.count_nonzero(without_prior, axis=0) > 0

    def of(self, batch: Batch, left_out: LeftOut | None = None) -> Iterator[tuple[slice, Array]]:
        """Runs of rows, with their terms x rows x classes. Those of class 0 mean nothing."""
        fillers = [block.read(batch) for block in self.blocks]
        step = max(_MOST_TERMS // (len(self.default_weights) * len(self.sizes)), 1)
        for start in range(0, batch.rows, step):
            piece = slice(start, min(start + step, batch.rows))
            terms = np.empty((len(self.default_weights), piece.stop - start, len(self.sizes)))
            own = left_out and left_out.within(piece)
            for fill, place in zip(fillers, self.places, strict=True):
                fill(piece, own, terms[place])
            terms[-1] = self.prior
            if own:
                terms[-1, own.rows, own.classes] = logit(own.own_shares(self.sizes))
            yield piece, terms


def _blocks(features: Sequence[Feature], sizes: Array, growth: float) -> Iterator[Block]:
    columns = [feature for feature in features if isinstance(feature, ColumnFeature)]
    if len(columns) > _MOST_SEPARATE_COLUMNS:
        yield ColumnsBlock(columns, sizes, growth)
    else:
        yield from (ColumnsBlock([column], sizes, growth) for column in columns)
    for feature in features:
        if isinstance(feature, TextFeature):
            yield TextBlock(feature, sizes, growth)
        elif isinstance(feature, CountsFeature):
            yield CountsBlock(feature, sizes, growth)
        elif isinstance(feature, RegionsFeature):
            yield RegionsBlock(feature, sizes, growth)
        elif isinstance(feature, JointGaussianFeature):
            yield RidgeBlock(feature)
