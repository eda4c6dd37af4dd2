"""Labels and sample weights, checked and attached to their rows."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from .. import limits
from ..errors import InputError, listing, notify, quote
from ..kernels import Array
from ..kernels._core import factorise
from .batch import Batch
from .columns import Spec, as_strings, cell_type, spell
from .convert import dictionary_encoded, to_column

Label: TypeAlias = Any  # str, int, bool, float or `TagSet`; one model's labels are all of a kind.

SEVERAL_LABELS = "Several labels in a row need a tallybayes.Tagger. Train one, or give each row one label."


class SeveralLabels(InputError):
    """A row has several labels, where one was expected."""


class TagSet(tuple[Label, ...]):
    """The label of a row that may have any number of tags, which it holds sorted.

    As a tally's class it stands for the rows that have all of its tags. So a tagger's classes are the empty
    set, which is every row and sorts first, and then a set of one for each tag.
    """

    __slots__ = ()

    @classmethod
    def of(cls, tags: Iterable[Label]) -> TagSet:
        return cls(_in_order(set(tags)))

    def __repr__(self) -> str:
        return repr(list(self))

    def __str__(self) -> str:
        """What rows are hashed with: the same whether the tags are numbers or spell them."""
        return ascii(sorted(tag if type(tag) is str else spell(tag) for tag in self))


def _in_order(labels: set[Label]) -> list[Label]:
    try:
        return sorted(labels)
    except TypeError:  # Strings beside numbers, which `union` refuses if they are to be learned.
        return sorted(labels, key=lambda label: (isinstance(label, str), str(label)))


def names_in(labels: Iterable[Label]) -> list[Label]:
    """The labels as a user knows them: each tag once, in place of the sets of tags."""
    parts = (label if isinstance(label, TagSet) else (label,) for label in labels)
    return list(dict.fromkeys(chain.from_iterable(parts)))


def by_name(rename: Callable[[Label], Label]) -> Callable[[Label], Label]:
    """`rename` for any label: in a set, it renames each tag."""
    return lambda label: TagSet.of(map(rename, label)) if isinstance(label, TagSet) else rename(label)


def saved_label(label: Any) -> Label:
    """A label as JSON gave it back. ValueError if it cannot be one."""
    names = label if isinstance(label, list) else [label]
    if not all(isinstance(name, str | int | float) for name in names):
        raise ValueError("a label is neither a string nor a number")
    return TagSet.of(label) if isinstance(label, list) else label


@dataclass(frozen=True)
class Labelled:
    """Rows, each with an index into the sorted `labels`, and a positive weight (else 1).

    `groups` has a 64-bit hash of each row's group, and 0 for a row that belongs to none.
    """

    batch: Batch
    labels: list[Label]
    codes: Array
    weights: Array | None = None
    groups: Array | None = None

    @property
    def rows(self) -> int:
        return self.batch.rows

    @property
    def tagged(self) -> bool:
        """Whether the labels are sets of tags."""
        return bool(self.labels) and isinstance(self.labels[0], TagSet)

    def __getitem__(self, rows: slice | Array) -> Labelled:
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Labelled(self.batch[rows], self.labels, self.codes[rows], weights, groups)

    def piece(self, cut: slice) -> Labelled:
        """There may be as many sets of tags as rows, so a piece lists only its own."""
        rows = self[cut]
        return _with_own_labels(rows) if self.tagged and rows.rows < self.rows else rows

    def pieces(self) -> Iterator[Labelled]:
        return map(self.piece, self.batch.cuts())

    def renamed(self, rename: Callable[[Label], Label]) -> Labelled:
        """Labels that get the same name become one."""
        names = list(map(by_name(rename), self.labels))
        labels = _in_order(set(names))
        return replace(self, labels=labels, codes=positions(names, labels)[self.codes])


def positions(labels: Iterable[Label], classes: Sequence[Label]) -> Array:
    """Each label's index among `classes`, or -1."""
    index = {label: at for at, label in enumerate(classes)}
    return np.array([index.get(label, -1) for label in labels], np.int32)


def class_array(classes: Sequence[Label]) -> Array:
    # Fixed-width strings would cost every prediction the longest label's length, and drop final NULs.
    odd = any(isinstance(label, str) and (len(label) > 100 or label.endswith("\0")) for label in classes)
    return np.array(classes, object if odd else None)


