"""All that a model does to answer a row, in terms that need no knowledge of its kinds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from ..data.labels import Label, names_in
from ..data.names import needed_columns
from ..engine import corrections, holdout, identity
from ..engine.predictor import Predictor
from ..engine.schema import Schema
from ..engine.tally import Tally
from ..errors import quote
from ..features.operations import CannotExport, Numbers, Operation
from ..kernels import Array
from ..tagging.predictor import TagPredictor

_NOT_READ = {"bytes": "mail", "image": "images"}


@dataclass(frozen=True, eq=False)
class Sum:
    """Each class's score: its `base`, and what the operations add, times `mixing` if there is one."""

    operations: tuple[Operation, ...]
    base: Array
    mixing: Array | None = None  # Classes x classes.
    uninformed: Array | None = None  # The scores of a row that gives no evidence.


@dataclass(frozen=True, eq=False)
class Tags:
    """Each tag's log-odds, as in `tagging/predictor.py`. Its z is its bias, and what the operations add."""

    operations: tuple[Operation, ...]
    interactions: tuple[Operation, ...]  # More of them, which are never evidence by themselves.
    biases: Array
    rivalry: float
    slopes: Array
    offsets: Array
    uninformed: Array  # The log-odds for a row that gives no evidence.
    absent: Array  # Whether each tag has no rows. It then gets `uninformed` for every row.
    cut: float  # The probability from which a tag is given.


class CategoryHash(NamedTuple):
    column: str
    exact: bool


class TokensHash(NamedTuple):
    column: str


class NumbersHash(NamedTuple):
    numbers: Numbers
    is_cell: bool  # Or else it is a matrix's whole row.


CellHash: TypeAlias = CategoryHash | TokensHash | NumbersHash  # As `Kind.identities` gives it.


@dataclass(frozen=True, eq=False)
class Identity:
    """The sum of some cells' hashes, each times its factor."""

    cells: tuple[CellHash, ...]
    factors: Array


@dataclass(frozen=True, eq=False)
class Known:
    """Whether a row's identity is among the keys, or enough bands of the sketch of its `text` are."""

    identity: Identity
    keys: Array  # Sorted.
    text: str | None
    band_size: int = holdout.BAND
    enough_bands: int = holdout.KNOWN_BANDS


class Within(NamedTuple):
    """Whether a row's number is in this range."""

    column: str
    view: str
    first: float
    last: float


@dataclass(frozen=True, eq=False)
class Choice:
    test: Known | Within
    passed: Answer
    failed: Answer


@dataclass(frozen=True, eq=False)
class NearCorrected:
    """An answer, with a gain for the class of the corrected text whose sketch agrees most with the row's."""

    answer: Answer
    text: str
    sketches: Array  # In a tie, the first wins.
    classes: Array
    fewest_tokens: int = corrections.FEWEST_TOKENS
    enough: int = corrections.NEAR_NUMBERS  # How many numbers must agree.
    gain: float = corrections.NEAR_NATS


Answer: TypeAlias = Sum | Tags | Choice | NearCorrected


@dataclass(frozen=True, eq=False)
class Corrections:
    """A row with one of the keys keeps the share `left` of each probability. Its classes gain the rest."""

    identity: Identity
    keys: Array  # Sorted.
    classes: list[list[int]]
    left: float = corrections.LEFT_TO_THE_COUNTS


@dataclass(frozen=True, eq=False)
class Program:
    schema: Schema  # For its columns, and how their cells are written.
    needed: list[str]  # The columns that rows are expected to have.
    classes: Sequence[Label]
    answer: Answer
    corrections: Corrections | None
    # The categories that a column was seen to have, for a target that cannot hash them. Pruning drops some.
    categories: Callable[[str], list[str]]
    is_pruned: bool
    always_tags: bool | None  # Whether a tagger gives every row its likeliest tag. None if it is no tagger.


