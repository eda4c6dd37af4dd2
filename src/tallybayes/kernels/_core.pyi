"""Compiled strings, count tables and text. Arrays must be C-contiguous.

Ids are uint32, keys uint64, classes int32, offsets int64, and counts and scores float64.
A length or an index that does not fit raises ValueError.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, overload

from numpy.typing import NDArray

from . import Gate, Rows, Term

_Array = NDArray[Any]

NGRAM_EDGE: int
OPPOSED_WORDS: int
WORD_CHARACTERS: int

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
    def numbered(self) -> tuple[tuple[str | None, ...], _Array] | tuple[()]:
        """Some distinct values, and each string's place among them. Nothing unless the strings repeat."""
    def present(self) -> _Array:
        """Whether each string is there, and not missing."""
    def hashes(self, exact: bool) -> _Array:
        """A fixed hash of each value as a category; 0 where it is missing or blank."""

class Weights:
    """What each id of a table adds to each class's score. Any number of threads may read it.

    It stands until the table's counts change. After that it may raise RuntimeError.
    """

    n_classes: int
    def score(self, rows: Rows, out: _Array) -> _Array:
        """Add each row's weights to `out`, and return how much of each row was known."""
    def dense(self, ids: _Array) -> _Array:
        """Ids x classes."""
    def gates(self, ids: _Array) -> _Array:
        """What each id's weights were multiplied by: 1 without a gate, and 0 if it is unknown."""

class Table:
    """Keys (uint64, or strings) to ids (uint32, 0 for unknown) to counts per class.

    Any number of threads may read it, while none adds keys or counts.
    """

    n_classes: int
    n_ids: int
    n_features: int
    n_unweighed: int  # About how many ids `weigh` must work out, given the last call's terms.
    def __init__(self, n_classes: int) -> None: ...
    def class_totals(self) -> _Array: ...
    def find(self, keys: _Array, grow: bool = False) -> _Array:
        """Each key's id, which is new if need be and the table may `grow`."""
    def find_categories(self, values: Strings, exact: bool, grow: bool = False) -> _Array:
        """A missing value is the empty string."""
    def add_spellings(self, lengths: _Array, data: _Array) -> _Array:
        """The inverse of `spell`."""
    def adopt(self, other: Table, which: _Array, grow: bool = True) -> _Array:
        """Our ids for the strings that `other` has under `which`."""
    def reserve(self, more: int) -> None:
        """Make room for this many more keys at once."""
    def keys(self, ids: _Array) -> _Array: ...
    def made_of(self, prefixes: _Array, words: _Array) -> _Array:
        """The ids of the n-grams whose first half is marked in `prefixes` or whose last is in `words`."""
    def spell(self, ids: _Array) -> tuple[_Array, _Array]:
        """Lengths and UTF-8 bytes. A negated word starts with the byte 0xFF."""
    def in_saved_order(self, ids: _Array, keys: _Array | None = None) -> tuple[_Array, _Array]:
        """The ids and their `keys`, in an order set by the counts and keys (or spellings) alone."""
    def add(self, rows: Rows, classes: _Array, weights: _Array | None = None) -> None: ...
    def add_cells(self, ids: _Array, classes: _Array, counts: _Array) -> None:
        """Add single counts, checking each: they may come from files."""
    def fill(self, sizes: _Array, classes: _Array, counts: _Array) -> None:
        """The inverse of `cells` for all ids, in a table that has keys but no counts. It checks each."""
    def live(self, least: float = 0) -> _Array:
        """The ids that have counts, and a total of at least `least`."""
    def exceeding(self, limits: _Array, ids: _Array) -> _Array:
        """For each id, whether one of its counts is over its class's limit."""
    def cells(self, ids: _Array) -> tuple[_Array, _Array, _Array]:
        """How many counts each id has, then all their classes and values."""
    def dense(self, ids: _Array) -> _Array:
        """Counts, as ids x classes."""
    def prepare(self, other: Table, theirs: _Array, ours: _Array) -> None:
        """Set aside memory, so that the same `merge` cannot fail for want of it."""
    def merge(self, other: Table, theirs: _Array, ours: _Array, classes: _Array, scale: float) -> None:
        """Add `other`'s counts. ArithmeticError(id in `other`) if one would go into class -1."""
    def lacking(self, other: Table, theirs: _Array, ours: _Array) -> int | None:
        """The first place in `ours`, which must be distinct, where `other` has the larger count."""
    def subtract(self, other: Table, theirs: _Array, ours: _Array) -> None:
        """It cannot fail. Ask `lacking` first."""
    def weigh(self, terms: Sequence[Term], gate: Gate | None = None) -> Weights:
        """The sum of the terms. If they are the last call's, only the ids changed since are worked out."""
    def leave_out(
        self,
        rows: Rows,
        lengths: _Array,
        classes: _Array,
        copies: _Array,
        order: _Array,
        terms: Sequence[Term],
        gate: Gate | None,
        damping: float,
        scores: _Array,
    ) -> _Array:
        """Fill `scores` (terms x rows x classes) for the rows in `order`, each against the counts less
        `copies` of it. Returns each row's `known`, `gone` and `scales`. See leave_out.h."""

