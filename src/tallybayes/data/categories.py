"""Matching a category to the one that was learned, where readers spell it differently.

pandas reads `NA` as a gap and `01` as 1, and we do not. So a model notes which spellings it learned.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import listing, notify, quote
from ..files.request import Notation
from ..kernels import Array
from ..kernels._core import Strings, Table, factorise
from .columns import Column, Spec, as_strings, strings

_GAPS = ("", "#N/A", "#NA", "<NA>", "N/A", "NA", "NaN", "None", "null")  # In any letter case.
_GAP_STRINGS = strings(_GAPS)
LONGEST_CODE = 30
CODE = rf"0{{0,{LONGEST_CODE}}}([0-9]{{1,{LONGEST_CODE}}})(?:\.0+)?"
_CODE = re.compile(rf"\s*{CODE}\s*")
_MOST_CODES = 256
_UNPADDED = (1,)  # The `Notation.widths` of codes without leading zeros.


def noted(notation: Notation, learned: Table) -> Notation:
    """The notation, with the spellings of gaps and codes that are among a column's counted categories."""
    ids = learned.find_categories(_GAP_STRINGS, False).tolist()
    notation = notation._replace(gaps=tuple(word for word, id in zip(_GAPS, ids, strict=True) if id))
    lengths, characters = learned.spell(learned.live())
    joined, lengths = characters.tobytes(), lengths[lengths > 0].astype(np.int64)
    starts = np.cumsum(lengths) - lengths

    def codes(among: Array) -> list[str]:
        values = (joined[at : at + n] for at, n in zip(starts[among], lengths[among], strict=True))
        return [value.decode() for value in values if value.isdigit()]

    padded = codes((characters[starts] == ord("0")) & (lengths > 1) & (lengths <= LONGEST_CODE))
    if not padded:
        return notation._replace(widths=_UNPADDED) if joined.isdigit() else notation
    widths = set(map(len, padded))
    short = codes(lengths <= max(widths))
    if min(map(len, short)) < min(widths):
        widths.update(_UNPADDED)
    # With several widths, only the codes themselves can tell how a number is padded.
    listed = sorted(short) if len(widths) > 1 and len(short) <= _MOST_CODES else ()
    return notation._replace(widths=tuple(sorted(widths)), codes=tuple(listed))


def as_learned(column: Column, cells: Any, spec: Spec) -> Column:
    """`column`, which was made from `cells`, in the spellings of its notation."""
    notation = spec.notation
    # Numbers are spelt without leading zeros anyway.
    has_codes = notation.widths and (notation.widths != _UNPADDED or isinstance(column, Strings))
    if not (notation.missing or notation.gaps or has_codes) or getattr(column, "ndim", 1) > 1:
        return column
    texts = _nan_as_learned_word(as_strings(column), cells, spec)
    gaps = _gap_hashes(notation.missing, notation.gaps)
    if not (has_codes or (len(gaps) and _is_among(texts, gaps).any())):
        return texts
    values, positions = factorise(texts.tolist())
    is_gap = _is_among(strings(values), gaps) if len(gaps) else [False] * len(values)
    matched = [
        None if gap else value and learned_code(value, notation)
        for value, gap in zip(values, is_gap, strict=True)
    ]
    return texts if matched == values else strings(matched)[positions]


def gap_words(notation: Notation) -> list[str]:
    """Where training had gaps, a usual word for one is a gap too, unless it was learned as a category."""
    usual = [word for word in _GAPS if word not in notation.gaps] if "" in notation.gaps else []
    return [*notation.missing, *usual]


@lru_cache(256)
def _gap_hashes(missing: tuple[str, ...], learned: tuple[str, ...]) -> Array:
    return np.sort(strings(gap_words(Notation(missing=missing, gaps=learned))).hashes(False))


def _is_among(texts: Strings, sorted_hashes: Array) -> Array:
    hashes = texts.hashes(False)
    return sorted_hashes.take(sorted_hashes.searchsorted(hashes), mode="clip") == hashes


def _nan_as_learned_word(texts: Strings, cells: Any, spec: Spec) -> Strings:
    """If training had a category such as NA and no gaps, then NaN is that category, as pandas reads it."""
    word, *others = spec.notation.gaps or [""]
    if not word or (present := texts.present()).all():
        return texts
    if isinstance(cells, list):
        is_nan = [isinstance(cell, float) and cell != cell for cell in cells]
    else:
        is_nan = np.logical_not(present).tolist() if hasattr(cells, "iloc") else []
    if not any(is_nan):
        return texts
    notify(
        f"NaN in column {quote(spec.name)} is taken for {'a gap' if others else repr(word)}. The model "
        f"learned {listing([word, *others])} as categories, which pandas reads as NaN. "
        "To tell them from gaps, read the file with keep_default_na=False."
    )
    pairs = zip(texts.tolist(), is_nan, strict=True)
    return texts if others else strings([word if gap else text for text, gap in pairs])


def learned_code(value: str, notation: Notation) -> str:
    """The learned code with this number, if only one can have it."""
    if not (notation.widths and (number := _CODE.fullmatch(value))):
        return value
    if len(notation.widths) == 1:
        return number[1].zfill(notation.widths[0])
    fitting = [code for code in notation.codes if int(code) == int(number[1])]
    return fitting[0] if len(fitting) == 1 else value
