"""Tuning's estimates as the plain values that `summary().estimate` has, with words for each sort of row."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from ..engine.holdout import Holdout, Link, Sort
from ..engine.settings import Settings
from ..errors import listing, quote


def as_dict(settings: Settings) -> dict[str, Any]:
    """The expected sort of row's figures, and `known`, `new` and `sorts` if there are several sorts.

    Empty if there is no estimate.
    """
    holdout, expected = settings.holdout, settings.holdout.expected
    figures = {
        sort: _described(own, holdout, sort) for sort, own in settings.by_sort.items() if _figures(own)
    }
    if len(figures) < 2 or expected not in figures:
        return figures.get(expected, {})
    known, newest = min(figures), max(figures)  # Sorts are in order of how much about a row is new.
    both = {"known": figures[known], "new": figures[newest if expected == known else expected]}
    return figures[expected] | both | {"sorts": list(figures.values())}


def _figures(settings: Settings) -> dict[str, Any]:
    if settings.tagging and settings.tagging.estimate:
        return asdict(settings.tagging.estimate) | {"cut": settings.tagging.cut}
    if not settings.estimate:
        return {}
    figures = asdict(settings.estimate)
    return figures | {"range": list(figures["range"]), "periods": list(figures["periods"])}


def _described(settings: Settings, holdout: Holdout, sort: Sort) -> dict[str, Any]:
    """The figures of one sort of row, with how its rows were held out."""
    hidden = [link for link in holdout.hidden_links(sort) if link.by != "copies"]
    by: str | None
    if sort.later and holdout.time:
        how, by = "time", holdout.time
        scored = f"the latest by {quote(by)}, scored from earlier rows alone"
    elif hidden:
        by = hidden[-1].columns[0] if len(hidden[-1].columns) == 1 else None
        how, scored = "groups", f"each scored as if {_group_words(hidden[-1])} had not been learned"
    else:
        how, by, scored = "rows", None, "each scored as if it had not been learned"
    words = {"held_out": how, "held_out_by": by, "scored": scored, "rows": _sort_words(holdout, sort)}
    return _figures(settings) | words


def _group_words(link: Link) -> str:
    if link.by == "key":
        return f"rows with its {listing(link.columns, 3)}"
    if link.by == "words":
        return f"rows with much the same {listing(link.columns)}"
    return "its group" if link.by == "groups" else "rows with nearly its numbers"


def _sort_words(holdout: Holdout, sort: Sort) -> str:
    """Words that complete "for rows"."""
    links, words = holdout.links, []
    if sort.new_links:
        words.append(_link_words(links[sort.new_links - 1], known=False))
    if sort.new_links < len(links):
        words.append(_link_words(links[sort.new_links], known=True))
    if holdout.clock:
        words.append(
            f"{'outside' if sort.later else 'within'} the learned range of {quote(holdout.clock, 30)}"
        )
    return ", ".join(words) or "like the training rows"


def _link_words(link: Link, known: bool) -> str:
    if link.by in ("key", "words"):
        return f"with a {'known' if known else 'new'} {listing(link.columns, 2)}"
    if link.by == "copies":
        return "that were learned" if known else "that are new"
    return "of new groups" if link.by == "groups" else f"{'near a' if known else 'near no'} learned row"