class TextKernel:
    """Tokenises texts and looks them up, with a table for each block of features."""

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
        strict_negation: bool = False,
    ) -> None: ...
    def count(
        self,
        texts: Strings,
        classes: _Array,
        weights: _Array | None,
        documents: _Array,
        hashing: bool = False,
    ) -> None:
        """Several threads may call this at once. With `hashing`, the texts keep their `token_hashes`."""
    def encode(
        self, texts: Strings, *, repeats: bool = False, words_only: bool = False, chosen: _Array | None = None
    ) -> list[tuple[_Array, _Array]]:
        """Each block's ids and where each text's start; then, with `opposites`, the same for those.

        With `repeats`, every occurrence is listed, in order. Texts that are not `chosen` get no ids.
        """

class SmallClasses:
    """The classes (int32) that are topped up, each with its f and r. See top_up.h.

    `alphas` are the three terms' pseudocounts, and no feature's total is above `most_total`.
    """

    def __init__(
        self,
        n_classes: int,
        classes: _Array,
        f: _Array,
        r: _Array,
        alphas: Sequence[float],
        most_total: float,
    ) -> None: ...
    def sums(self, table: Table, weights: Weights, rows: Rows) -> _Array:
        """Rows x terms x small classes, with the gates of `weights`."""
    def left_out(
        self,
        table: Table,
        rows: Rows,
        classes: _Array,
        taken: _Array,
        order: _Array,
        terms: Sequence[Term],
        gate: Gate | None,
    ) -> tuple[_Array, _Array]:
        """The same for the rows in `order`, each left out of its class; and each one's sum of gates.

        `classes` follow `order`, and so do the three rows of `taken`: the copies, and the class's f and r
        without them.
        """

class TextScorer:
    """A kernel with weights for each block. Any number of threads may use it."""

    def __init__(
        self,
        kernel: TextKernel,
        weights: Sequence[Weights],
        constants: _Array,
        damping: float,
        opposite: Term | None,
        small: SmallClasses | None = None,
        small_weights: _Array | None = None,
    ) -> None:
        """`constants[block]` is what each known feature, then each text, adds per class. `opposite` is for
        the words just after a negation, read as plain ones. `small_weights[block]` weighs `small`'s terms."""
    def score(self, texts: Strings, out: _Array, informed: _Array) -> None: ...

def occurrences(rows: Rows, within: Rows, n_ids: int) -> _Array:
    """For each id in `rows`, how many times the same row of `within` has it."""

def tokenise(
    text: str, negation: bool = False, strict_negation: bool = False
) -> list[tuple[str, bool, int, int]]:
    """Each token, whether it is negated, and its start and end in `text`."""

def sketch(texts: Strings, fewest: int = 10) -> _Array:
    """For each text, a row of numbers in most of which its near copies agree.

    Zeros for a text of under `fewest` tokens: short ones share most of their pairs by chance.
    """

def token_hashes(texts: Strings) -> _Array:
    """A fixed hash (uint64) of each text's sequence of tokens. It is 0 only for a missing text."""

def relink(keys: _Array, prefixes: _Array, words: _Array, pairs: bool) -> None:
    """Renumber the two halves of n-gram keys in place. LookupError where either maps to 0."""

def commit(steps: list[tuple[Callable[..., object], tuple[Any, ...]]]) -> None: ...
def factorise(values: Iterable[Any]) -> tuple[list[Any], _Array]:
    """The distinct values in order of appearance, and each value's index among them."""
