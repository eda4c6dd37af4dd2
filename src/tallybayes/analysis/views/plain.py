"""The one wording of figures, terms and features, which every front shares, and results as plain text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from ...errors import listing, quote, shell_word

if TYPE_CHECKING:
    from ...data.labels import Label
    from ...engine.state import State
    from ...features.evidence import Contribution, TopFeature
    from ..audit import Doubt
    from ..evaluate import Evaluation
    from ..explain import Explanation
    from ..measures import ClassScore
    from ..summary import Summary
    from ..tag_evaluation import TagEvaluation

MOST_LISTED = 10  # Of a long list of results, how many are displayed.
# Control characters, line separators, marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Figure(NamedTuple):
    name: str
    value: str
    note: str


class TextTable(NamedTuple):
    """Cells that are already worded, for a front to lay out."""

    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int  # How many of the first columns hold words. The others hold figures, and align right.
    total: int = 0  # How many rows there were to choose from, if these are not all.


# Values.


def printable(value: object) -> str:
    """With escapes, so that users' text cannot start a line of its own or send codes to a terminal."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def percent(share: float) -> str:
    """Only none and all are shown as 0% and 100%."""
    return "<0.1%" if 0 < share < 0.0005 else ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def amount(n: float) -> str:
    return f"{n:,.2f}".rstrip("0").removesuffix(".")


def count(n: float, noun: str, plural: str = "") -> str:
    return f"{amount(n)} {noun if n == 1 else plural or noun + 's'}"


def signed(weight: float) -> str:
    return f"{weight:+.2f}" if abs(weight) < 1e4 else f"{weight:+.1e}"


def short(value: object, most: int = 60) -> str:
    text = str(value)
    return text if len(text) <= most else text[: most - 1] + "…"


def some(items: Sequence[str], most: int) -> str:
    """The first few, and how many more there are."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(short, items[:most])) + rest


def column_name(column: str) -> str:
    """A matrix's columns are named by bare numbers."""
    return f"column {column}" if column.isdecimal() else short(column)


# Explanations and telling features.


def terms(e: Explanation, most: int = 8) -> list[tuple[str, float]]:
    """The names and weights of the largest terms and then the rest as one, which add up to the margin."""
    if not e.has_terms:
        return []
    # A line for the rest is no shorter than one last term.
    shown = e.contributions if len(e.contributions) <= most + 1 else e.contributions[:most]
    has_one_column = len({term.column for term in e.contributions} - {None}) == 1

    def name(term: Contribution) -> str:
        if term.column is None or not (term.column in e.texts or term.column in e.pictures):
            return _cell_name(term.column, term.feature)
        if needs_name(e, term.column) or not has_one_column:
            return _name_within(term.column, term.feature, bool(term.spans), needs_name(e, term.column))
        return short(term.feature, 90)

    named = [(name(term), term.weight) for term in shown]
    if rest := e.contributions[len(shown) :]:
        named.append((f"{len(rest):,} smaller terms", sum(term.weight for term in rest)))
    return named


def needs_name(e: Explanation, text: str) -> bool:
    """Whether a text is shown with its name: if it is part of a column, or one of several and not "text"."""
    return text in e.parts or (len(e.texts) > 1 and text != "text")


def top_name(top: TopFeature, summary: Summary) -> str:
    """A telling feature's name, in the words that an explanation would use."""
    columns, free_form = summary.details.columns, summary.details.free_form
    if top.column not in columns and not top.column.isdecimal():  # It is from a part of a column.
        return _name_within(top.column, top.feature, is_words=True, names_text=True)
    if top.column in free_form and len(columns) > 1 and not top.feature.startswith(f"{top.column} "):
        is_words, texts = free_form[top.column] == "string", list(free_form.values()).count("string")
        return _name_within(top.column, top.feature, is_words, texts > 1 and top.column != "text")
    return _cell_name(top.column, top.feature)


def _cell_name(column: str | None, feature: str) -> str:
    """For a feature such as "age = 31", which begins with its column's name."""
    numbered = column and column.isdecimal() and feature.partition(" ")[0] == column
    return short(f"column {feature}" if numbered else feature, 90)


def _name_within(column: str, feature: str, is_words: bool, names_text: bool) -> str:
    """For a feature inside a text or an image, beside other columns.

    Words go in quotes, and are followed by their column only with `names_text`. Anything else always is.
    """
    where = f" in {short(column, 30)}"
    if not is_words:
        return short(feature) + where
    words, negated, _ = feature.partition(" (negated)")
    return f"“{short(words)}”{negated}{where if names_text else ''}"


# Figures.


