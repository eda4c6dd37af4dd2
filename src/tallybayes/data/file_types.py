"""The cell type of each of a file's columns: as the file states it, or else as its first values show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import notify, quote
from ..files.names import fold
from ..files.reader import Cells, RawBlock, arrow_strings
from ..files.spellings import unit
from ..kernels._core import Strings
from . import images, vectors
from .columns import Spec
from .convert import to_column
from .parsing import DATES, NUMBERS, with_null_gaps
from .raw import as_written

_SAMPLE_ROWS = 10_000
_SHORTEST_VECTOR = 8
_DIGIT = "[0-9０-９]"


def stated_type(kind: pa.DataType) -> str | None:
    """None where the stated type leaves a choice, which converting the cells will make."""
    is_a = pa.types
    if is_a.is_timestamp(kind) or is_a.is_date(kind):
        return "date"
    if is_a.is_integer(kind) or is_a.is_floating(kind) or is_a.is_decimal(kind) or is_a.is_temporal(kind):
        return "number"
    if is_a.is_struct(kind) and images.is_image({field.name: None for field in kind}):
        return "image"
    return "string" if kind in (pa.string(), pa.bool_()) else None


def has_any_word(cells: Cells, name: str, words: Sequence[str]) -> bool:
    """Whether a column holds strings, and one of these among them."""
    column = to_column(cells, Spec(name))
    return isinstance(column, Strings) and any(
        fold(cell or "") in map(fold, words) for cell in {*column.tolist()}
    )


def infer_types(
    keys: list[str], blocks: Iterable[tuple[Mapping[str, str], RawBlock]], place: str, missing: Sequence[str]
) -> dict[str, str]:
    """From each column's first values, however far in. Each block comes with its names for the `keys`."""
    samples = {key: [arrow_strings([])] for key in keys}
    types: dict[str, str] = {}
    undecided, rows = keys, 0
    for names, block in blocks if keys else ():
        for key in (key for key in undecided if key in names):
            cells = block.cells[names[key]]
            if isinstance(cells, list) and (kind := _structure(cells)):
                types.setdefault(key, kind)
                continue
            cells = as_written(cells, Spec(key, "string")).drop_null()
            values = with_null_gaps(cells[:_SAMPLE_ROWS], missing).drop_null()
            samples[key].append(
                values if len(values) else with_null_gaps(cells, missing).drop_null()[:_SAMPLE_ROWS]
            )
        # A block that does not end its file is a full one, which is enough even if its rows are few.
        rows += block.rows if block.done == 1 else _SAMPLE_ROWS
        if rows >= _SAMPLE_ROWS:
            undecided = [key for key in undecided if key not in types and not any(map(len, samples[key]))]
            if not undecided:
                break
    return {
        key: types.get(key) or _infer(pa.concat_arrays(samples[key]), f"{place}: column {quote(key)}")
        for key in keys
    }


def _structure(cells: list[Any]) -> str | None:
    cells = [cell for cell in cells if cell is not None]
    if cells and images.is_image(cells[0]):
        return "image"
    return "list" if cells and vectors.are_vectors(cells) else None


def _infer(cells: pa.Array, column: str) -> str:
    """A few stray words leave a column numeric, so that converting it reports them."""
    distinct = cells.unique()
    if not pc.match_substring_regex(distinct, _DIGIT).true_count or _has_codes(distinct):
        return "string"
    for parser in NUMBERS, DATES:
        if parser.cast(distinct) is not None:
            return parser.noun
    if _are_vectors(distinct):
        return "list"
    counts = Counter(cells.filter(pc.match_substring_regex(cells, f"{_DIGIT}|-$")).to_pylist())  # "$ -" is 0.
    units = Counter(filter(None, map(unit, list(counts)[:1000])))
    examples = [quote(next(text for text in counts if unit(text) == own)) for own, _ in units.most_common(2)]
    for parser in NUMBERS, DATES:
        fitting = sum(count for text, count in counts.items() if parser.readings(text, ""))
        strays = len(cells) - fitting
        if strays <= len(cells) / 10 or (strays == 1 and fitting >= 3):
            if len(units) > 1 and not strays:
                notify(f"{column} has several units, as in {' and '.join(examples)}. Convert them to one.")
            return parser.noun
        if fitting >= strays:
            share = fitting / len(cells)
            notify(f"{column} is read as strings, because only {share:.0%} of its values are {parser.noun}s.")
            return "string"
    if 0 < len(units) <= 3 and sum(counts[text] for text in counts if unit(text)) >= 0.9 * len(cells):
        notify(
            f"{column} is read as strings, because of the unit in values such as {' and '.join(examples)}. "
            "Write them in one unit, and without it, to have them read as numbers."
        )
    return "string"


def _are_vectors(cells: pa.Array) -> bool:
    """Whether these are lists of numbers as pandas writes them. Short ones may be ranges, such as [0, 5]."""
    if pc.match_substring_regex(cells, r"^\[([-+.\deE,\s]|nan|inf)+\]$").false_count:
        return False
    lengths = np.array([len(text[1:-1].replace(",", " ").split()) for text in cells[:1000].to_pylist()])
    return bool(np.median(lengths) >= _SHORTEST_VECTOR and vectors.have_one_length(lengths))


def _has_codes(cells: pa.Array) -> bool:
    """Whether some digit strings would not survive as floats: 007, or a 19-digit identifier."""
    suspects = cells.filter(pc.match_substring_regex(cells, r"^(0\d+|-?\d{16,})$")).to_pylist()
    return any(text[0] == "0" or len(text) > 20 or abs(int(text)) > 2**53 for text in suspects)
