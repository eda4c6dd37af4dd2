"""What a feature says about one row, or about one class."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..kernels import Array
from .held_out import Classes


@dataclass(frozen=True)
class Contribution:
    """One term of an explanation. A positive weight speaks for the answer, against the runner-up."""

    column: str | None  # None for the prior.
    feature: str
    weight: float
    spans: tuple[tuple[int, int], ...] = ()  # Where it stands in the original text.


@dataclass(frozen=True, eq=False)
class Picture:
    """An image as the model saw it, and where in it the evidence lies."""

    image: Array  # height x width x channels
    evidence: Array  # height x width


@dataclass
class Reasons:
    """One row's explanation in the making. Each feature adds to it, in any order."""

    contributions: list[Contribution] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # The names of what gave no evidence.
    exhibits: dict[str, Any] = field(default_factory=dict)  # See `show`.
    _credits: list[Contribution] = field(default_factory=list)

    def show(self, column: str, exhibit: str | Picture) -> None:
        """Attach the text that a column's spans index, or the picture that its evidence lies in."""
        self.exhibits[column] = exhibit

    def credit(self, column: str, name: str, weight: float, span: tuple[int, int] | None = None) -> None:
        """Add evidence to the term that another feature gives for this column, or for this span of it.

        This keeps an explanation to one line for each column or word, however many features read it. Where
        there is no such term, the evidence becomes one called `name`.
        """
        self._credits.append(Contribution(column, name, float(weight), (span,) if span else ()))

    def settle(self) -> None:
        """Once every feature has added its terms, move the credits into the contributions."""
        if not self._credits:
            return
        terms = self.contributions
        by_name = {(term.column, term.feature): at for at, term in enumerate(terms)}
        by_place = _terms_by_place(terms)
        added: set[str] = set()
        for credit in self._credits:
            place = credit.column, credit.spans[0][0] if credit.spans else None
            name = credit.column, credit.feature
            # A word goes by its place, since it may be negated there. A date's several terms go by name.
            at = by_place.get(place) if credit.spans else None
            if at is None:
                at = by_name.get(name, by_place.get(place))
            if at is not None:
                # A word that only credits know is found by name, and gains each place where it stands.
                spans = terms[at].spans if place in by_place else terms[at].spans + credit.spans
                terms[at] = replace(terms[at], weight=terms[at].weight + credit.weight, spans=spans)
                by_place.setdefault(place, at)
            elif credit.weight:
                by_name[name] = by_place[place] = len(terms)
                terms.append(credit)
                added.add(credit.feature.casefold() if credit.spans else _subject(credit.feature))
        # A cell or a word that its own feature ignored is no longer ignored once a credit gives it a term.
        self.ignored = [name for name in self.ignored if added.isdisjoint((name, _subject(name)))]
        self._credits = []


def _terms_by_place(terms: list[Contribution]) -> dict[tuple[str | None, int | None], int]:
    """For each column and character in it, the narrowest term there; with None, the column's first term."""
    found: dict[tuple[str | None, int | None], int] = {}
    spans = [(end - start, at, start) for at, term in enumerate(terms) for start, end in term.spans]
    for length, at, start in sorted(spans):
        for character in range(start, start + length):
            found.setdefault((terms[at].column, character), at)
    for at, term in enumerate(terms):
        if not term.spans:
            found.setdefault((term.column, None), at)
    return found


def _subject(name: str) -> str:
    """What a name such as "age = 31" or "age is missing" is about: a column, or one view of a date."""
    return name.partition(" = ")[0].removesuffix(" is missing")


@dataclass(frozen=True)
class TopFeature:
    """A feature that tells of a class."""

    column: str
    feature: str
    count: float  # In the class.
    probability: float  # P(feature | class)
    elsewhere: float  # P(feature | any other class)
    strength: float  # ln(probability / elsewhere), shrunk toward 0 where the counts are small.


def most_telling(
    own: Array, rest: Array, own_total: Any, rest_total: Any, classes: Classes, n: int
) -> Iterator[tuple[int, float]]:
    """The indices and strengths of the n counts that best mark a class out from the rest."""
    # Raw ratios would list words seen three times. Pseudocounts that grow with the data put first
    # what is both common and lopsided.
    own_total, rest_total = np.maximum(own_total, 1e-100), np.maximum(rest_total, 1e-100)
    prior = math.sqrt(classes.weights.sum()) / (own_total + rest_total)
    strength = np.log((own / own_total + prior) / (rest / rest_total + prior))
    best = np.flatnonzero((own > 0) & (strength > 0))
    if len(best) > n:
        best = best[np.argpartition(-strength[best], n)[:n]]
    return zip(best.tolist(), strength[best].tolist(), strict=True)
