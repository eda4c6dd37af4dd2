"""Compiled strings, count tables and text. Arrays must be C-contiguous; callers check shapes.

Ids are uint32, keys uint64, classes int32, offsets int64, and counts and scores float64.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, overload

from numpy.typing import NDArray

from . import Rows, Term

_Array = NDArray[Any]

NGRAM_EDGE: int
OPPOSED_WORDS: int

class Strings:
    """A column of strings, read in place from Python's objects or Arrow's buffers."""

    nbytes: int
    longest: int
    @staticmethod
    def of(values: Iterable[object]) -> Strings | None:
        """None unless every value is a string, None or NaN."""
    @staticmethod
    def of_buffers(offsets: _Array, data: _Array, present: _Array | None = None) -> Strings: ...
    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, rows: int) -> str | None: ...
    @overload
    def __getitem__(self, rows: slice | _Array) -> Strings: ...
    def tolist(self) -> list[str | None]: ...
    def hashes(self, exact: bool) -> _Array:
        """A fixed hash of each value as a category; 0 where it is missing or blank."""

class Table:
    """Keys (uint64, or strings) to ids (uint32, 0 for unknown) to counts and weights per class."""

    n_classes: int
    n_ids: int
    n_features: int
    def __init__(self, n_classes: int) -> None: ...
    def class_totals(self) -> _Array: ...
    def find(self, keys: _Array, grow: bool = False) -> _Array: ...
    def find_categories(self, values: Strings, exact: bool, grow: bool = False) -> _Array:
        """A missing value is the empty string."""
    def add_spellings(self, spellings: Strings) -> _Array:
        """The inverse of `spell`."""
    def adopt(self, other: Table, which: _Array) -> _Array:
        """Our ids, new if need be, for the strings that `other` has under `which`."""
    def keys(self, ids: _Array) -> _Array: ...
    def spell(self, ids: _Array) -> tuple[_Array, _Array]:
        """Offsets and UTF-8 bytes. A negated word starts with the byte 0xFF."""
    def add(self, rows: Rows, classes: _Array, weights: _Array | None = None) -> None: ...
    def add_cells(self, ids: _Array, classes: _Array, counts: _Array) -> None:
        """Add single counts, checking each: they come from files."""
    def live(self, least: float = 0) -> _Array:
        """The ids that have counts, and a total of at least `least`."""
    def cells(self, ids: _Array) -> tuple[_Array, _Array, _Array]:
        """How many counts each id has, then all their classes and values."""
    def dense(self, ids: _Array, weights: bool = False) -> _Array: ...
    def prepare(self, other: Table, which: _Array, into: _Array) -> None:
        """Set aside memory, so that the same `merge` cannot fail for want of it."""
    def merge(self, other: Table, which: _Array, into: _Array, classes: _Array, scale: float) -> None:
        """ArithmeticError(id in `other`) if a count would go below zero or into class -1."""
    def weigh(self, terms: Sequence[Term]) -> None:
        """Bring the weights up to date: only the merged ids' if the terms are the last call's."""
    def score(self, rows: Rows, out: _Array) -> _Array:
        """Add each row's weights to `out`, and return how much of each row was known."""
    def leave_out(
        self, rows: Rows, classes: _Array, copies: _Array, terms: Sequence[Term]
    ) -> tuple[_Array, _Array, _Array]:
        """Each term's sums (terms x rows x classes) against the counts less `copies` of the row,
        how much of each row is still known, and how many of its features are not."""

class TextKernel:
    """Tokenise, look up, and count or score in one pass, with a table for each block of features."""

    def __init__(
        self,
        tables: Sequence[Table],
        *,
        ngrams: int,
        chars: tuple[int, int] | None,
        char_tokens: int,
        negation: bool,
        binary: bool,
        edges: bool,
        opposites: bool,
        buckets: int,
    ) -> None: ...
    def count(self, texts: Strings, classes: _Array, weights: _Array | None, documents: _Array) -> None: ...
    def prepare(self, opposite: Term | None) -> None:
        """Call before `score`. `opposite` is for the words just after a negation, read as plain ones."""
    def score(self, texts: Strings, constants: _Array, damping: float, out: _Array, informed: _Array) -> None:
        """`constants[block]` is what each known feature, then each document, adds per class."""
    def encode(self, texts: Strings, repeats: bool = False) -> list[tuple[_Array, _Array]]:
        """Each block's ids and where each text's start; then, with `opposites`, the same for those."""

def tokenise(text: str, negation: bool = False) -> list[tuple[str, bool, int, int]]:
    """Each token, whether it is negated, and its start and end in `text`."""

def relink(keys: _Array, prefixes: _Array, words: _Array, pairs: bool) -> None:
    """Renumber the two halves of n-gram keys in place. LookupError where either maps to 0."""

def commit(steps: list[tuple[Callable[..., object], tuple[Any, ...]]]) -> None: ...
def factorise(values: Iterable[Any]) -> tuple[list[Any], _Array]:
    """The distinct values in order of appearance, and each value's index among them."""