def read_labels(y: Any, name: str = "y") -> tuple[list[Label], Array]:
    """The distinct labels, sorted, and each row's index among them: -1 where it has none."""
    if y is None:
        raise InputError(
            f"{name} is None, but {name} should be a 1d array or a list. Give one label per row."
        )
    if len(getattr(y, "shape", ())) == 2:
        if y.shape[1] != 1:
            raise InputError(f"{name} has {y.shape[1]} columns. {SEVERAL_LABELS}")
        y = np.asarray(y)[:, 0]
    if (isinstance(y, np.ndarray) and y.dtype.kind in "OUT") or (hasattr(y, "iloc") and y.dtype == object):
        y = y.tolist()
    found, codes = _distinct(y, name)
    found = [plain_label(label, name) for label in found]
    labels = {label for label in found if label is not None}
    if len({isinstance(label, str) for label in labels}) > 1:
        raise InputError(
            f"{name} mixes strings and numbers ({listing(labels)}). Convert the labels to one type."
        )
    ordered = sorted(labels)
    return ordered, positions(found, ordered)[codes]


def _distinct(y: Any, name: str) -> tuple[list[Any], Array]:
    """The distinct values in any order, a missing one among them, and each row's index into those."""
    if (coded := dictionary_encoded(y)) is not None:
        return coded
    column = y if isinstance(y, list | tuple) else to_column(y, Spec(name, "number"))
    if isinstance(column, np.ndarray) and column.ndim == 1:
        distinct, codes = np.unique(column, return_inverse=True)
        return distinct.tolist(), codes
    try:
        return factorise(column if isinstance(column, list | tuple) else column.tolist())
    except TypeError:
        raise InputError(f"{name} holds lists. {SEVERAL_LABELS}") from None


def plain_label(label: Any, name: str) -> Label:
    if isinstance(label, str):
        return str.__str__(label) if type(label) is not str else label
    if isinstance(label, TagSet):
        return label
    if isinstance(label, bool | np.bool_):
        return bool(label)
    if isinstance(label, Integral):
        return int(label)
    if isinstance(label, Real) and not math.isinf(label):
        number = float(label)
        return None if math.isnan(number) else int(number) if number.is_integer() else number
    if label is None or type(label).__name__ in ("NAType", "NaTType"):
        return None
    remedy = SEVERAL_LABELS if isinstance(label, tuple | frozenset) else "Give strings, integers or booleans."
    raise InputError(f"{name} has the label {quote(label)}. {remedy}")


def read_groups(values: Any, spec: Spec | None = None) -> Array:
    """A hash of each row's group, the same for 7, 7.0 and "7"; 0 where the group is missing."""
    spec = spec or Spec("groups")
    if len(getattr(values, "shape", ())) == 2 and values.shape[1] == 1:
        values = np.asarray(values)[:, 0]
    column = to_column(values, spec._replace(wanted="string"))
    if cell_type(column) in ("list", "image"):
        raise spec.error(0, "a row has several groups. Give one string or number per row.")
    return as_strings(column).hashes(True)


