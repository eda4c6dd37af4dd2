"""A program as an ONNX graph of standard operators. Values are rows x 1, or rows x classes.

graph     nodes, and arithmetic on their values
inputs    from the inputs to numbers and categories
strings   matching strings to categories
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import reduce
from operator import or_

import numpy as np

from ...data.labels import Label, class_array
from ...errors import quote
from ...features import operations as ops
from ...features.operations import CannotExport
from ...kernels import Array
from .. import program as programs
from ..program import Program
from .graph import Tensor, is_unicode
from .inputs import OUTPUTS, Inputs

_LOWEST_SCORE = -1e300


def translate(program: Program) -> bytes:
    translator = _Translator(program)
    graph, inputs, n_classes = translator.graph, translator.inputs, len(program.classes)
    probabilities = translator.answer(program.answer)("Softmax", axis=1)
    if program.corrections:
        probabilities = translator.corrected(probabilities, program.corrections)
    probabilities = graph.added([probabilities, *inputs.checks])
    labels = _labels(program.classes)
    best = probabilities("ArgMax", axis=1, keepdims=0)
    graph.output(OUTPUTS[0], best.index_into(labels), labels.dtype, [])
    graph.output(OUTPUTS[1], probabilities, np.float64, [n_classes])
    return graph.serialised({"classes": json.dumps(labels.tolist())})


def _labels(classes: Sequence[Label]) -> Array:
    labels = class_array(classes)
    if labels.dtype.kind in "bif":
        return labels.astype(np.int64) if labels.dtype.kind == "i" else labels
    for label in classes:
        if not (isinstance(label, str) and is_unicode(label)):
            raise CannotExport(f"the label {quote(label)} to ONNX", "Rename it, or export to .mjs.")
    return np.array(classes, object)


class _Translator:
    def __init__(self, program: Program) -> None:
        self.program, self.inputs = program, Inputs(program)
        self.graph = self.inputs.graph
        first = next(iter(self.inputs.given.values()))
        self.zeros = self.graph.constant(0.0)(
            "Expand", self.graph.joined([first("Shape", end=1), [1]], axis=0)
        )
        self.never = self.zeros > 0.0

    # Which settings answer a row.

    def answer(self, answer: programs.Answer) -> Tensor:
        if isinstance(answer, programs.Choice):
            passed, failed = self.answer(answer.passed), self.answer(answer.failed)
            return self.passes(answer.test).where(passed, failed)
        if isinstance(answer, programs.NearCorrected):
            raise _has_text(answer.text)
        if isinstance(answer, programs.Tags):
            raise CannotExport("a tagger to ONNX", "Export to .mjs.")
        parts = [self.operation(operation) for operation in answer.operations]
        evidence = self.graph.added([self.zeros + np.zeros(len(answer.base)), *(own for own, _ in parts)])
        scores = (evidence if answer.mixing is None else evidence @ answer.mixing) + answer.base
        if answer.uninformed is None:
            return scores
        informed = reduce(or_, (own for _, own in parts), self.never)
        return informed.where(scores, answer.uninformed)

    def passes(self, test: programs.Known | programs.Within) -> Tensor:
        if isinstance(test, programs.Known):
            return self.identity(test.identity).look_up(test.keys, 1, 0) > 0
        x = self.inputs.numbers(ops.Numbers((test.column,), 1, test.view))
        return ~(x("IsNaN") | (x < test.first) | (x > test.last))

    def identity(self, identity: programs.Identity) -> Tensor:
        hashes = self.graph.joined([self.cell_hash(cell) for cell in identity.cells])
        return (hashes * identity.factors.view(np.int64)).wrapping_sum()

    def cell_hash(self, cell: programs.CellHash) -> Tensor:
        if isinstance(cell, programs.TokensHash):
            raise _has_text(cell.column)
        if isinstance(cell, programs.CategoryHash):
            if self.program.is_pruned:
                raise _lacks_spellings(cell.column)
            places, hashes = self.inputs.category(cell.column, "", cell.exact)
            # No counted row has an unseen category, so any hash will do for one.
            return places.index_into(np.append(hashes.view(np.int64), 1))
        x = self.inputs.numbers(cell.numbers)
        is_gap = x("IsNaN")
        bits = is_gap.where(1, is_gap.where(0.0, x).bits())
        hashes = (bits.mixed() + np.arange(cell.numbers.width, dtype=np.int64)).mixed()
        total = x.equals(0.0).where(0, hashes).wrapping_sum()
        return is_gap.any().where(0, total + 1) if cell.is_cell else total

    def corrected(self, probabilities: Tensor, corrections: programs.Corrections) -> Tensor:
        given = self.identity(corrections.identity).look_up(
            corrections.keys, np.ravel(corrections.classes), -1
        )
        is_given = given.equals(np.arange(len(self.program.classes), dtype=np.int64))
        moved = probabilities * corrections.left + is_given.where(1 - corrections.left, 0.0)
        return (given < 0).where(probabilities, moved)

    # The operations.

    def operation(self, operation: ops.Operation) -> tuple[Tensor, Tensor]:
        """What it adds to the scores, and whether each row gave it evidence."""
        match operation:
            case ops.Constant():
                return self.graph.constant(operation.scores), self.never
            case ops.Lookup():
                return self.lookup(operation)
            case ops.Trees():
                return self.trees(operation)
            case ops.Linear():
                return self.linear(operation)
            case ops.Quadratic():
                return self.quadratic(operation)
            case ops.Amounts():
                return self.amounts(operation)
            case ops.Words():
                raise _has_text(operation.text.column)
        raise CannotExport("this model to ONNX", "Export to .mjs.")

    def cells(self, cells: ops.Cells) -> Tensor:
        if isinstance(cells, ops.Bins):
            x = self.inputs.numbers(ops.Numbers((cells.column,), 1, cells.view))
            return x("IsNaN").where(cells.size - 1, x.count_below(cells.edges))
        places, hashes = self.inputs.category(cells.column, cells.view, cells.exact)
        if not np.isin(cells.hashes, hashes).all():
            raise _lacks_spellings(cells.column)
        known = dict(zip(cells.hashes.tolist(), cells.cells.tolist(), strict=True))
        return places.index_into(
            np.array([known.get(key, cells.size - 1) for key in [*hashes.tolist(), None]], np.int64)
        )

    def table(self, scores: ops.Scores) -> Array:
        self.graph.require_room(8 * len(scores.sizes) * scores.shared.shape[1])
        return scores.dense()

    def sum_of_rows(self, scores: ops.Scores, rows: Tensor) -> Tensor:
        """`rows` has some of the table's for each of ours."""
        distinct, kept = scores.distinct()
        return rows.index_into(kept.astype(np.int32)).index_into(self.table(distinct)).sum(1)

    def lookup(self, lookup: ops.Lookup) -> tuple[Tensor, Tensor]:
        at = self.cells(lookup.cells[0])
        for cells in lookup.cells[1:]:
            at = at * cells.size + self.cells(cells)
        return self.sum_of_rows(lookup.scores, at), at.index_into(lookup.informs)

    def trees(self, trees: ops.Trees) -> tuple[Tensor, Tensor]:
        """Every row goes down every tree, a level at a time. A leaf passes any cell, and leads to itself."""
        forest = trees.forest
        cells = self.graph.joined([self.cells(own) for own in forest.cells])
        roots, children = forest.links()

        def of_nodes(of_splits: Array, of_leaves: int) -> Array:
            table = np.full(len(children), of_leaves, np.uint8)
            table[~forest.is_leaf] = of_splits
            return table

        tests = [of_nodes(forest.tested, 0), of_nodes(forest.lows, 0), of_nodes(forest.highs, 255)]
        nodes, level = self.zeros.cast(np.int64) + roots.astype(np.int64), roots
        while len(level := level[~forest.is_leaf[level]]):
            level = np.concatenate([children[level], children[level] + 1])
            tested, low, high = (nodes.index_into(table).cast(np.int64) for table in tests)
            found = cells("GatherElements", tested, axis=1)
            is_second = (found < low) | (found > high)
            nodes = nodes.index_into(children.astype(np.int32)).cast(np.int64) + is_second.cast(np.int64)
        leaves = nodes.index_into((np.cumsum(forest.is_leaf) - 1).astype(np.int32))
        informed = (cells < np.array([own.size - 1 for own in forest.cells], np.int64)).any()
        return self.sum_of_rows(trees.scores, leaves), informed

    def linear(self, linear: ops.Linear) -> tuple[Tensor, Tensor]:
        x = self.inputs.numbers(linear.numbers)
        present = ~x("IsNaN")
        if linear.limits is not None:
            x = x("Max", linear.limits[0])("Min", linear.limits[1])
        scores = present.where(x - linear.centres, 0.0) @ linear.slopes
        if count := len(linear.constants):
            scores = scores + present.cast(np.float64)("Slice", [0], [count], [1]) @ linear.constants
        return scores, (present & linear.used).any()

    def quadratic(self, quadratic: ops.Quadratic) -> tuple[Tensor, Tensor]:
        x = self.inputs.numbers(quadratic.numbers)
        present = ~x("IsNaN")
        distances = (x - quadratic.centres)("Unsqueeze", [2]) * quadratic.slopes + quadratic.offsets
        distances = distances("Abs")("Min", 1e150)
        losses = distances * distances
        if quadratic.tails:
            losses = (losses + 1.0)("Log") * quadratic.tails
        terms = present("Unsqueeze", [2]).where(losses * -1.0 + quadratic.constants, 0.0)
        return terms.sum(1)("Max", _LOWEST_SCORE), (present & quadratic.used).any()

    def amounts(self, amounts: ops.Amounts) -> tuple[Tensor, Tensor]:
        x = self.inputs.numbers(amounts.numbers)
        is_counted, known = x > 0.0, amounts.known.astype(np.int64)
        times, table = is_counted.where(1.0 if amounts.binary else x, 0.0), self.table(amounts.scores)
        scores = times.sum(1, keep=True) * table[-1] + amounts.constant
        informed = ~self.never if amounts.zeros_inform else self.never
        if len(known):
            times = times("Gather", known, axis=1)
            scores, informed = scores + times @ (table[:-1] - table[-1]), informed | (times > 0.0).any()
        lengths = is_counted.cast(np.float64).sum(1, keep=True)
        return scores * (lengths + 1.0)("Pow", -float(amounts.damping)), informed


def _has_text(column: str) -> CannotExport:
    return CannotExport(
        f"the text of column {quote(column)} to ONNX",
        "Export to .mjs, or train without that column, or give it the kind Categorical().",
    )


def _lacks_spellings(column: str) -> CannotExport:
    return CannotExport(
        f"column {quote(column)} to ONNX, which needs the names of categories that the model has dropped",
        "Export the model as it was before `prune` or `forget`, or train it again, or export to .mjs.",
    )
