"""Free text: words, word n-grams and character n-grams, each a block with a table of its own."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ...data.batch import Batch
from ...errors import quote
from ...kernels import Array, Gate, Rows, _core
from ...kernels._core import Strings, Table, TextKernel
from ...threads import each
from ..base import Arrays, Feature, FieldSettings, NotCounted, Step, merged_totals, under
from ..embedding import embedding_field, reopened_encoder
from ..held_out import Classes, HeldOut, Parts
from ..kind import ColumnFacts, Field, Kind, is_whole
from ..operations import NEGATED, TextBlocks, Vocabulary
from ..shared import tables
from ..shared.column_values import ValueTally
from ..shared.events import (
    COMPARED_ROWS,
    EVENTS,
    Bag,
    Event,
    EventModel,
    models_for,
    top_up_for,
    visiting_order,
)
from ..shared.top_up import SMALL_ROWS, TopUp
from . import gate, opposites, words
from .scoring import TextScorer

# Tuned models take character n-grams from this many tokens: more costs time and adds nothing.
_CHAR_TOKENS = 40
# Reading a text takes tens of bytes for each token, so texts of this many bytes are not read side by side.
_HUGE = 1 << 22
# A thread that leaves texts out has its own tables to set up, which less text than this does not repay.
_BYTES_FOR_A_JOB = 1 << 17
# In scripts that are written without spaces, each character counts as a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = f"[{_UNSPACED}]|[^\\s{_UNSPACED}]+"
# Typical fitted weights, for words, longer n-grams and characters.
_START = {
    "multinomial": (0.15, 0.2, 0.1),
    "complement": (0.7, 0.9, 0.25),
    "strong": (0.0, 0.0, 0.0),
}
_START_ALONE = {"multinomial": (0.4, 0.4, 0.2), "bernoulli": (0.4, 0.4, 0.2), "complement": (1.0, 1.2, 0.5)}


@dataclass(frozen=True, kw_only=True, repr=False)
class Text(Kind):
    """Free text, in any script. Of two defaults below, the first is the tuned model's.

    event: "multinomial", "bernoulli" or "complement". Tuning blends several unless one is given.
    ngrams: 2 counts words and adjacent pairs, 3 adds triples, and so on. Default: 2, or 1.
    chars: the shortest and longest character n-grams, or False. Default: (3, 5), or False.
    negation: mark the words from "not" and its like to the end of the clause. Default: True, or False.
    binary: count a feature once per text. Default: True, or False.
    alpha: the pseudocount.
    buckets: hash each block's features into this many cells, which bounds memory.
    encoder: a pretrained sentence encoder's Hugging Face name or folder. Its vector of the text is weighed
        beside the words.
    strict_negation: only a contraction that ends in n't is a negation, and not "isnt" or "isn`t". Models of
        format versions 1 and 2 were counted so.

    >>> import tallybayes as tb
    >>> texts, labels = ["cheap pills", "cheap offer", "team meeting"], ["spam", "spam", "ham"]
    >>> model = tb.NaiveBayes(tb.Text(ngrams=2), tune=False).fit(texts, labels)
    >>> [term.feature for term in model.top_features("ham", 3) if " " in term.feature]
    ['team meeting']
    >>> model.predict(["Cheap pills!"]).tolist()
    ['spam']
    """

    event: Event | None = None
    ngrams: int | None = None
    chars: tuple[int, int] | Literal[False] | None = None
    negation: bool | None = None
    binary: bool | None = None
    alpha: float | None = None
    buckets: int | None = None
    encoder: str | None = None
    strict_negation: bool | None = None

    scoring_options: ClassVar = ("event", "alpha", "encoder", "strict_negation")
    shared_options: ClassVar = ("event", "encoder")
    cells: ClassVar = "string"
    free_form: ClassVar = True
    has_sketches: ClassVar = True
    # A few weights need no more: 5,000 rows gain under 0.002 nats, and make a fit about a tenth slower.
    tuning_rows: ClassVar = 4000

    def __post_init__(self) -> None:
        self._demand("event", self.event in EVENTS, "'multinomial', 'bernoulli' or 'complement'")
        self._whole("ngrams", 1, 8)
        self._whole("buckets", 1, 2**31 - 32)
        self._flags("negation", "binary", "strict_negation")
        self._demand(
            "binary", self.binary or self.event != "bernoulli", "True: Bernoulli counts presence only"
        )
        self._number("alpha")
        if isinstance(self.encoder, os.PathLike):
            object.__setattr__(self, "encoder", os.fspath(self.encoder))
        named = isinstance(self.encoder, str) and bool(self.encoder)
        self._demand("encoder", named, "an encoder's name, or the path of its folder")
        if self.chars is not None and self.chars is not False:
            lengths = tuple(self.chars) if isinstance(self.chars, tuple | list) else ()
            valid = len(lengths) == 2 and is_whole(lengths[0], 1, 16) and is_whole(lengths[1], lengths[0], 16)
            self._demand(
                "chars", valid, "the shortest and longest length, up to 16, such as (3, 5); or False"
            )
            object.__setattr__(self, "chars", tuple(map(int, lengths)))

    @property
    def is_likelihood(self) -> bool:
        return self.event != "complement"

    @classmethod
    def claim(cls, column: ColumnFacts) -> int:
        is_named = column.name.casefold() == "text"
        if is_named and getattr(column.values, "dtype", None) == np.float64 and np.isnan(column.values).all():
            return 4  # pandas reads an empty column as numbers.
        return 2 if column.holds_strings and (is_named or _is_text(column)) else 0

    def resolved(self, tuned: bool) -> Self:
        default = Text(ngrams=2, chars=(3, 5)) if tuned else Text(ngrams=1, chars=False)
        flags: dict[str, Any] = {"negation": tuned, "binary": tuned or self.event == "bernoulli"}
        return replace(self, **(default.options | flags | self.options))

    def fields(self, column: str, batch: Batch) -> list[Field]:
        return [Field(self, (column,)), *([embedding_field(column, self.encoder)] if self.encoder else [])]

    def identities(self, field: Field, batch: Batch, column: str) -> Array:
        """Of the tokens, so that a text is known again whatever its letter case, spaces and line ends."""
        return _core.token_hashes(batch.strings(column))

    def sketches(self, batch: Batch, column: str) -> Array:
        return _core.sketch(batch.strings(column))

    def reopened(self, options: Mapping[str, Any]) -> Self:
        return replace(self, encoder=reopened_encoder(self.encoder, options)) if self.encoder else self

    def feature(self, field: Field, tuned: bool, n_classes: int) -> Feature:
        return TextFeature(field, tuned, n_classes)


def _is_text(column: ColumnFacts) -> bool:
    """Whether a column of strings is better read word by word than as categories."""
    hashes = column.values.hashes(True)
    times = ValueTally.of(hashes).without_gaps().rows
    # The share of values that were seen once is about the share of later ones that will be new. A new
    # category says nothing, but its words may.
    rows, once = times.sum(), np.count_nonzero(times == 1)
    often_new = len(times) > rows / 2 or once >= max(rows / 10, 20)
    if len(times) <= 50 and not often_new:
        return False
    firsts = np.sort(np.unique(hashes, return_index=True)[1])
    texts = [text[:200] for text in column.values[firsts[:1000]].tolist() if text]
    joined = " ".join(texts)
    mean_words = len(joined.split() if joined.isascii() else re.findall(_WORD, joined)) / len(texts)
    # A long list of names, such as payees, goes on growing even if each comes again and again.
    are_names = len(times) > 100 and 2 * sum(text[0].isalpha() for text in texts) > len(texts)
    if column.tuned and are_names and mean_words >= (1.25 if once >= rows / 50 else 1.75):
        return True
    # Sentences are text even when they repeat, as form letters do beside other columns.
    return bool(mean_words >= (1.75 if often_new else 5))


def _sharpness(n_classes: float) -> float:
    """The factor on the usual weights for this many classes: the right one must outweigh all the others."""
    # It follows the best factors on public sets of 2 to 77 classes.
    return 0.45 + 0.45 * math.log(max(n_classes, 2))


@dataclass(frozen=True)
class TextSource:
    """The texts that a feature counts: a column's cells, unless a subclass makes them from those."""

    kind: Text  # Resolved.
    name: str  # In explanations, top features and notices.

    # Whether a missing text is too usual to mention.
    optional: ClassVar[bool] = False

    def read(self, batch: Batch, threads: int = 1) -> Strings:
        return batch.strings(self.name)