def figures(
    values: Mapping[str, Any], *, lopsided: bool, rarer: Label, chance: float, accuracy_note: str
) -> list[Figure]:
    """Those of an evaluation's or an estimate's values that are known, the most telling first.

    `chance` is the rarer class's share of the rows, which is the average precision of guessing.
    """
    wording = {
        "accuracy": ("Accuracy", percent, accuracy_note),
        "baseline": ("Baseline", percent, "always training's commonest class"),
        "balanced_accuracy": ("Balanced accuracy", percent, "the classes' mean recall"),
        "mean_absolute_error": ("Mean absolute error", "{:.2f}".format, "how far answers are from labels"),
        "log_loss": ("Log loss", "{:.3f}".format, "lower is better"),
        "ece": ("Calibration error", percent, "confidence against accuracy"),
        "auc": ("ROC AUC", "{:.3f}".format, "0.5 is chance"),
        "average_precision": (
            "Average precision",
            percent,
            f"of {quote(rarer, 30)}; {percent(chance)} is chance",
        ),
        "lift": ("Lift", "{:.1f}×".format, "in the riskiest tenth of rows"),
    }
    leading = ["average_precision", "lift", "auc", "balanced_accuracy"] if lopsided else []
    usual = [key for key in wording if key not in leading and key != "lift"]
    chosen = [(wording[key], values[key]) for key in leading + usual if values.get(key) is not None]
    return [Figure(name, spell(value), note) for (name, spell, note), value in chosen]


def headline_figures(e: Evaluation | TagEvaluation) -> list[Figure]:
    if e.tagged:
        return tag_figures(vars(e))
    interval = "95% interval {} to {}".format(*map(percent, e.interval))
    chance = e.precision_recall[-1].precision if e.precision_recall else 0
    return figures(vars(e), lopsided=e.lopsided, rarer=e.rarer, chance=chance, accuracy_note=interval)


def tag_figures(values: Mapping[str, Any]) -> list[Figure]:
    """Those of a tagger's figures that an evaluation or an estimate has."""
    wording = {
        "micro_f1": ("Micro-F1", percent, "over all the rows' tags together"),
        "macro_f1": ("Macro-F1", percent, "the tags' mean F1, so rare ones count as much"),
        "precision": ("Precision", percent, "the given tags that are right"),
        "recall": ("Recall", percent, "the true tags that are given"),
        "precision_at_1": ("Precision at 1", percent, "how often the likeliest tag is right"),
        "exact_match": ("Exact match", percent, "rows with all their tags and no other"),
        "log_loss": ("Log loss", "{:.3f}".format, "summed over the tags; lower is better"),
        "ece": ("Calibration error", percent, "of probabilities from 5% up"),
    }
    return [
        Figure(name, spell(values[key]), note)
        for key, (name, spell, note) in wording.items()
        if key in values
    ]


def flagging(e: Evaluation) -> TextTable:
    """What it takes to find more and more of the rarer class. It has no rows unless there are two classes."""
    cuts = dict.fromkeys(
        next(cut for cut in e.precision_recall if cut.recall >= recall - 1e-9)
        for recall in (0.1, 0.3, 0.5, 0.7, 0.8, 0.9)
        if e.precision_recall
    )
    rows = [
        (f"{c.recall:.0%}", percent(c.precision), percent(c.share), f"{c.lift:.1f}×", f"{c.threshold:.3g}")
        for c in cuts
    ]
    return TextTable(["Recall", "Precision", "Flagged", "Lift", "Threshold"], rows, words=0)


def class_scores(e: Evaluation | TagEvaluation, listed: Sequence[ClassScore]) -> TextTable:
    rows = [(str(s.label), amount(s.rows), *map(percent, (s.precision, s.recall, s.f1))) for s in listed]
    head = ["Tag" if e.tagged else "Class", "Rows", "Precision", "Recall", "F1"]
    return TextTable(head, rows, words=1, total=len(e.per_class))


def notable_scores(e: Evaluation | TagEvaluation, most: int) -> tuple[list[ClassScore], str]:
    """The classes to list, and if those are not all, a sentence on how they were chosen."""
    if len(e.per_class) <= most:
        return e.per_class, ""
    with_rows = [score for score in e.per_class if score.rows]
    if e.tagged:  # The weakest of many tags are always those with a row or two.
        return sorted(with_rows, key=lambda score: -score.rows)[:most], "The commonest tags come first."
    return sorted(with_rows, key=lambda score: score.f1)[:most], "The weakest classes come first."


def confusions(e: Evaluation, most: int) -> TextTable:
    rows = [(str(c.truth), str(c.answer), amount(c.rows)) for c in e.confusions[:most]]
    return TextTable(["Label", "Taken for", "Rows"], rows, words=2, total=len(e.confusions))


