"""An explanation laid over the text that it explains."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from typing import TYPE_CHECKING

from ..kernels import _core

if TYPE_CHECKING:
    from .explain import Explanation


def segments(explanation: Explanation, column: str) -> list[tuple[str, float]]:
    """Pieces that join to the column's text, each with its evidence for the answer.

    A contribution's weight is shared evenly among its spans, and a span's among the words in it.
    """
    text = explanation.texts[column]
    words: list[list[int]] = []
    for _, _, start, end in _core.tokenise(text):
        # One character, such as "½", can fold into several tokens, which then share a piece.
        if words and start < words[-1][1]:
            words[-1][1] = max(words[-1][1], end)
        else:
            words.append([start, end])
    starts, ends = [start for start, _ in words], [end for _, end in words]

    weights = [0.0] * len(words)
    for term in explanation.contributions:
        for start, end in term.spans if term.column == column else ():
            # An encoder cuts a text in its own way, so a span counts for every word that it touches.
            covered = range(bisect_right(ends, start), bisect_left(starts, end))
            for at in covered:
                weights[at] += term.weight / len(term.spans) / len(covered)

    pieces, done = [], 0
    for (start, end), weight in zip(words, weights, strict=True):
        if weight:
            pieces += [(text[done:start], 0.0), (text[start:end], weight)]
            done = end
    return [piece for piece in (*pieces, (text[done:], 0.0)) if piece[0]]