def of_predictor(predictor: Predictor) -> Program:
    """It is valid for as long as the predictor is."""
    state, tally, schema = predictor.state, predictor.tally, predictor.tally.schema
    for name, cells in schema.columns.items():
        if cells in _NOT_READ:
            raise CannotExport(
                f"column {quote(name)}, since no export can read {_NOT_READ[cells]}",
                "Train without that column, or run the model with `tallybayes serve`.",
            )
    if not (classes := names_in(tally.classes)):
        raise CannotExport("a tagger that has no tags", "Teach it some first.")
    answers = [_tags(own) if isinstance(own, TagPredictor) else _sum(own) for own in predictor.by_sort]
    answer, corrected = _by_sort(predictor, answers), None
    labels, sketches, rule = state.corrections.labels, state.corrections.sketches, state.settings.holdout
    place_of = {label: at for at, label in enumerate(classes)}
    if keys := sorted(labels):
        given = [[place_of[name] for name in names_in([labels[key]])] for key in keys]
        known_by = _identity(schema, corrections.compared_columns(schema, rule))
        corrected = Corrections(known_by, np.array(keys, np.uint64), given)
    if (keys := sorted(sketches)) and (text := corrections.text_column(schema, rule)) is not None:
        near = np.array([sketches[key] for key in keys]), np.array([place_of[labels[key]] for key in keys])
        answer = NearCorrected(answer, text, *near)
    return Program(
        schema,
        needed_columns(schema.columns, {*state.weightless, *schema.request.optional}),
        classes,
        answer,
        corrected,
        lambda column: _categories(tally, column),
        state.pruned,
        predictor.always_tags if isinstance(predictor, TagPredictor) else None,
    )


def _sum(predictor: Predictor) -> Answer:
    operations = tuple(operation for scorer in predictor.features for operation in scorer.operations())
    mixing = predictor.mixing.dense() if predictor.mixing else None
    priors = predictor.log_priors if predictor.tally.schema.tuned else None
    return Sum(operations, predictor.base, mixing, priors)


def _tags(predictor: TagPredictor) -> Answer:
    terms, weights, tagging = predictor.terms, predictor.weights, predictor.tagging
    plain: list[Operation] = []
    derived: list[Operation] = []
    for block, place in zip(terms.blocks, terms.places, strict=True):
        (derived if block.is_derived else plain).extend(block.operations(weights[place]))
    return Tags(
        tuple(plain),
        tuple(derived),
        predictor.biases + weights[-1] * terms.prior[1:],
        tagging.rivalry,
        predictor.slopes,
        predictor.offsets,
        predictor.base,
        predictor.absent,
        tagging.cut,
    )


def _categories(tally: Tally, column: str) -> list[str]:
    own = (feature.categories() for feature in tally.features if feature.field.columns == (column,))
    return sorted({value for values in own for value in values or ()})


def _identity(schema: Schema, columns: Iterable[str]) -> Identity:
    """As `engine.identity.row_hashes` gives it."""

    def cell(column: str) -> CellHash:
        field = schema.field_of[column]
        if field.kind.cells == "string":
            return (
                TokensHash(column) if field.kind.free_form else CategoryHash(column, field.kind.case_matters)
            )
        is_vector = field.kind.cells == "list"
        return NumbersHash(Numbers((column,), field.width if is_vector else 1, field.view, is_vector), True)

    if not (columns := tuple(columns) or tuple(schema.columns)):
        return Identity((NumbersHash(Numbers((), schema.width), False),), np.ones(1, np.uint64))
    return Identity(tuple(map(cell, columns)), np.array(list(map(identity.factor, columns)), np.uint64))


def _by_sort(predictor: Predictor, answers: list[Answer]) -> Answer:
    """The tests by which a `Sorter` chooses among the answers."""
    if not (sorter := predictor.sorter):
        return answers[0]
    rule, ledger, schema = predictor.settings.holdout, predictor.tally.ledger, predictor.tally.schema

    def by_time(new_links: int) -> Answer:
        within, later = (answers[at] for at in sorter.places[new_links])
        if rule.clock is None or sorter.learned_range is None:
            return within
        return Choice(
            Within(rule.clock, schema.field_of[rule.clock].view, *sorter.learned_range), within, later
        )

    answer, keys = by_time(len(rule.links)), ledger.keys.held() if ledger else None
    for at, link in reversed(list(enumerate(rule.links))):
        if ledger and keys is not None and link in ledger.links:
            text = link.columns[0] if link.by == "words" else None
            answer = Choice(Known(_identity(schema, link.columns), keys, text), by_time(at), answer)
        elif at == rule.expected.new_links:
            answer = by_time(at)
    return answer
