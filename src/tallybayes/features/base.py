"""What a kind of feature must do, and the records that it exchanges with the rest."""

from __future__ import annotations

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from ..data.batch import Batch
from ..errors import InputError, quote
from ..kernels import Array

# What stands for ln 0: the logarithm of the smallest positive number.
LOG_TINY = math.log(5e-324)
# A difference this small, relative to the count that it came from, is rounding.
ROUNDING = 1e-9

# A compiled call that cannot fail. See `Feature.stage`.
Step: TypeAlias = tuple[Callable[..., object], tuple[Any, ...]]


@dataclass(frozen=True, kw_only=True, repr=False)
class Kind:
    """How a column is counted and read. An option left as None is chosen for the user."""

    registry: ClassVar[dict[str, type[Kind]]] = {}
    # Options that change how counts are read, not what is counted. Models that differ in them merge.
    scoring_options: ClassVar[tuple[str, ...]] = ("alpha",)
    # Whether columns of this kind are counted together, as one matrix.
    grouped: ClassVar[bool] = False
    # What a file's cells are converted to.
    cells: ClassVar[str] = "number"

    def __init_subclass__(cls) -> None:
        Kind.registry[cls.__name__.lower()] = cls

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def options(self) -> dict[str, Any]:
        values = {option.name: getattr(self, option.name) for option in dataclasses.fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.options.items())})"
        )

    def counted(self) -> Self:
        return dataclasses.replace(self, **dict.fromkeys(self.scoring_options))

    def resolved(self, tuned: bool) -> Self:
        """This kind with every option that decides what is counted filled in."""
        return self

    def feature(self, field: Field, tuned: bool, n_classes: int) -> Feature:
        raise NotImplementedError

    def _demand(self, option: str, valid: bool, wanted: str) -> None:
        value = getattr(self, option)
        if value is not None and not valid:
            raise InputError(f"{type(self).__name__}'s {option} is {quote(value)}. Give {wanted}.")

    def _number(self, option: str) -> None:
        value = getattr(self, option)
        valid = isinstance(value, Real) and 0 <= float(value) < 1e100
        self._demand(option, valid, "a number of 0 or more")
        if valid:
            object.__setattr__(self, option, float(value))

    def _whole(self, option: str, least: int, most: int) -> None:
        value = getattr(self, option)
        self._demand(option, is_whole(value, least, most), f"a whole number from {least} to {most:,}")
        if value is not None:
            object.__setattr__(self, option, int(value))

    def _flags(self, *options: str) -> None:
        for option in options:
            self._demand(option, isinstance(getattr(self, option), bool), "True or False")


def is_whole(value: Any, least: int, most: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most


@dataclass(frozen=True)
class Field:
    """One entry of a schema: a kind, and the columns that it counts."""

    kind: Kind
    columns: tuple[str, ...]  # Empty for a whole matrix.
    width: int = 1
    view: str = ""  # For a date: "time", or one of DATE_PARTS.
    shape: tuple[float, ...] = ()  # For an image: height, width, channels and the brightest value.

    def column(self, at: int = 0) -> str:
        return self.columns[at] if self.columns else str(at)

    def title(self, at: int = 0) -> str:
        return view_title(self.column(at), self.view)


def view_title(column: str, view: str) -> str:
    return column if view in ("", "time") else f"{column} {view}"


def number_text(value: float, view: str = "") -> str:
    if view == "time":
        moment = np.datetime64(round(float(np.clip(value, -3e6, 3e6)) * 1440), "m")
        return str(moment).replace("T", " ").removesuffix(" 00:00")
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value + 0.0:.4g}"


@dataclass(frozen=True)
class FieldSettings:
    """How one feature's counts are read: a weight for each of its parts, and what tuning chose."""

    weights: Array
    chosen: dict[str, float] = field(default_factory=dict)


class Classes(NamedTuple):
    weights: Array  # Each class's total weight.
    shares: Array  # Each class's share of the rows when the model was tuned.

    @property
    def frequencies(self) -> Array:
        """Never zero, so that a declared class without rows can be divided by."""
        return np.maximum(self.weights / self.weights.sum(), 1e-100)


@dataclass(frozen=True)
class HeldOut:
    """Rows to score as if the tally lacked `copies` of each; `weights` say how much each matters."""

    batch: Batch
    codes: Array
    copies: Array
    weights: Array
    classes: Classes
    unit: float = 1  # The weight of one observation, which is more than 1 if most rows are repeated.
    threads: int = 1
    chance: float = 0  # How much log loss the luckiest of the model's columns would save if all were noise.

    @cached_property
    def frequencies(self) -> Array:
        """Per row, the class frequencies without it."""
        rows = self.remaining(self.classes.weights)
        return np.maximum(rows / np.maximum(rows.sum(axis=1, keepdims=True), 1e-100), 1e-100)

    @cached_property
    def own_frequency(self) -> Array:
        return self.frequencies[np.arange(len(self.codes)), self.codes]

    def without(self, counts: Array, times: Any = 1) -> Array:
        """Take each row's copies out of its class's entry in `counts` (rows x classes), in place."""
        own = np.arange(len(self.codes)), self.codes
        counts[own] = remainder(counts[own], self.copies * times)
        return counts

    def remaining(self, totals: Array, times: Any = 1) -> Array:
        """Per row, the class totals without it."""
        return self.without(np.tile(totals, (len(self.codes), 1)), times)


@dataclass(frozen=True)
class Parts:
    """A feature's leave-one-out scores, which the weight fit blends."""

    scores: Array  # parts x rows x classes
    informed: Array  # Per row, whether any of it was known.
    chosen: dict[str, float] = field(default_factory=dict)
    alone: dict[str, Array] = field(default_factory=dict)  # Each event model's scores, for the summary.
    constant: Array | None = None  # Per part, whether its column has just one value.


