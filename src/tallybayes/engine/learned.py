"""Whether some rows are ones that a model has learned, and with what weights. Its ledger says."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..data.labels import Labelled, only
from ..errors import InputError, NotLearned, quote
from ..kernels import Array
from ..lazy import cached_property
from .fingerprints import ROUNDING, Fingerprints, are_whole, removable
from .ledger import Ledger, fingerprints
from .scale import Scale
from .schema import Schema
from .sources import Source
from .state import State
from .tally import Tally


@dataclass(frozen=True)
class Listing:
    """Some given rows beside those of a ledger."""

    schema: Schema
    scale: Scale
    given: Fingerprints
    held: Fingerprints

    @classmethod
    def of(cls, state: State, source: Source, threads: int) -> Listing | None:
        """None unless they are learned rows: all are listed, or they and the ledger share most of theirs.

        A training file is still that after a few of its rows were corrected or forgotten, while test rows
        that repeat some training rows are still new.
        """
        tally = state.tally
        if not (tally.ledger and tally.ledger.rows.runs) or state.pruned:
            return None
        given = source.listed(tally.schema, Ledger(), threads).rows.settled()
        held = tally.ledger.rows.settled()
        hashes = given.arrays().hashes
        hashes = hashes[held.covers(hashes)]
        shared = int(np.count_nonzero(held.weights_of(hashes)))
        is_most = 2 * shared > max(len(hashes), int(given.covers(held.arrays().hashes).sum()))
        is_most &= not tally.ledger.is_partial  # Which cannot say whether the others were learned.
        return cls(tally.schema, tally.scale, given, held) if is_most or 0 < shared == len(hashes) else None

    def weighted(self, rows: Labelled) -> Labelled:
        """With the weights that the model has for them, after any decay. An unlisted row gets a usual one."""
        hashes = fingerprints(rows, self.schema)
        given, held = self.given.weights_of(hashes), self.held.weights_of(hashes)
        most, usual = (self.scale.whole_row, self.scale.unit) if rows.weights is None else (1, 1)
        ratios = np.divide(held, given, out=np.full(rows.rows, usual, float), where=held * given > 0)
        factors = np.minimum(ratios, most)
        if (np.abs(factors - 1) <= ROUNDING).all():
            return rows
        weights, unit = factors * (1 if rows.weights is None else rows.weights), self.scale.unit
        if self._has_whole_counts and are_whole(weights / unit).all():
            return replace(rows, weights=(weights / unit).round() * unit)  # These leave no trace behind.
        return replace(rows, weights=removable(weights))

    @cached_property
    def _has_whole_counts(self) -> bool:
        return bool(are_whole(self.held.arrays().weights / self.scale.unit).all())

    def unlisted(self, rows: Labelled) -> Array:
        hashes = fingerprints(rows, self.schema)
        return self.held.covers(hashes) & (self.held.weights_of(hashes) == 0)

    def accounts_for_most(self, decayed: bool) -> bool:
        """Whether most rows come as often as they were learned. New rows may be listed too, where rows repeat
        or are equal by chance, but seldom just as often."""
        (hashes, given), scale = self.given.arrays(), self.scale
        given, held = given[covered := self.held.covers(hashes)], self.held.weights_of(hashes[covered])
        heaviest = min(scale.whole_row, 3 * scale.unit) if decayed else scale.whole_row
        lightest = scale.unit if scale.unit == scale.whole_row else 0
        is_unweighted = (held > 0.99 * lightest * given) & (held < 1.01 * heaviest * given)
        return bool(2 * given[is_unweighted | np.isclose(held, given, rtol=0.01, atol=0)].sum() > given.sum())

    def is_whole(self) -> bool:
        hashes = self.given.arrays().hashes
        return bool(self.held.weights_of(hashes[self.held.covers(hashes)]).all())


def are_learned(state: State, source: Source, said: bool | None, threads: int) -> bool:
    """What the user said, or else what the ledger says."""
    if said is not None and not isinstance(said, bool | np.bool_):
        raise InputError(f"learned is {quote(said)}. Give True or False, or None to let the model tell.")
    if said is not None:
        return bool(said)
    listing = Listing.of(state, source, threads)
    return listing is not None and listing.accounts_for_most(state.decayed)


def as_learned(state: State, source: Source, threads: int) -> tuple[State, Listing | None]:
    """A state from whose counts all the rows can be left out, once the listing has `weighted` them.

    Without a listing, only the counts vouch for the rows. Raises `NotLearned` if they cannot.
    """
    state.require_unpruned("leave rows out")
    tally, listing = state.tally, Listing.of(state, source, threads)
    if listing and listing.is_whole():
        return state, listing
    if listing:
        more = source.total(partial(_count_unlisted, listing, tally.blank()), Tally.absorb, threads)
        return replace(state, tally=tally.copy().absorb(more)), listing
    state.require_rows("leave rows out")
    if not source.total(tally.holds, bool.__and__, threads):
        raise NotLearned(
            "Some of these rows are not in the model's counts, so they cannot be left out. Give only rows "
            "that it has learned, with the same labels and weights, or say that they are new: learned=False "
            "(--new)."
        )
    return state, None


def _count_unlisted(listing: Listing, like: Tally, batches: Iterable[Labelled], threads: int) -> Tally:
    return like.counted((only(listing.weighted(rows), listing.unlisted(rows)) for rows in batches), threads)
