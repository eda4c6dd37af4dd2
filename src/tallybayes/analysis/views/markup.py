"""HTML for notebooks and the report. Users' text is escaped wherever it enters a tag."""

from __future__ import annotations

import html
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from ...errors import listing
from ..highlight import segments
from . import plain, summary_wording
from .plain import MOST_LISTED, amount, count, percent, short, signed

if TYPE_CHECKING:
    from ...data.labels import Label
    from ...features.evidence import TopFeature
    from ..audit import Doubt
    from ..evaluate import Evaluation
    from ..explain import Explanation
    from ..measures import ClassScore
    from ..summary import Summary
    from ..tag_evaluation import TagEvaluation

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
.tb-figures:has(> :nth-child(7)) > div { flex-basis: max(9em, 21%) }
.tb-figures b { display: block; font-size: 1.8em; line-height: 1.25; font-weight: 600 }
.tb .tb-text { white-space: pre-wrap; line-height: 1.75; max-height: 18em; overflow-y: auto }
.tb .tb-part { max-height: 5.6em; margin: .3em 0; padding-top: .3em; border-top: 1px solid #8883 }
.tb-text span { padding: .12em .05em; border-radius: 3px }
.tb-chip { display: inline-block; margin: .15em 0; padding: .05em .5em; border-radius: 4px }
.tb-cards { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(20em, 100%), 1fr)); gap: .7em }
.tb-cards > div { min-width: 0; padding: .2em 1em; border: 1px solid #8884; border-radius: 8px }
.tb-bar { display: block; width: 6em }
.tb-bar span { display: block; height: .7em; border-radius: 2px }
"""


# Notebook views.


def model_html(
    constructor_call: str,
    summary: Summary | None,
    features: Mapping[Label, Sequence[TopFeature]] | None = None,
) -> str:
    """`features` are the telling ones of the classes to list. A model without a summary is not trained."""
    call = _tag("p", _tag("code", constructor_call))
    if summary is None:
        return _view(call, _note("Not trained yet."))
    sizes = dict(zip(summary.classes, summary.class_rows, strict=True))
    rows = [
        (short(label), amount(sizes[label]), telling(tops, summary))
        for label, tops in (features or {}).items()
    ]
    classes = _table(["Class", "Rows", "Most telling"], rows, numbers=[1], total=len(sizes) if rows else 0)
    return _view(call, _summary(summary), classes)


def summary_html(summary: Summary) -> str:
    return _view(_summary(summary))


def explanation_html(e: Explanation) -> str:
    return _view(verdict(e), reasons(e), _note(f"Ignored: {listing(e.ignored, 8)}") if e.ignored else "")


def explanations_html(explanations: Sequence[Explanation]) -> str:
    if len(explanations) == 1:
        return explanation_html(explanations[0])
    cards = [_tag("div", verdict(e), reasons(e, 5)) for e in explanations[:MOST_LISTED]]
    more = f"The first {len(cards)} of " if len(explanations) > len(cards) else ""
    return _view(
        _tag("div", *cards, class_="tb-cards"), _note(more + count(len(explanations), "explanation"))
    )


def evaluation_html(e: Evaluation | TagEvaluation) -> str:
    parts: list[str] = [_tag("p", _tag("b", f"Evaluation on {plain.evaluated_on(e)}")), headline(e)]
    if not e.tagged and e.has_rare_class:
        parts += [_tag("p", "Flagging ", _tag("b", short(e.rarer))), table(plain.flagging(e))]
    listed, how_chosen = plain.notable_scores(e, _MOST_ROWS)
    parts += [_note(how_chosen) if how_chosen else "", scores_table(e, listed)]
    return _view(*parts, "" if e.tagged else table(plain.confusions(e, 5), 60))


def doubts_html(doubts: Sequence[Doubt]) -> str:
    title = _tag("p", _tag("b", f"{count(len(doubts), 'label')} in doubt"))
    return _view(title, table(plain.doubts_table(doubts)))


def _summary(summary: Summary) -> Html:
    facts = [(_tag("b", name), value) for name, value in summary_wording.facts(summary)]
    return _join(
        _table([], facts),
        _tag("p", _tag("b", "Estimate")) if summary.estimate else "",
        _figures(summary_wording.figures(summary)),
        _note(" ".join(summary_wording.notes(summary))),
        table(summary_wording.sorts(summary)),
        table(summary_wording.periods(summary)),
        table(summary_wording.decisions(summary)),
        table(summary_wording.importances(summary, _MOST_ROWS)),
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


def headline(e: Evaluation | TagEvaluation) -> Html:
    unseen = _tag("p", plain.never_learned(e.unseen, tagged=e.tagged)) if e.unseen else ""
    return _join(_figures(plain.headline_figures(e)), unseen)


def verdict(e: Explanation) -> Html:
    if e.is_tag:
        return chance(e)
    answer = _join(_chip(short(e.label), 0.6), _tag("b", percent(e.confidence)))
    if e.against is None:
        return _tag("p", answer, _tag("small", " the only class"))
    return _tag("p", answer, _tag("small", " rather than "), _chip(short(e.against), -0.6))


def chance(e: Explanation) -> Html:
    """For an explanation toward a class that need not be the answer."""
    return _tag(
        "p", _tag("b", percent(e.confidence)), _tag("small", " chance of "), _chip(short(e.label), 0.6)
    )


def reasons(e: Explanation, most: int = 8) -> Html:
    """The texts with their words coloured, and the largest terms."""
    terms = plain.terms(e, most)
    largest = max((abs(weight) for _, weight in terms), default=0) or 1
    rows = [(name, bar(weight / largest, centred=True), signed(weight)) for name, weight in terms]
    total = _tag("b", "Log-odds"), "", _tag("b", signed(e.margin))
    return _join(
        *(_coloured(e, column) for column, text in e.texts.items() if text),
        _table([], [*rows, total], numbers=[2]) if terms else "",
    )


def telling(tops: Sequence[TopFeature], summary: Summary) -> Html:
    """A class's telling features, the strongest first."""
    chips = (
        _chip(
            plain.top_name(top, summary),
            0.35 * top.strength / tops[0].strength,
            f"Probability {top.probability:.2g} in this class, {top.elsewhere:.2g} in the others",
        )
        for top in tops
    )
    return _join(*chips)


def table(shown: plain.TextTable, longest_cell: int = 200) -> Html:
    rows = [[_breakable(cell, longest_cell) for cell in row] for row in shown.rows]
    return _table(shown.head, rows, numbers=range(shown.words, len(shown.head)), total=shown.total)


def scores_table(
    e: Evaluation | TagEvaluation, listed: Sequence[ClassScore], features: Mapping[Label, Html] | None = None
) -> Html:
    """With `features`, each class's telling ones stand in a last column."""
    scores = plain.class_scores(e, listed)
    head, rows = list(scores.head), [[_breakable(cell, 60) for cell in row] for row in scores.rows]
    if features:
        head.append("Most telling")
        rows = [[*row, features.get(score.label, Html())] for row, score in zip(rows, listed, strict=True)]
    return _table(head, rows, numbers=range(scores.words, len(scores.head)), total=scores.total)


def _coloured(e: Explanation, column: str) -> Html:
    pieces = segments(e, column)
    # The floor keeps a text of nothing but weak words pale.
    strongest = max([0.5, *(abs(weight) for _, weight in pieces)])
    # A long text's evidence is spread over many small terms, so its sum says more than the largest of them.
    total = sum(term.weight for term in e.contributions if term.column == column)
    shown: list[str] = [_tag("small", f"{short(column)} ({signed(total)}): ")] * plain.needs_name(e, column)
    room = _MOST_CHARACTERS // len(e.texts)
    for piece, weight in pieces:
        # An underline tells "against" without colour.
        style = tint(weight / strongest) + ";text-decoration:underline dotted" * (weight < -0.1 * strongest)
        shown.append(
            _tag("span", piece[:room], style=style, title=signed(weight)) if weight else piece[:room]
        )
        if (room := room - len(piece)) < 0:
            shown.append(_tag("small", f"… ({count(len(e.texts[column]), 'character')} in all)"))
            break
    return _tag("p", *shown, class_="tb-text" + " tb-part" * (column in e.parts), dir="auto")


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

    made = _tag("table", line("th", head), *(line("td", row) for row in rows), class_="tb-table")
    return _join(made if rows else "", _note(f"and {total - len(rows):,} more") if total > len(rows) else "")


def _breakable(text: str, most: int) -> Html:
    """Browsers do not break a line at an underscore unless told that they may."""
    return Html(html.escape(short(text, most)).replace("_", "_<wbr>"))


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