class TextFeature(Feature):
    """Block 0 is words, block n is runs of n + 1 words, and any character n-grams come last."""

    shares_counting: ClassVar = True

    def __init__(self, field: Field, tuned: bool, n_classes: int) -> None:
        super().__init__(field, tuned, n_classes)
        self.source = self.source_of(field, tuned)
        assert self.source.kind.ngrams
        self.kind, self.ngrams, self.column = self.source.kind, self.source.kind.ngrams, self.source.name
        self.char_tokens = _CHAR_TOKENS if tuned else 2**32
        self.tables = [Table(n_classes) for _ in range(self.ngrams + bool(self.kind.chars))]
        self.ceilings = [tables.Ceiling(table) for table in self.tables]
        self.documents = np.zeros(n_classes)  # Per class, the rows that had a text.
        self.opposes = tuned and bool(self.kind.negation)
        self.kernel = TextKernel(
            self.tables,
            ngrams=self.ngrams,
            chars=self.kind.chars or None,
            char_tokens=self.char_tokens,
            negation=bool(self.kind.negation),
            strict_negation=bool(self.kind.strict_negation),
            binary=bool(self.kind.binary),
            edges=tuned,
            opposites=self.opposes,
            buckets=self.kind.buckets or 0,
        )

    @staticmethod
    def source_of(field: Field, tuned: bool) -> TextSource:
        assert isinstance(field.kind, Text)
        return TextSource(field.kind, field.column())

    def _is_spelled(self, block: int) -> bool:
        """Whether the block's keys are strings. The others' are buckets, or pairs of ids."""
        return not self.kind.buckets and not 0 < block < self.ngrams

    def _relinked(self, keys: Array, block: int, maps: list[Array]) -> Array:
        """N-gram keys are made of ids, so they change with them. `maps` has each earlier block's."""
        if not self.kind.buckets:
            _core.relink(keys, maps[block - 1], maps[0], block == 1)
        return keys

    def name(self, block: int, id: int) -> str:
        if self.kind.buckets:
            return f"bucket {tables.key_of(self.tables[block], id)}"
        if block == self.ngrams:
            return tables.spelling(self.tables[block], id)[0]
        ids = [id]
        for table in self.tables[block:0:-1]:
            ids[:1] = divmod(tables.key_of(table, ids[0]), 2**32)
        return words.phrase(
            [None if id == _core.NGRAM_EDGE else tables.spelling(self.tables[0], id) for id in ids]
        )

    # The tally.

    @property
    def size(self) -> int:
        return sum(table.n_features for table in self.tables)

    def count(self, batch: Batch, codes: Array, weights: Array | None) -> None:
        # A tuned model's ledger asks for the texts' identities next, which would tokenise them again.
        self.kernel.count(self.source.read(batch), codes, weights, self.documents, hashing=self.tuned)

    def stage(self, other: Self, classes: Array, scale: float, min_count: float = 0) -> list[Step]:
        documents = merged_totals(self.documents, other.documents, classes, scale)
        steps: list[Step] = [(setattr, (self, "documents", documents))]
        maps: list[Array] = []  # For each block so far, our id for each of theirs.
        emptied: list[Array] = []
        for block, (ours, theirs) in enumerate(zip(self.tables, other.tables, strict=True)):
            # No n-gram is commoner than its parts; the margin keeps rounding from pruning those first.
            which = theirs.live(min_count * (1 - 1e-9 * (len(self.tables) - block)))
            if self._is_spelled(block):
                into = ours.adopt(theirs, which, scale > 0)
            else:
                try:
                    into = ours.find(self._relinked(theirs.keys(which), block, maps), scale > 0)
                except LookupError as error:
                    raise NotCounted(f"the words {quote(other.name(block, which[error.args[0]]))}") from None
            maps.append(_id_map(theirs, which, into) if block + 1 < self.ngrams else into)
            name = partial(other.name, block)
            check = partial(self._check_removal, block, documents, emptied) if scale < 0 else None
            steps += tables.stage(ours, theirs, which, into, classes, scale, name, check)
        return steps

    def _check_removal(self, block: int, documents: Array, emptied: list[Array], change: Table) -> None:
        """Refuse to leave counts that no texts could give. `emptied` gains, for this block, a mark on each
        id that will have no count."""
        table = self.tables[block]
        if self.kind.binary:
            self.ceilings[block].check(self.documents, documents, change)
        if self.kind.buckets or self.ngrams == 1 or block == self.ngrams:
            return
        emptied.append(marks := np.zeros(table.n_ids, np.uint8))
        marks[tables.emptied(table, change)] = 1
        # An n-gram is saved as the ids of its words, so it cannot outlive them.
        if block and (emptied[0].any() or emptied[block - 1].any()):
            phrases = table.made_of(emptied[block - 1], emptied[0])
            if len(left := phrases[(table.cells(phrases)[0] > 0) & (marks[phrases] == 0)]):
                raise NotCounted(f"the words {quote(self.name(block, left[0]))}")

    def stage_removal(self, other: Self, classes: Array, rows: Array) -> list[Step]:
        # Taking out a row without a text, where one with a text was learned, leaves more texts than rows.
        if (merged_totals(self.documents, other.documents, classes, -1) > rows * (1 + 1e-6)).any():
            raise NotCounted("these texts")
        return self.stage(other, classes, -1)

    def _saved_blocks(self) -> Iterator[tuple[dict[str, Array], Array]]:
        """Each block's arrays, and its ids in the order saved."""
        maps: list[Array] = []
        for block, table in enumerate(self.tables):
            if self._is_spelled(block):
                saved, ids = tables.export_spelled(table)
            else:
                saved, ids = tables.export_keyed(table, partial(self._relinked, block=block, maps=maps))
            maps.append(_id_map(table, ids, np.arange(1, len(ids) + 1)) if block + 1 < self.ngrams else ids)
            yield saved, ids

    def export(self) -> dict[str, Array]:
        arrays = {"documents": self.documents}
        for block, (saved, _) in enumerate(self._saved_blocks()):
            arrays |= under(block, saved)
        return arrays

    def restore(self, arrays: Arrays) -> None:
        self.documents = arrays.take("documents", np.float64, self.n_classes).clip(0)
        maps: list[Array] = []
        for block, table in enumerate(self.tables):
            if self._is_spelled(block):
                tables.restore_spelled(table, arrays.under(block))
            else:
                self._relinked(tables.restore_keyed(table, arrays.under(block)), block, maps)
            maps.append(np.arange(table.n_ids, dtype=np.uint32))

    # The settings.

    def models(self, block: int, unit: float = 1) -> list[EventModel]:
        return models_for(self.kind.event, self.kind.alpha, self.tuned, unit, strong=block < self.ngrams)

    def bag(self, block: int, shared: Gate | None = None, top_up: TopUp | None = None) -> Bag:
        # The textbook has one vocabulary of all n-grams. Tuning weighs each block by itself.
        own = [self.tables[block]] if self.tuned else self.tables
        return Bag(own, self.documents, repeats=not self.kind.binary, gate=shared, top_up=top_up)

    def gated_bags(self, chosen: Mapping[str, float], classes: Classes) -> list[Bag]:
        """A bag for each block that has parts of its own."""
        # Models of format version 1 chose no gate. Bernoulli also scores absent words, which have none.
        gated = chosen.get("gate") and self.kind.event != "bernoulli"
        unit = chosen.get("unit", 1)
        shared = gate.of(classes.shares, unit) if gated else None
        top_up = top_up_for(self.kind.event, self.kind.alpha, chosen, unit, classes) if self.tuned else None
        return [self.bag(block, shared, top_up) for block in range(len(self.tables) if self.tuned else 1)]

    def parts(self) -> list[slice]:
        """Each block's place among the parts. The opposites' part, if there is one, is last."""
        ends = accumulate(len(self.models(block)) for block in range(len(self.tables)))
        return [slice(start, end) for start, end in pairwise([0, *ends])]

    def initial_weights(self) -> Array:
        if not self.tuned:
            return np.ones(1)
        start = _START_ALONE if self.kind.event else _START
        groups = [min(block, 1) if block < self.ngrams else 2 for block in range(len(self.tables))]
        weights = [start[m.event][group] for block, group in enumerate(groups) for m in self.models(block)]
        return _sharpness(self.n_classes) * np.array(weights + [opposites.START] * self.opposes)

    def initial_choices(self) -> dict[str, float]:
        return {"gate": 1.0, "small_rows": SMALL_ROWS, "classes": float(self.n_classes)} if self.tuned else {}

    def growth(self, chosen: Mapping[str, float]) -> float:
        """The factor on weights that were never tuned, for the classes that have come since they were set."""
        return _sharpness(self.n_classes) / _sharpness(chosen.get("classes", self.n_classes))

    def leave_out(self, held: HeldOut) -> Parts:
        texts = self.source.read(held.batch, held.threads)
        chosen = held.chosen or {"unit": held.unit, "gate": 1.0, "small_rows": SMALL_ROWS}
        bags, parts, present = self.gated_bags(chosen, held.classes), self.parts(), texts.present()
        scores = np.zeros((parts[-1].stop + self.opposes, len(texts), self.n_classes))
        informed = np.zeros(len(texts), bool)

        def score(order: Array) -> None:
            mine = np.zeros(len(texts), np.uint8)
            mine[order] = True
            blocks = [Rows(*block) for block in self.kernel.encode(texts, chosen=mine)]
            for block, (bag, rows) in enumerate(zip(bags, blocks, strict=False)):
                models = self.models(block, held.unit)
                known, scales = bag.leave_out(models, rows, present, held, order, scores[parts[block]])
                informed[known] = True
                if block == 0 and self.opposes:
                    having, sums, known = opposites.left_out(self.tables[0], blocks[-1], rows, held)
                    scores[-1, having] = sums * scales[having, None]
                    informed[having[known]] = True

        def compare() -> dict[str, Array]:
            (first,) = self.kernel.encode(texts[:COMPARED_ROWS], words_only=True)
            return bags[0].compare(self.kind.alpha, bool(self.kind.binary), Rows(*first), present, held)

        n_jobs = min(held.threads, texts.nbytes // _BYTES_FOR_A_JOB + 1) if texts.longest < _HUGE else 1
        jobs: list[Callable[[], dict[str, Array] | None]]
        jobs = [partial(score, order) for order in np.array_split(visiting_order(held), n_jobs)]
        *_, alone = each(lambda job: job(), [*jobs, compare if held.compare else dict], n_jobs)
        if (growth := self.growth(chosen)) != 1:
            scores *= growth
        return Parts(scores, informed, dict(chosen), alone or {})

    # The answers.

    def described(self) -> tuple[TextBlocks, list[Array]]:
        """For an export: how texts are read, and the ids of each block's vocabulary."""
        kind, vocabularies, blocks = self.kind, [], list(self._saved_blocks())
        for block, (saved, ids) in enumerate(blocks):
            spellings = tables.spellings(self.tables[block], ids, NEGATED) if self._is_spelled(block) else []
            halves = np.array(np.divmod(saved.get("keys", ids[:0]).astype(np.int64), 2**32))
            halves[halves == _core.NGRAM_EDGE] = 0
            vocabularies.append(Vocabulary(spellings, *halves))
        text = TextBlocks(
            self.column,
            vocabularies,
            ngrams=self.ngrams,
            chars=kind.chars or (),
            char_tokens=self.char_tokens,
            negation=bool(kind.negation),
            strict_negation=bool(kind.strict_negation),
            binary=bool(kind.binary),
            edges=self.tuned,
            buckets=kind.buckets or 0,
        )
        return text, [ids for _, ids in blocks]

    def prepared(self, settings: FieldSettings, classes: Classes) -> TextScorer:
        return TextScorer(self, settings, classes)


def _id_map(table: Table, ids: Array, new_ids: Array) -> Array:
    """For each of the table's ids, its new id, or 0."""
    mapping = np.zeros(table.n_ids, np.uint32)
    mapping[ids] = new_ids
    return mapping
