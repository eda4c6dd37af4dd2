"""HTML for notebooks and the report. Users' text is escaped wherever it enters a tag."""

from __future__ import annotations

import html
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

from ...errors import InputError, listing
from ...features import Text
from ..explain import top_features
from ..highlight import segments
from ..summary import summarise
from .plain import (
    amount,
    call_of,
    count,
    feature_name,
    headline_figures,
    largest_terms,
    percent,
    short,
    signed,
)

if TYPE_CHECKING:
    from ...engine.predictor import Predictor
    from ...model import NaiveBayes
    from ..evaluate import ClassScore, Evaluation
    from ..explain import Explanation

# Blue and orange stay apart in each common kind of colour blindness.
FOR, AGAINST = "#2b83d6", "#ee8511"
_MOST_ROWS = 12
_MOST_CHARACTERS = 5000

# Colours are translucent and text inherits its own, so light and dark themes need no rules of their own.
STYLE = """
.tb { line-height: 1.45; overflow-wrap: anywhere; font-variant-numeric: tabular-nums }
.tb p { margin: .6em 0 }
.tb small { opacity: .72; font-size: .87em; font-weight: normal }
.tb .tb-table { border-collapse: collapse; table-layout: auto; margin: .6em 0; font-size: .93em }
.tb .tb-table tr { background: none; border-bottom: 1px solid #8883 }
.tb .tb-table :is(th, td) { padding: .3em .9em .3em 0; text-align: left; unicode-bidi: isolate }
.tb .tb-table th { font-weight: 600; opacity: .72; white-space: nowrap }
.tb .tb-table .tb-number { text-align: right; white-space: nowrap }
.tb-figures { display: flex; flex-wrap: wrap; gap: .7em; margin: .7em 0 }
.tb-figures > div { flex: 1 1 9em; padding: .7em 1em; border: 1px solid #8884; border-radius: 8px }
.tb-figures b { display: block; font-size: 1.8em; line-height: 1.25; font-weight: 600 }
.tb .tb-text { white-space: pre-wrap; line-height: 1.75; max-height: 18em; overflow-y: auto }
.tb-text span { padding: .12em .05em; border-radius: 3px }
.tb-chip { display: inline-block; margin: .15em 0; padding: .05em .5em; border-radius: 4px }
.tb-bar { display: block; width: 6em }
.tb-bar span { display: block; height: .7em; border-radius: 2px }
"""


# Notebook views.


def model_html(model: NaiveBayes) -> str:
    call = _tag("p", _tag("code", call_of(model)))
    with model._reading:
        if model._state is None:
            return _view(call, _note("Not trained yet."))
        summary = summarise(model._state)
        sizes = summary["class_rows"]
        largest = sorted(range(len(sizes)), key=lambda at: -sizes[at])[:_MOST_ROWS]
        features = dict.fromkeys(largest, Html())
        with suppress(InputError):  # A model without rows, or with bad priors, can still be shown.
            features = {at: telling(model._current_predictor(), at, 6) for at in largest}
    figures = [
        ("Rows", amount(summary["rows"]), "decayed" if summary["decayed"] else "learned"),
        ("Classes", amount(len(sizes)), ""),
        ("Features", amount(summary["features"]), "pruned" if summary["pruned"] else "counted"),
    ]
    if estimate := summary["estimate"]:
        note = f"baseline {percent(estimate['baseline'])}"
        figures.append(("Estimated accuracy", percent(estimate["accuracy"]), note))
    classes = [(short(summary["classes"][at]), amount(sizes[at]), features[at]) for at in sorted(largest)]
    return _view(
        call,
        _figures(figures),
        _table(["Class", "Rows", "Most telling"], classes, numbers=[1], total=len(sizes)),
        columns_table(summary, _MOST_ROWS),
    )


def explanation_html(e: Explanation) -> str:
    return _view(verdict(e), reasons(e))


def evaluation_html(e: Evaluation) -> str:
    weakest = sorted(e.per_class, key=lambda score: score.f1) if len(e.per_class) > _MOST_ROWS else []
    return _view(
        _tag("p", _tag("b", f"Evaluation on {count(e.rows, 'row')}")),
        headline(e),
        _note("The weakest classes come first.") if weakest else "",
        scores_table((weakest or e.per_class)[:_MOST_ROWS], len(e.per_class)),
        confusions_table(e, 5),
    )


# Pieces that the report uses too.


class Html(str):
    """Markup in which users' text is already escaped. Jinja knows it by `__html__`."""

    def __html__(self) -> str:
        return self