@dataclass(frozen=True)
class Contribution:
    """One term of an explanation. A positive weight speaks for the answer, against the runner-up."""

    column: str | None  # None for the prior.
    feature: str
    weight: float
    spans: tuple[tuple[int, int], ...] = ()  # Where it stands in the original text.


@dataclass
class Reasons:
    """What the features have to say about one row."""

    contributions: list[Contribution] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)
    pixels: Array | None = None


@dataclass(frozen=True)
class TopFeature:
    """A feature that tells of a class."""

    column: str
    feature: str
    count: float  # In the class.
    probability: float  # P(feature | class)
    elsewhere: float  # P(feature | any other class)
    strength: float  # ln(probability / elsewhere), shrunk toward 0 where the counts are small.


class NotCounted(Exception):
    """A subtraction asked for more than a feature holds. The argument says what."""


class Arrays:
    """A model file's arrays, handed out only once they are of the type and shape asked for."""

    def __init__(self, arrays: dict[str, Array], prefix: str = "") -> None:
        self.arrays, self.prefix = arrays, prefix

    def under(self, name: object) -> Arrays:
        return Arrays(self.arrays, f"{self.prefix}{name}.")

    def take(self, name: str, dtype: type, size: int | None = None) -> Array:
        array = self.arrays[self.prefix + name]
        if (
            not np.can_cast(array.dtype, dtype)
            or size not in (None, len(array))
            or not np.isfinite(array).all()
        ):
            raise ValueError(f"the array {self.prefix}{name} does not fit the schema")
        return array.astype(dtype)


def under(name: object, arrays: dict[str, Array]) -> dict[str, Array]:
    return {f"{name}.{key}": array for key, array in arrays.items()}


class Feature(ABC):
    """One field's counts, and the arithmetic on them."""

    def __init__(self, field: Field, tuned: bool, n_classes: int) -> None:
        self.field, self.tuned, self.n_classes = field, tuned, n_classes

    def blank(self, n_classes: int) -> Self:
        return type(self)(self.field, self.tuned, n_classes)

    # The tally.

    @property
    @abstractmethod
    def size(self) -> int:
        """How many words, categories, cells or columns have counts."""

    @abstractmethod
    def count(self, batch: Batch, codes: Array, weights: Array | None) -> None: ...

    @abstractmethod
    def stage(self, other: Self, classes: Array, scale: float, min_count: float = 0) -> list[Step]:
        """Prepare to add `scale` times `other`, whose class c is our `classes[c]`.

        Nothing visible changes until the steps are run, and with a positive scale they cannot
        fail. Features of `other` with a total under `min_count` are left out.
        """

    def verify(self, rows: Array) -> None:  # noqa: B027
        """After a subtraction, refuse counts that classes of these sizes cannot have given."""

    @abstractmethod
    def export(self) -> dict[str, Array]:
        """Flat arrays that depend on the counts alone, not on the order in which rows came."""

    @abstractmethod
    def restore(self, arrays: Arrays) -> None:
        """Fill a blank feature from `export`'s arrays, trusting none. ValueError if they are unsound."""

    # The settings.

    def initial_weights(self) -> Array:
        """Each part's weight before tuning. NaN stands for one number that all such parts share."""
        return np.full(self.field.width, np.nan)

    @abstractmethod
    def leave_out(self, held: HeldOut) -> Parts: ...

    # The answers.

    @abstractmethod
    def prepare(self, settings: FieldSettings, classes: Classes) -> None:
        """Derive what the methods below need. Called after every change to counts or settings."""

    @abstractmethod
    def score(self, batch: Batch, out: Array, informed: Array) -> None:
        """Add to `out` (rows x classes), and set `informed` (uint8) for rows that gave evidence."""

    @abstractmethod
    def explain(self, batch: Batch, label: int, against: int, reasons: Reasons) -> None:
        """Add terms that sum to one row's score for `label` less its score for `against`."""

    @abstractmethod
    def top(self, label: int, n: int, classes: Classes) -> Iterator[TopFeature]: ...

    def _explain_whole(
        self, column: str, name: str, batch: Batch, label: int, against: int, reasons: Reasons
    ) -> None:
        """For a feature that is one term of an explanation."""
        out, informed = np.zeros((1, self.n_classes)), np.zeros(1, np.uint8)
        self.score(batch, out, informed)
        if informed[0]:
            reasons.contributions.append(Contribution(column, name, float(out[0, label] - out[0, against])))
        else:
            reasons.ignored.append(name)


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


def remainder(counts: Any, taken: Any) -> Array:
    """What is left of the counts, which is 0 where it would be only rounding, or less."""
    left = counts - taken
    return np.where(left > ROUNDING * counts, left, 0)


def floored_log(values: Any) -> Array:
    return np.log(np.maximum(values, 5e-324))


def placed(values: Array, classes: Array, n_classes: int) -> Array:
    """Per-class values (on the first axis) under their new class numbers; -1 may take only zeros."""
    kept = classes >= 0
    if values[~kept].any():
        raise NotCounted("these rows")
    moved = np.zeros((n_classes, *values.shape[1:]))
    moved[classes[kept]] = values[kept]
    return moved


def merged_totals(ours: Array, theirs: Array, classes: Array, scale: float) -> Array:
    total = ours + scale * placed(theirs, classes, len(ours))
    if scale < 0:
        total[np.abs(total) <= ROUNDING * ours] = 0
        if (total < 0).any():
            raise NotCounted("so many rows")
    return total