def never_learned(unseen: Iterable[Label], *, tagged: bool) -> str:
    if tagged:
        return f"The model never learned these tags, so they count as missed: {listing(unseen)}."
    return f"The model never learned these labels, so their rows count as mistakes: {listing(unseen)}."


def how_to_flag(label: Label) -> str:
    return (
        f"Few rows get the answer {quote(label)}, which is rare. To find them, flag by recall or precision: "
        f"decide(X, flag={quote(label)}, recall=0.8), or predict --flag {shell_word(short(label))} "
        "--recall 0.8."
    )


def evaluated_on(e: Evaluation | TagEvaluation) -> str:
    if e.learned:
        return f"{count(e.rows, 'training row')}, each scored as if it had not been learned"
    return count(e.rows, "row")


def doubts_table(doubts: Sequence[Doubt]) -> TextTable:
    rows = [
        (f"{d.row}", short(d.label), short(d.suggestion), percent(d.confidence), percent(d.label_probability))
        for d in doubts[:MOST_LISTED]
    ]
    head = ["Row", "Label", "Suggestion", "Confidence", "Label's probability"]
    return TextTable(head, rows, words=3, total=len(doubts))


# Results as text.


def constructor_call(name: str, parameters: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    """How a model was made, without the parameters that are None or have their default."""

    def spelt(value: object) -> str:
        if not isinstance(value, Mapping):
            return quote(value)
        items = [f"{quote(key, 24)}: {quote(item, 40)}" for key, item in islice(value.items(), 3)]
        return "{" + ", ".join(items + ["…"] * (len(value) > 3)) + "}"

    given = [f"{key}={spelt(value)}" for key, value in parameters.items() if value is not defaults.get(key)]
    return joined([f"{name}({', '.join(given)})"])


def model_repr(call: str, state: State | None) -> str:
    if state is None:
        return call
    tally = state.tally
    sizes = (
        count(tally.rows, "row"),
        count(tally.schema.width or len(tally.schema.columns), "column"),
        class_count(state),
    )
    return f"{call} <{', '.join(sizes)}>"


def class_count(state: State) -> str:
    n = len(state.tally.classes)
    return count(max(n - 1, 0), "tag") if state.tally.schema.tagged else count(n, "class", "classes")


def explanation_repr(e: Explanation) -> str:
    ignored = [f"  ignored: {listing(e.ignored, 8)}"] if e.ignored else []
    return joined([*_explanation_lines(e, 8), *ignored])


def explanations_repr(explanations: Sequence[Explanation]) -> str:
    if len(explanations) <= 1:
        return repr(list(explanations))
    shown = [joined(_explanation_lines(e, 4)) for e in explanations[:MOST_LISTED]]
    return "\n".join([*shown, *_and_more(len(shown), len(explanations))])


def evaluation_repr(e: Evaluation | TagEvaluation) -> str:
    lines = [f"Evaluation on {evaluated_on(e)}", *figure_lines(headline_figures(e))]
    for c in [] if e.tagged else e.confusions[:3]:
        lines.append(f"  {quote(c.truth)} taken for {quote(c.answer)}: {count(c.rows, 'row')}")
    if e.unseen:
        lines.append(f"  Never learned: {listing(e.unseen, 5)}")
    if not e.tagged and e.has_rare_class:
        lines += [f"Flagging {quote(e.rarer)}", *(f"  {line}" for line in aligned(flagging(e)))]
    return joined(lines)


def doubts_repr(doubts: Sequence[Doubt]) -> str:
    return joined(aligned(doubts_table(doubts))) or "[]"


def _explanation_lines(e: Explanation, most: int) -> list[str]:
    title = f"{quote(e.label)} ({percent(e.confidence)})"
    if e.is_tag:
        title += f", log-odds {signed(e.margin)}"
    elif e.against is not None:
        title += f" against {quote(e.against)}, margin {signed(e.margin)}"
    return [title, *(f"  {signed(weight):>8}  {name}" for name, weight in terms(e, most))]


def figure_lines(shown: Iterable[Figure]) -> list[str]:
    return [f"  {name:<20}{value:>7}  {note}".rstrip() for name, value, note in shown]


def aligned(table: TextTable) -> list[str]:
    if not table.rows:
        return []
    rows = [table.head, *table.rows] if table.head else table.rows
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    pads = [str.ljust] * table.words + [str.rjust] * (len(widths) - table.words)
    lines = [
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip()
        for row in rows
    ]
    return [*lines, *_and_more(len(table.rows), table.total)]


def _and_more(shown: int, total: int) -> list[str]:
    return [f"and {total - shown:,} more"] if total > shown else []


def joined(lines: Iterable[str]) -> str:
    return "\n".join(map(printable, lines))