def writable(text: str) -> str:
    """Without the control characters and lone surrogates that HTML and UTF-8 cannot hold."""
    return re.sub(r"[\0-\x08\x0b\x0e-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)


def tint(share: float) -> str:
    """A background for evidence from -1 to 1, pale enough for dark or light text."""
    return f"background:{FOR if share >= 0 else AGAINST}{round(150 * min(abs(share), 1) ** 0.7):02x}"


def bar(share: float, *, centred: bool = False) -> Html:
    """A centred bar runs left, in orange, for a negative share."""
    width = abs(share) * (50 if centred else 100)
    left = 50 - width * (share < 0) if centred else 0
    style = f"margin-left:{left:.0f}%;width:{width:.0f}%;background:{FOR if share >= 0 else AGAINST}"
    return _tag("span", _tag("span", style=style), class_="tb-bar")


def headline(e: Evaluation) -> Html:
    unseen = f"The model never learned these labels, so their rows count as mistakes: {listing(e.unseen)}."
    return _join(_figures(headline_figures(e)), _tag("p", unseen) if e.unseen else "")


def verdict(e: Explanation) -> Html:
    answer = _join(_chip(short(e.label), 0.6), _tag("b", percent(e.confidence)))
    if e.against is None:
        return _tag("p", answer, _tag("small", " the only class"))
    return _tag("p", answer, _tag("small", " rather than "), _chip(short(e.against), -0.6))


def reasons(e: Explanation, most: int = 8) -> Html:
    """The texts with their words coloured, and the largest terms."""
    terms = largest_terms(e, most)
    largest = max((abs(weight) for _, weight in terms), default=0) or 1
    rows = [(name, bar(weight / largest, centred=True), signed(weight)) for name, weight in terms]
    total = _tag("b", "Log-odds"), "", _tag("b", signed(e.margin))
    return _join(
        *(_coloured(e, column) for column in e.texts),
        _table([], [*rows, total], numbers=[2]) if terms else "",
        _note(f"Ignored: {listing(e.ignored, 8)}") if e.ignored else "",
    )


def telling(predictor: Predictor, label: int, n: int) -> Html:
    kinds = predictor.tally.schema.kinds()
    unnamed = {name for name, kind in kinds.items() if isinstance(kind, Text) and len(kinds) > 1}
    tops = top_features(predictor, label, n)
    return _join(
        *(
            _chip(
                feature_name(top.column, top.feature, unnamed),
                0.35 * top.strength / tops[0].strength,
                f"Probability {top.probability:.2g} in this class, {top.elsewhere:.2g} in the others",
            )
            for top in tops
        )
    )


def scores_table(
    scores: Sequence[ClassScore], total: int, features: Mapping[Any, Html] | None = None
) -> Html:
    head = ["Class", "Rows", "Precision", "Recall", "F1"]
    rows = [[_name(s.label), amount(s.rows), *map(percent, (s.precision, s.recall, s.f1))] for s in scores]
    if features:
        head.append("Most telling")
        rows = [[*row, features.get(score.label, "")] for row, score in zip(rows, scores, strict=True)]
    return _table(head, rows, numbers=[1, 2, 3, 4], total=total)


def confusions_table(e: Evaluation, most: int) -> Html:
    rows = [(_name(c.truth), _name(c.answer), amount(c.rows)) for c in e.confusions[:most]]
    return _table(["Label", "Taken for", "Rows"], rows, numbers=[2], total=len(e.confusions))


def columns_table(summary: dict[str, Any], most: int) -> Html:
    rows = [
        (
            _name(name),
            f"date, {kind}" if name in summary["dates"] else kind,
            _tag("small", ", ".join(f"{key}={value}" for key, value in summary["options"][name].items())),
        )
        for name, kind in islice(summary["columns"].items(), most)
    ]
    return _table(["Column", "Kind", "Options"], rows, total=len(summary["columns"]))


def _coloured(e: Explanation, column: str) -> Html:
    pieces = segments(e, column)
    # The floor keeps a text of nothing but weak words pale.
    strongest = max([0.5, *(abs(weight) for _, weight in pieces)])
    shown: list[str] = [_tag("small", f"{short(column)}: ")] if len(e.texts) > 1 else []
    room = _MOST_CHARACTERS
    for piece, weight in pieces:
        # An underline tells "against" without colour.
        style = tint(weight / strongest) + ";text-decoration:underline dotted" * (weight < -0.1 * strongest)
        shown.append(
            _tag("span", piece[:room], style=style, title=signed(weight)) if weight else piece[:room]
        )
        if (room := room - len(piece)) < 0:
            shown.append(_tag("small", f"… ({count(len(e.texts[column]), 'character')} in all)"))
            break
    return _tag("p", *shown, class_="tb-text", dir="auto")


def _figures(figures: Iterable[tuple[str, str, str]]) -> Html:
    tiles = (_tag("div", name, _tag("b", value), _tag("small", note)) for name, value, note in figures)
    return _tag("div", *tiles, class_="tb-figures")


def _table(
    head: Sequence[str], rows: Sequence[Sequence[str]], *, numbers: Collection[int] = (), total: int = 0
) -> Html:
    """`numbers` are the columns to align right; `total` is how many rows there were to choose from."""

    def line(cell: str, values: Sequence[str]) -> Html:
        cells = (_tag(cell, value, class_="tb-number" * (at in numbers)) for at, value in enumerate(values))
        return _tag("tr", *cells) if values else Html()

    table = _tag("table", line("th", head), *(line("td", row) for row in rows), class_="tb-table")
    return _join(table if rows else "", _note(f"and {total - len(rows):,} more") if total > len(rows) else "")


def _name(label: object) -> Html:
    """Browsers do not break a line at an underscore unless told that they may."""
    return Html(html.escape(short(label)).replace("_", "_<wbr>"))


def _chip(text: str, share: float, title: str = "") -> Html:
    return _join(_tag("bdi", text, class_="tb-chip", style=tint(share), title=title), " ")


def _note(text: str) -> Html:
    return _tag("p", _tag("small", text))


def _view(*parts: str) -> str:
    # Without these classes, Jupyter would typeset whatever stands between two dollar signs.
    classes = "tb tex2jax_ignore mathjax_ignore"
    return writable(_tag("div", _tag("style", Html(STYLE)), *parts, class_=classes, style="max-width:60em"))


def _tag(name: str, *children: str, **attributes: str) -> Html:
    spelt = "".join(
        f' {key.rstrip("_")}="{html.escape(value)}"' for key, value in attributes.items() if value
    )
    return Html(f"<{name}{spelt}>{_join(*children)}</{name}>")


def _join(*parts: str) -> Html:
    return Html("".join(part if isinstance(part, Html) else html.escape(part) for part in parts))
