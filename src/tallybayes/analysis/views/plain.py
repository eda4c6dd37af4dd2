"""Reprs, and the wording of figures and features that the HTML shares with them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import islice
from typing import TYPE_CHECKING

from ...errors import listing, quote

if TYPE_CHECKING:
    from ...model import NaiveBayes
    from ..evaluate import Evaluation
    from ..explain import Explanation


def model_repr(model: NaiveBayes) -> str:
    if (state := model._state) is None:
        return call_of(model)
    tally = state.tally
    sizes = (
        count(tally.class_weights.sum(), "row"),
        count(tally.schema.width or len(tally.schema.columns), "column"),
        count(len(tally.classes), "class", "classes"),
    )
    return f"{call_of(model)} <{', '.join(sizes)}>"


def explanation_repr(e: Explanation) -> str:
    against = "" if e.against is None else f" against {quote(e.against)}, margin {signed(e.margin)}"
    lines = [f"  {signed(weight):>8}  {name}" for name, weight in largest_terms(e)]
    lines += [f"  ignored: {listing(e.ignored, 8)}"] if e.ignored else []
    return "\n".join(map(_one_line, [f"{quote(e.label)} ({percent(e.confidence)}){against}", *lines]))


def evaluation_repr(e: Evaluation) -> str:
    lines = [f"  {name:<18}{value:>7}  {note}" for name, value, note in headline_figures(e)]
    lines += [
        f"  {quote(c.truth)} taken for {quote(c.answer)}: {count(c.rows, 'row')}" for c in e.confusions[:3]
    ]
    lines += [f"  Never learned: {listing(e.unseen, 5)}"] if e.unseen else []
    return "\n".join([f"Evaluation on {count(e.rows, 'row')}", *lines])


def percent(share: float) -> str:
    """Only none and all are shown as 0% and 100%."""
    return "<0.1%" if 0 < share < 0.0005 else ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def count(n: float, noun: str, plural: str = "") -> str:
    return f"{amount(n)} {noun if n == 1 else plural or noun + 's'}"


def short(value: object, most: int = 60) -> str:
    text = str(value)
    return text if len(text) <= most else text[: most - 1] + "…"


def amount(n: float) -> str:
    return f"{n:,.2f}".rstrip("0").removesuffix(".")


def signed(weight: float) -> str:
    return f"{weight:+.2f}" if abs(weight) < 1e4 else f"{weight:+.1e}"


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


_ON = {"tune": True, "interactions": True}


def call_of(model: NaiveBayes) -> str:
    def spelt(value: object) -> str:
        if not isinstance(value, Mapping):
            return quote(value)
        items = [f"{quote(key, 24)}: {quote(item, 40)}" for key, item in islice(value.items(), 3)]
        return "{" + ", ".join(items + ["…"] * (len(value) > 3)) + "}"

    params = model.get_params().items()
    given = [f"{name}={spelt(value)}" for name, value in params if value is not _ON.get(name)]
    return _one_line(f"{type(model).__name__}({', '.join(given)})")


def feature_name(column: str | None, feature: str, unnamed: Collection[str]) -> str:
    """Words do not say which column they are from, and a matrix's columns are bare numbers."""
    if column in unnamed:
        return f"{short(column, 30)}: {short(feature)}"
    numbered = column and column.isdecimal() and feature.partition(" ")[0] == column
    return short(f"column {feature}" if numbered else feature, 90)


def largest_terms(e: Explanation, most: int = 8) -> list[tuple[str, float]]:
    """The largest terms and then the rest as one, so that they still add up to the margin."""
    if e.against is None:
        return []
    unnamed = e.texts if len({term.column for term in e.contributions} - {None}) > 1 else {}
    shown = e.contributions[: most + (len(e.contributions) == most + 1)]
    terms = [(feature_name(term.column, term.feature, unnamed), term.weight) for term in shown]
    if rest := e.contributions[len(shown) :]:
        terms.append((f"{len(rest):,} smaller terms", sum(term.weight for term in rest)))
    return terms


def headline_figures(e: Evaluation) -> list[tuple[str, str, str]]:
    return [
        ("Accuracy", percent(e.accuracy), "95% interval {} to {}".format(*map(percent, e.interval))),
        ("Baseline", percent(e.baseline), "training's commonest class"),
        ("Log loss", f"{e.log_loss:.3f}", "lower is better"),
        ("Calibration error", percent(e.ece), "confidence against accuracy"),
        *([] if e.auc is None else [("ROC AUC", f"{e.auc:.3f}", "0.5 is chance")]),
    ]
