"""Free text: words, word n-grams and character n-grams, each a block with a table of its own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ..data.batch import Batch
from ..errors import quote
from ..kernels import Array, Rows, _core
from ..kernels._core import Table, TextKernel
from ..threads import each
from . import opposites, tables, words
from .base import Arrays, Feature, FieldSettings, NotCounted, Step, merged_totals, under
from .events import DAMPING, EVENTS, Bag, Event, EventModel, damped, models_for, models_to_compare
from .evidence import Contribution, Reasons, TopFeature
from .held_out import Classes, HeldOut, Parts
from .kind import ColumnFacts, Field, Kind, is_whole

# Tuned models take character n-grams from this many tokens: more costs time and adds nothing.
_CHAR_TOKENS = 40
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
    """Free text, in any script.

    event: "multinomial", "bernoulli" or "complement". Tuning blends several unless one is given.
    ngrams: 2 counts words and adjacent pairs, 3 adds triples, and so on.
    chars: the shortest and longest character n-grams, such as (3, 5), or False.
    negation: mark the words from "not" and its like to the end of the clause.
    binary: count a feature once per text.
    alpha: the pseudocount.
    buckets: hash each block's features into this many cells, which bounds memory.
    """

    event: Event | None = None
    ngrams: int | None = None
    chars: tuple[int, int] | Literal[False] | None = None
    negation: bool | None = None
    binary: bool | None = None
    alpha: float | None = None
    buckets: int | None = None

    scoring_options: ClassVar = ("event", "alpha")
    shared_options: ClassVar = ("event",)
    cells: ClassVar = "string"
    free_form: ClassVar = True
    tuning_rows: ClassVar = 5000  # A few weights need no more.

    def __post_init__(self) -> None:
        self._demand("event", self.event in EVENTS, "'multinomial', 'bernoulli' or 'complement'")
        self._whole("ngrams", 1, 8)
        self._whole("buckets", 1, 2**31 - 32)
        self._flags("negation", "binary")
        self._demand(
            "binary", self.binary or self.event != "bernoulli", "True: Bernoulli counts presence only"
        )
        self._number("alpha")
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
        return 2 if column.holds_strings and (column.name.casefold() == "text" or _is_text(column)) else 0

    def resolved(self, tuned: bool) -> Self:
        default = Text(ngrams=2, chars=(3, 5)) if tuned else Text(ngrams=1, chars=False)
        flags: dict[str, Any] = {"negation": tuned, "binary": tuned or self.event == "bernoulli"}
        return replace(self, **(default.options | flags | self.options))

    def feature(self, field: Field, tuned: bool, n_classes: int) -> Feature:
        return TextFeature(field, tuned, n_classes)


def _is_text(column: ColumnFacts) -> bool:
    values = [value for value in column.values.tolist() if value]
    distinct = list(dict.fromkeys(values))
    words = float(np.mean([len(re.findall(_WORD, value[:200])) for value in distinct[:1000]] or [0]))
    # Sentences are text even when they repeat, as form letters do beside other columns.
    return (words >= 1.75 and len(distinct) > len(values) / 2) or (words >= 5 and len(distinct) > 50)


class TextFeature(Feature):
    def __init__(self, field: Field, tuned: bool, n_classes: int) -> None:
        super().__init__(field, tuned, n_classes)
        assert isinstance(field.kind, Text) and field.kind.ngrams
        self.kind, self.ngrams, self.column = field.kind, field.kind.ngrams, field.column()
        self.char_tokens = _CHAR_TOKENS if tuned else 2**32
        self.tables = [Table(n_classes) for _ in range(self.ngrams + bool(self.kind.chars))]
        self.documents = np.zeros(n_classes)
        self.opposes = tuned and bool(self.kind.negation)
        self.kernel = TextKernel(
            self.tables,
            ngrams=self.ngrams,
            chars=self.kind.chars or None,
            char_tokens=self.char_tokens,
            negation=bool(self.kind.negation),
            binary=bool(self.kind.binary),
            edges=tuned,
            opposites=self.opposes,
            buckets=self.kind.buckets or 0,
        )

    def _is_spelled(self, block: int) -> bool:
        return not self.kind.buckets and not 0 < block < self.ngrams

    def _relinked(self, keys: Array, block: int, maps: list[Array]) -> Array:
        """N-gram keys are made of ids, so they change with them. `maps` has each earlier block's."""
        if not self.kind.buckets:
            _core.relink(keys, maps[block - 1], maps[0], block == 1)
        return keys

    def _name(self, block: int, id: int) -> str:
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

    @property
    def size(self) -> int:
        return sum(table.n_features for table in self.tables)

    def count(self, batch: Batch, codes: Array, weights: Array | None) -> None:
        self.kernel.count(batch.strings(self.column), codes, weights, self.documents)

    def stage(self, other: Self, classes: Array, scale: float, min_count: float = 0) -> list[Step]:
        steps: list[Step] = []
        maps: list[Array] = []
        for block, (ours, theirs) in enumerate(zip(self.tables, other.tables, strict=True)):
            # No n-gram is commoner than its parts; the margin keeps rounding from pruning those first.
            which = theirs.live(min_count * (1 - 1e-9 * (len(self.tables) - block)))
            if self._is_spelled(block):
                into = ours.adopt(theirs, which)
            else:
                try:
                    into = ours.find(self._relinked(theirs.keys(which), block, maps), True)
                except LookupError as error:
                    raise NotCounted(f"the words {quote(other._name(block, which[error.args[0]]))}") from None
            maps.append(_id_map(theirs, which, into) if block + 1 < self.ngrams else into)
            steps += tables.stage(ours, theirs, which, into, classes, scale, partial(other._name, block))
        return [
            *steps,
            (setattr, (self, "documents", merged_totals(self.documents, other.documents, classes, scale))),
        ]

    def verify(self, rows: Array) -> None:
        crowded = self.kind.binary and any(tables.exceeds(table, self.documents) for table in self.tables)
        if crowded or (self.documents > rows * (1 + 1e-6)).any():
            raise NotCounted("these texts")

    def export(self) -> dict[str, Array]:
        arrays = {"documents": self.documents}
        maps: list[Array] = []
        for block, table in enumerate(self.tables):
            if self._is_spelled(block):
                saved, ids = tables.export_spelled(table)
            else:
                saved, ids = tables.export_keyed(table, partial(self._relinked, block=block, maps=maps))
            maps.append(_id_map(table, ids, np.arange(1, len(ids) + 1)))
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

    def _models(self, block: int, unit: float = 1) -> list[EventModel]:
        return models_for(self.kind.event, self.kind.alpha, self.tuned, unit, strong=block < self.ngrams)

    def _bag(self, block: int) -> Bag:
        # The textbook has one vocabulary of all n-grams. Tuning weighs each block by itself.
        return Bag(
            [self.tables[block]] if self.tuned else self.tables, self.documents, repeats=not self.kind.binary
        )

    def initial_weights(self) -> Array:
        if not self.tuned:
            return np.ones(1)
        start = _START_ALONE if self.kind.event else _START
        groups = [min(block, 1) if block < self.ngrams else 2 for block in range(len(self.tables))]
        weights = [start[m.event][group] for block, group in enumerate(groups) for m in self._models(block)]
        return np.array(weights + [opposites.START] * self.opposes)

    def leave_out(self, held: HeldOut) -> Parts:
        texts = held.batch.strings(self.column)
        present = np.array([text is not None for text in texts.tolist()])
        blocks = [Rows(*block) for block in self.kernel.encode(texts)]
        compared = models_to_compare(self.kind.alpha, held.unit, bool(self.kind.binary))

        def score(block: int) -> Parts:
            if block == len(self.tables):
                scores, informed = opposites.left_out(self.tables[0], blocks[block], blocks[0], held)
                return Parts((scores * damped(blocks[0])[:, None])[None], informed)
            models, rows = self._models(block, held.unit), blocks[block]
            return self._bag(block).leave_out(models, [] if block else compared, rows, present, held)

        parts = each(score, range(len(blocks)), held.threads)
        scores, informed = [part.scores for part in parts], [part.informed for part in parts]
        return replace(parts[0], scores=np.concatenate(scores), informed=np.logical_or.reduce(informed))

    def prepare(self, settings: FieldSettings, classes: Classes) -> None:
        constants, weights, unit = [], settings.weights, settings.chosen.get("unit", 1)
        self.opposite = opposites.term(float(weights[-1]), unit, classes) if self.opposes else None
        self.kernel.prepare(self.opposite)
        for block in range(len(self.tables) if self.tuned else 1):
            models = self._models(block, unit)
            constants.append(self._bag(block).weigh(models, weights[: len(models)], classes.shares))
            weights = weights[len(models) :]
        self.constants = np.array(constants if self.tuned else constants * len(self.tables))
        self.constants[len(constants) :, 1] = 0
        self.damping = DAMPING if self.tuned else 0.0

    def score(self, batch: Batch, out: Array, informed: Array) -> None:
        self.kernel.score(batch.strings(self.column), self.constants, self.damping, out, informed)

    def explain(self, batch: Batch, label: int, against: int, reasons: Reasons) -> None:
        texts = batch.strings(self.column)
        if (text := texts[0]) is None:
            reasons.ignored.append(f"{self.column} is missing")
            return
        reasons.texts[self.column] = text
        blocks, absent = [], 0.0
        counted, every = self.kernel.encode(texts), self.kernel.encode(texts, repeats=True)
        for table, constants, (kept, _), (ids, _) in zip(
            self.tables, self.constants, counted, every, strict=False
        ):
            scale = (len(kept) + 1) ** -self.damping
            per_feature, per_row = scale * (constants[:, label] - constants[:, against])
            distinct, first, place = np.unique(ids, return_index=True, return_inverse=True)
            weights = table.dense(distinct, weights=True)
            gaps = np.where(
                weights.any(axis=1), scale * (weights[:, label] - weights[:, against]) + per_feature, np.nan
            )
            gaps = gaps[place]
            if self.kind.binary:
                gaps *= first[place] == np.arange(len(ids))
            blocks.append(gaps)
            absent += per_row
        characters = blocks.pop() if self.kind.chars else None
        tokens = _core.tokenise(text, bool(self.kind.negation))
        if self.kind.chars:
            assert characters is not None
            blocks[0] = words.with_characters(
                blocks[0], characters, tokens[: self.char_tokens], self.kind.chars
            )
        if self.opposite:
            counts, at = self.tables[0].dense(every[-1][0]), np.array(opposites.places(tokens), int)
            scores = opposites.scores(counts, self.opposite) * (len(counted[0][0]) + 1) ** -self.damping
            gaps = np.where(counts.any(axis=1), scores[:, label] - scores[:, against], np.nan)
            blocks[0] = words.with_more(blocks[0], gaps, at)
        words.attribute(self.column, tokens, blocks, self.tuned, reasons)
        if self.kind.event == "bernoulli":
            reasons.contributions.append(Contribution(self.column, "absent words", float(absent)))

    def top(self, label: int, n: int, classes: Classes) -> Iterator[TopFeature]:
        for block, table in enumerate(self.tables[: self.ngrams]):
            for id, *numbers in self._bag(block).top(table, self._models(block)[0], label, n, classes):
                yield TopFeature(self.column, self._name(block, id), *numbers)


def _id_map(table: Table, ids: Array, new_ids: Array) -> Array:
    mapping = np.zeros(table.n_ids, np.uint32)
    mapping[ids] = new_ids
    return mapping
