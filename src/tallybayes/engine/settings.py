"""How a tally is read: the few numbers that tuning fits."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from ..data.labels import Label, matcher
from ..errors import InputError, listing, quote
from ..features.base import FieldSettings
from ..kernels import Array
from .confusion import ConfusionCorrection
from .estimate import Estimate
from .holdout import Holdout, Sort
from .tag_settings import TagSettings
from .tally import Tally

Priors: TypeAlias = Mapping[Any, float] | Literal["uniform"] | None
Curve: TypeAlias = tuple[tuple[float, float, float], ...]  # Points in order of a falling threshold.

# Of two classes, one with under this share of the rows is rare: accuracy then says little.
RARE = 0.1


@dataclass(frozen=True)
class Settings:
    """Those for the expected sort of row. All but `fields` and `rows` are empty until tuning has run."""

    fields: tuple[FieldSettings, ...]  # One for each field of the schema.
    rows: float = 0  # How many there were at tuning, in the tally's unit.
    biases: dict[Label, float] = field(default_factory=dict)
    shares: dict[Label, float] = field(default_factory=dict)  # Of the rows, at tuning.
    # Confidence, the share of rows that had at least as much, and how often those were right.
    curve: Curve = ()
    estimate: Estimate | None = None
    # Each column's share of how far the answers move, if tuning measured it. See `engine.importance`.
    importance: dict[str, float] = field(default_factory=dict)
    # For the largest classes: a probability, and the recall and precision of flagging from it up.
    flag_curves: dict[Label, Curve] = field(default_factory=dict)
    temperature: float = 1.0  # What evidence is divided by. It is 1 unless the fit was cross-validated.
    # For the fields that are not derived, as tuned without those that are. None if there are no such.
    plain: Settings | None = None
    holdout: Holdout = field(default_factory=Holdout)
    others: dict[Sort, Settings] = field(default_factory=dict)  # For the holdout's other sorts of row.
    confusion: ConfusionCorrection | None = None
    tagging: TagSettings | None = None  # A tuned tagger's. Its `fields` only say which are muted.

    @classmethod
    def untuned(cls, tally: Tally) -> Settings:
        """The textbook's; or, for a tuned schema, weights that are fair on most data."""
        starts = [feature.initial_weights() for feature in tally.features]
        # Columns repeat each other's evidence, and more so the more there are.
        shared = max(np.isnan(np.concatenate(starts)).sum(), 1) ** -0.5 if tally.schema.tuned else 1.0
        return cls(
            tuple(
                FieldSettings(np.where(np.isnan(start), shared, start), feature.initial_choices())
                for feature, start in zip(tally.features, starts, strict=True)
            ),
            tally.size_in_rows,
        )

    @classmethod
    def of_sorts(cls, holdout: Holdout, by_sort: Mapping[Sort, Settings]) -> Settings:
        others = {sort: own.alone() for sort, own in by_sort.items() if sort != holdout.expected}
        return replace(by_sort[holdout.expected], holdout=holdout, others=others)

    def alone(self, holdout: Holdout | None = None) -> Settings:
        """As the settings for every row."""
        return replace(self, holdout=holdout or Holdout(), others={})

    @property
    def is_tuned(self) -> bool:
        return bool(self.shares)

    @property
    def by_sort(self) -> dict[Sort, Settings]:
        return {self.holdout.expected: self} | self.others

    def each(self, change: Callable[[Settings], Settings]) -> Settings:
        """With the settings of every sort of row changed alike."""
        others = {sort: change(own) for sort, own in self.others.items()}
        return replace(change(self), holdout=self.holdout, others=others)

    def used_columns(self, tally: Tally) -> set[str]:
        """The columns that have any weight, for the expected sort of row."""
        both = zip(tally.schema.fields, self.fields, strict=True)
        return {column for field, own in both if own.weights.any() for column in field.columns}

    def without(self, gone: set[Label]) -> Settings:
        """With no trace of these classes' names."""

        def kept(by_class: dict[Label, Any]) -> dict[Label, Any]:
            return {label: value for label, value in by_class.items() if label not in gone}

        def change(own: Settings) -> Settings:
            return replace(
                own,
                biases=kept(own.biases),
                shares=kept(own.shares),
                flag_curves=kept(own.flag_curves),
                confusion=own.confusion and own.confusion.without(gone),
                plain=own.plain and change(own.plain),
                tagging=own.tagging and own.tagging.without(gone),
            )

        return self.each(change)


def check_priors(priors: Any) -> None:
    if priors is None or (isinstance(priors, str) and priors == "uniform"):
        return
    if not isinstance(priors, Mapping):
        raise InputError(
            f"priors is {quote(priors)}. Give a dict from labels to probabilities (for a Series, its "
            "to_dict()), 'uniform', or None."
        )
    for label, value in priors.items():
        if not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise InputError(f"priors has {quote(value)} for {quote(label)}. Give a probability from 0 to 1.")
    if not math.isclose(total := sum(priors.values()), 1, abs_tol=2e-3):
        raise InputError(
            f"priors add up to {total:g}. Give every class a probability, so that they add up to 1."
        )


def prior_probabilities(priors: Priors, tally: Tally, later: Sequence[Label] | None = None) -> Array:
    """Each class's prior. Priors may also name the classes in `later`; with None, any other."""
    check_priors(priors)
    if not isinstance(priors, Mapping):
        weights = tally.class_weights if priors is None else (tally.class_weights > 0).astype(float)
    else:
        rename = matcher(tally.classes)
        named = {rename(label): value for label, value in priors.items()}
        if later is not None and (unknown := set(named) - {*tally.classes, *later}):
            raise InputError(
                f"priors names {listing(sorted(unknown, key=str))}, but the classes are "
                f"{listing(tally.classes)}. Name only those."
            )
        if lacking := [label for label in tally.classes if label not in named]:
            raise InputError(
                f"priors lacks the classes {listing(lacking)}. "
                "Give every class a probability, with set_params if the model is trained."
            )
        weights = np.array([named[label] for label in tally.classes], float) * (tally.class_weights > 0)
    return weights / max(weights.sum(), 1e-300)
