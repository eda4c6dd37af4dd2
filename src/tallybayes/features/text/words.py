"""Putting a text's feature weights into words: names, and places in the original text."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from ...kernels import Array, _core
from ..evidence import Contribution, Reasons

Token: TypeAlias = tuple[str, bool, int, int]  # Its text, whether it is negated, its start and end.


def phrase(words: Sequence[tuple[str, bool] | None]) -> str:
    """An n-gram's name. None is the start or end of the text."""
    name = " ".join(word[0] if word else "(end)" if at else "(start)" for at, word in enumerate(words))
    first = next((word for word in words if word), None)
    return f"{name} (negated)" if first and first[1] else name


def with_characters(
    words: Array, characters: Array, tokens: Sequence[Token], lengths: tuple[int, int]
) -> Array:
    """Add each character n-gram's weight to the word that it was cut from."""
    padded = np.array([min(len(token[0]), _core.WORD_CHARACTERS) + 2 for token in tokens], int)
    owners = np.repeat(
        np.arange(len(tokens)), sum((padded - n + 1).clip(0) for n in range(lengths[0], lengths[1] + 1))
    )
    return with_more(words, characters, owners)


def with_more(words: Array, more: Array, owners: Array) -> Array:
    """Add each weight to its owner among the words. NaN is unknown."""
    known = ~np.isnan(more)
    recognised = np.bincount(owners[known], minlength=len(words)) > 0
    return np.where(
        recognised, np.nan_to_num(words) + np.bincount(owners[known], more[known], len(words)), words
    )


def attribute(
    column: str, tokens: Sequence[Token], blocks: Sequence[Array], edges: bool, reasons: Reasons
) -> None:
    """`blocks[n]` has a weight for each run of n + 1 tokens; those of one name add up."""
    weights: dict[str, float] = {}
    spans: dict[str, list[tuple[int, int]]] = {}
    for extra, block in enumerate(blocks):
        padded: Sequence[Token | None] = [None, *tokens, None] if edges and extra else tokens
        for at, weight in enumerate(block.tolist()):
            if math.isnan(weight):
                continue
            run = padded[at : at + extra + 1]
            name, real = phrase([token and token[:2] for token in run]), [token for token in run if token]
            weights[name] = weights.get(name, 0.0) + weight
            spans.setdefault(name, []).append((real[0][2], real[-1][3]))
    reasons.contributions += [
        Contribution(column, name, weights[name], tuple(spans[name])) for name in weights
    ]
    reasons.ignored += dict.fromkeys(
        token[0] for token, unknown in zip(tokens, np.isnan(blocks[0]), strict=True) if unknown
    )
