"""A summary in words and tables, which the terminal, notebooks and the report lay out in their own ways."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from ...errors import quote
from . import plain
from .plain import Figure, TextTable, amount, count, percent, some

if TYPE_CHECKING:
    from ..summary import Summary


def as_text(summary: Summary) -> str:
    blocks = [
        plain.aligned(TextTable([], list(facts(summary)), words=2)),
        ["Estimate", *plain.figure_lines(figures(summary))] if summary.estimate else [],
        notes(summary),
        *map(plain.aligned, (sorts(summary), periods(summary), decisions(summary), importances(summary, 15))),
    ]
    return "\n\n".join(filter(None, map(plain.joined, blocks)))


def facts(summary: Summary) -> Iterator[tuple[str, str]]:
    """What the model is, as names and values."""
    details, estimate, priors = summary.details, summary.estimate, summary.priors
    yield "Rows", amount(summary.rows)
    if estimate and "duplicates" in estimate:
        about = "" if estimate["duplicates_exact"] else "about "
        yield "Duplicates", f"{about}{estimate['duplicates']:,} in the rows that it was tuned on"
    if details.target:
        yield "Target", details.target
    by_size = sorted(zip(summary.classes, summary.class_rows, strict=True), key=lambda pair: -pair[1])
    shares = [f"{label} ({percent(size / (summary.rows or 1))})" for label, size in by_size]
    name = "Tags" if details.tagged else "Classes"
    yield name, f"{len(shares):,}: {some(shares, 6 if len(shares) <= 6 else 3)}".rstrip(": ")
    if details.tagged:
        always = ", and always the likeliest" if details.always_tags else ""
        yield "Gives", f"tags from a probability of {details.cut:.2f}{always}"
    if isinstance(priors, Mapping):
        yield "Priors", some([f"{label} ({prior})" for label, prior in priors.items()], 6)
    elif priors is not None:
        yield "Priors", str(priors)
    by_kind = defaultdict(list)
    for name, kind in details.columns.items():
        by_kind["date" if name in details.dates else kind].append(name)
    for at, (kind, names) in enumerate(by_kind.items()):
        yield "" if at else "Columns", f"{kind}: {some(names, 12)}"
    if derived := details.derived:
        parts = [kind if len(each) == 1 else f"{kind} ({len(each)})" for kind, each in derived.items()]
        yield "Interactions", ", ".join(parts)
    yield "Features", amount(details.features)
    history = ["decayed"] * details.decayed + ["pruned"] * details.pruned
    yield "Model", ", ".join(["tuned" if details.tuned else "textbook", *history])
    if details.remember:
        yield "Remembers", f"up to {count(details.remember, 'training row')}, which its file holds"


def figures(summary: Summary) -> list[Figure]:
    """The estimate's figures, led by those that suit the classes. Empty without an estimate."""
    if not (estimate := summary.estimate):
        return []
    if summary.details.tagged:
        return plain.tag_figures(estimate)
    return plain.figures(
        estimate,
        lopsided=summary.lopsided,
        rarer=summary.rarer,
        chance=1 - estimate["baseline"],
        accuracy_note="range {} to {}".format(*map(percent, estimate["range"])),
    )


def notes(summary: Summary) -> Iterator[str]:
    """Sentences on how the estimate was made, and what to do about it."""
    if not (estimate := summary.estimate):
        yield "Only tuning estimates accuracy. Measure this model with evaluate."
        return
    yield f"Estimated on {count(estimate['sampled'], 'row')}, {estimate['scored']}."
    if "known" in estimate:
        yield "Each row is answered by the settings for its own sort."
    yield "The estimate holds for data like the training data."
    if (tuned_on := summary.details.tuned_on_rows) is not None and tuned_on != summary.rows:
        yield f"It dates from tuning, on a model of {count(tuned_on, 'row')}."
    if summary.flags and summary.lopsided:
        yield plain.how_to_flag(summary.rarer)


def sorts(summary: Summary) -> TextTable:
    """The estimate for each sort of row. It has rows only if there are several."""
    key, name = ("micro_f1", "Micro-F1") if summary.details.tagged else ("accuracy", "Accuracy")
    rows = [
        (sort["rows"][:1].upper() + sort["rows"][1:], percent(sort[key]), f"{sort['log_loss']:.3f}")
        for sort in (summary.estimate or {}).get("sorts", ())
    ]
    return TextTable(["For rows", name, "Log loss"], rows, words=1)


def periods(summary: Summary) -> TextTable:
    """Each period's figures. It has rows only if later rows were scored from earlier ones."""
    measured = (summary.estimate or {}).get("periods", ())
    has_auc = all(period["auc"] is not None for period in measured)
    key, name = ("auc", "ROC AUC") if has_auc else ("log_loss", "Log loss")
    rows = [
        (p["start"], p["end"], percent(p["accuracy"]), percent(p["baseline"]), f"{p[key]:.3f}")
        for p in measured
    ]
    return TextTable(["From", "To", "Accuracy", "Baseline", name], rows, words=2)


def events(summary: Summary) -> TextTable:
    """The estimated accuracy of each textbook event model alone. It has rows only for text."""
    alone = (summary.estimate or {}).get("alone", {})
    rows = [(f"{event.capitalize()} alone", percent(accuracy)) for event, accuracy in alone.items()]
    return TextTable(["For comparison", "Accuracy"], rows, words=1)


def decisions(summary: Summary) -> TextTable:
    """The thresholds that `decide` would use: for flagging a rare class, or else for an accuracy."""
    if summary.lopsided and summary.rarer is not None:
        head = [f"Recall of {quote(summary.rarer, 30)}", "From a probability of", "Precision"]
        rows = [
            (f"{flag['recall']:.0%}", f"{flag['threshold']:.3g}", percent(flag["precision"]))
            for flag in summary.flags
        ]
    else:
        head = ["Target accuracy", "From a confidence of", "Rows answered"]
        rows = [
            (f"{target['accuracy']:.0%}", f"{target['threshold']:.3f}", f"{target['answered']:.0%}")
            for target in summary.thresholds
        ]
    return TextTable(head, rows, words=0)


def importances(summary: Summary, most: int) -> TextTable:
    """The most important columns, with their kinds."""
    options, dates = summary.details.options, summary.details.dates
    rows = [
        (
            plain.column_name(column.name),
            "date" if column.name in dates else _kind_with_options(column.kind, options.get(column.name, {})),
            "" if column.importance is None else percent(column.importance),
        )
        for column in summary.columns[:most]
    ]
    has_importance = any(column.importance is not None for column in summary.columns)
    head = ["Column", "Kind", "Importance" if has_importance else ""]
    return TextTable(head, rows, words=2, total=len(summary.columns))


def _kind_with_options(kind: str, options: dict[str, Any]) -> str:
    """As `--kind` takes it, with only the options that are on: `text:chars=3-5,negation=true`."""

    def spelt(value: object) -> str:
        if isinstance(value, tuple):
            return "-".join(map(str, value))
        if isinstance(value, str) and (path := PurePath(value)).is_absolute():
            return f"…/{path.name}"  # A report gets shared; its author's folders need not be.
        return "true" if value is True else str(value)

    switched_on = [f"{option}={spelt(value)}" for option, value in options.items() if value is not False]
    return f"{kind}:{','.join(switched_on)}".removesuffix(":")
