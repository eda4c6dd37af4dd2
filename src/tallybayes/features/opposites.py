"""A tuned text's last part: the words just after a negation count against what they usually say.

Counts alone cannot learn that "not wonderful" is a complaint. Most such phrases are too rare, and
in long texts they come as often with praise ("not wonderful, but good"). The plain word is common.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..kernels import Array, Formula, Rows, Term, _core
from ..kernels._core import Table
from . import shares
from .held_out import Classes, HeldOut
from .words import Token

START = 0.7  # As much as the word would count for.
_ALPHA = 2.0


def term(weight: float, unit: float, classes: Classes) -> Term:
    return Term(Formula.SHARE, -weight, 0, shares.pseudocounts(_ALPHA * unit, classes.shares))


def scores(counts: Array, term: Term) -> Array:
    """For each word's counts (words x classes)."""
    return term.weight * np.log1p(counts / term.per_class)


def left_out(table: Table, opposed: Rows, words: Rows, held: HeldOut) -> tuple[Array, Array]:
    """Undamped scores (rows x classes), and which rows have any. `words` are what each row counted."""
    keys, times = np.unique(opposed.keys(), return_counts=True)
    row, counts = keys >> 32, table.dense(keys.astype(np.uint32))
    # A text may also have the word without the negation, and then its own count must go.
    counted = words.keys()
    found = np.searchsorted(keys, counted)
    own = np.bincount(found[np.append(keys, -1)[found] == counted], minlength=len(keys))
    counts = replace(held, codes=held.codes[row], copies=held.copies[row]).without(counts, own)
    out = np.zeros((held.batch.rows, table.n_classes))
    np.add.at(out, row, times[:, None] * scores(counts, term(1, held.unit, held.classes)))
    return out, np.bincount(row, counts.any(axis=1), len(out)) > 0


def places(tokens: Sequence[Token]) -> list[int]:
    """Which tokens are read as opposites, as in kernels/text/tokens.c."""
    found, run = [], 0
    for at, token in enumerate(tokens):
        run = run + 1 if token[1] else 0
        if 0 < run <= _core.OPPOSED_WORDS:
            found.append(at)
    return found