def attach(batch: Batch, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Labelled:
    """Label rows held in memory. Rows of weight 0 are gone from the result, and so are their labels."""
    if batch.index is not None:
        _notice_other_order(batch.index, y=y, sample_weight=sample_weight, groups=groups)
    labels, codes = read_labels([y] if batch.rows == 1 and np.isscalar(y) else y)
    if len(codes) != batch.rows:
        raise InputError(f"X has {batch.rows} rows, but y has {len(codes)} labels. Give one label per row.")
    if len(codes) and codes.min() < 0:
        raise InputError(f"y has no label in row {codes.argmin()}. Label that row, or leave it out.")
    if groups is not None and len(groups := read_groups(groups)) != batch.rows:
        raise InputError(f"X has {batch.rows} rows, but groups has {len(groups)}. Give one group per row.")
    weights = None if sample_weight is None else _read_weights(sample_weight, batch.rows)
    rows = Labelled(batch, labels, codes, weights, groups)
    return rows if weights is None or weights.all() else only(rows, weights > 0)


def _notice_other_order(index: Any, **beside: Any) -> None:
    """Rows are paired by position, as in scikit-learn, but pandas users expect them paired by index."""
    for name, values in beside.items():
        other = values.index if hasattr(values, "iloc") else index
        if len(other) == len(index) and not other.equals(index) and set(other) == set(index):
            notify(
                f"X and {name} have the same index in different orders, and are paired by position. "
                f"To pair them by index, give {name}.loc[X.index]."
            )


def only(rows: Labelled, keep: Array) -> Labelled:
    """The rows where `keep` is true, and only the labels that they have."""
    return _with_own_labels(rows[np.flatnonzero(keep)])


def _with_own_labels(rows: Labelled) -> Labelled:
    used, codes = np.unique(rows.codes, return_inverse=True)
    return replace(rows, labels=[rows.labels[code] for code in used], codes=codes.astype(np.int32))


def _read_weights(sample_weight: Any, rows: int) -> Array:
    try:
        weights = np.array(sample_weight, np.float64)
    except (TypeError, ValueError):
        raise InputError("sample_weight is not numbers. Give one number per row.") from None
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise InputError(
            f"sample_weight has the shape {weights.shape}, but X has {rows} rows. Give one per row."
        )
    wrong = ~((weights >= 0) & (weights < 1e100))
    if wrong.any():
        row = wrong.argmax()
        raise InputError(f"sample_weight is {weights[row]:g} in row {row}. Give finite weights of 0 or more.")
    return weights


def composed(label: Label) -> Label:
    """Folder names on macOS, and some exports, spell an accent as a separate character."""
    return unicodedata.normalize("NFC", label).replace("\xa0", " ") if isinstance(label, str) else label


def parse(text: Label) -> Label:
    """The integer, number or boolean that a label from a text file spells, or else the label as it is."""
    if not isinstance(text, str):
        return text
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        number = int(text) if text.removeprefix("-").isdecimal() else float(text)
    except ValueError:
        return text
    if isinstance(number, float) and not math.isfinite(number):
        return text
    # Codes such as 007, 1e5 and 1_000 are names; only zeros after the point may differ.
    same = spell(number) == (text.rstrip("0").removesuffix(".") if "." in text else text)
    return plain_label(number, "") if same else text


def are_versions(label: Label, other: Label) -> bool:
    """Of two labels that `parse` alike: whether they stay apart even so, as "1.1" and "1.10" do."""
    are_texts = isinstance(label, str) and isinstance(other, str)
    return are_texts and label != other and isinstance(parse(label), float)


def matcher(classes: Sequence[Label]) -> Callable[[Label], Label]:
    """Names a label as a model does: 1, 1.0 and "1" are one class. Others keep their name."""
    if not classes:
        return lambda label: label
    if isinstance(classes[0], TagSet):
        return by_name(matcher(names_in(classes)))
    if not isinstance(classes[0], str):
        known = {label: label for label in classes}
        return lambda label: known.get(value := parse(label), value)
    exact = set(classes)
    alike: dict[Label, Label] = {}

    def rename(label: Label) -> Label:
        if label in exact:
            return label
        if not alike:
            alike.update((parse(name), name) for name in classes)
        name = alike.get(parse(label))
        return spell(label) if name is None or are_versions(label, name) else name

    return rename


def union(ours: Sequence[Label], theirs: Sequence[Label]) -> list[Label]:
    """The sorted classes of both, which must be of one type."""
    if ours and theirs and isinstance(ours[0], TagSet) != isinstance(theirs[0], TagSet):
        raise InputError(
            "A Tagger's rows and a NaiveBayes's cannot be combined. Train both as one of the two."
        )
    names = names_in([*ours, *theirs])
    if ours and theirs and len({(isinstance(name, str), isinstance(name, bool)) for name in names}) > 1:
        raise InputError(
            f"The labels {listing(names_in(theirs), 4)} are not of the same type as the classes "
            f"{listing(names_in(ours), 4)}. Convert them to one type."
        )
    if len(names) > limits.CLASSES:
        raise InputError(
            f"The target has over {limits.CLASSES:,} classes ({listing(sorted(names), 3)}), so it looks like "
            "an identifier. Choose the column that holds the classes."
        )
    return sorted({*ours, *theirs})


def refuse_continuous(rows: Labelled) -> None:
    """Refuse a target with many distinct values, most of them fractions. About 100 are looked at."""
    labels = rows.labels
    if len(labels) > 5 and len(labels) > min(50, rows.rows / 2):
        labels = labels[:: len(labels) // 100 + 1]
        fractions = [label for label in labels if isinstance(parse(label), float)]
        if 2 * len(fractions) > len(labels):
            raise InputError(
                f"The target looks like a continuous number ({listing(fractions, 3)}), not a set of classes. "
                "Group it into ranges, or use a regression model."
            )
