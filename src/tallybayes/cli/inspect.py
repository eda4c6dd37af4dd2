"""tallybayes inspect, and the overview that `train` shares with it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Any

from rich.console import Group, RenderableType
from typer import Option

from ..analysis.summary import summarise
from ..data.labels import Label, matcher
from ..engine.settings import Priors
from ..features.evidence import TopFeature
from ..model import engine_of
from .options import Json, Model
from .paths import open_model
from .tables import facts, show, some, table, text
from .terminal import counted, number, say_json

_MOST_COLUMNS, _MOST_CLASSES = 25, 100


def inspect(
    path: Model,
    top: Annotated[
        int | None,
        Option(metavar="N", min=0, help="Features for each class. Default: 10, or 3 past 5 classes."),
    ] = None,
    label: Annotated[
        list[str] | None, Option("--class", metavar="LABEL", help="List only its features. Repeatable.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show what a model has learned."""
    model = open_model(path)
    summary = summarise(engine_of(model).trained())
    sizes = {name: rows for name, rows in zip(summary["classes"], summary["class_rows"], strict=True) if rows}
    labels = list(map(matcher(summary["classes"]), label)) if label else list(sizes)
    if not (as_json or label):
        labels = sorted(sorted(labels, key=lambda name: -sizes[name])[:_MOST_CLASSES])
    top = (10 if len(labels) <= 5 else 3) if top is None else top
    features = {name: model.top_features(name, top) for name in labels}
    if as_json:
        tops = [{"label": name, "features": list(map(asdict, found))} for name, found in features.items()]
        say_json(summary | {"priors": model.priors, "top_features": tops})
        return
    hidden = 0 if label else len(sizes) - len(labels)
    show(
        *overview(summary, model.priors),
        _columns(summary),
        facts([("Pairs", some([" & ".join(pair) for pair in summary["pairs"]], 30))])
        if summary["pairs"]
        else None,
        _features(features, sizes, summary) if features else None,
        f"Not shown: {counted(hidden, 'smaller class')}. Name any with --class." if hidden else None,
    )


def overview(summary: dict[str, Any], priors: Priors) -> Iterator[RenderableType]:
    yield facts(_facts(summary, priors))
    if not (estimate := summary["estimate"]):
        yield "Only tuning estimates accuracy. Measure this model with 'tallybayes evaluate'."
        return
    rows = [("This model", estimate["accuracy"]), ("Always the commonest class", estimate["baseline"])]
    rows += [(f"{event.capitalize()} alone", accuracy) for event, accuracy in estimate["alone"].items()]
    yield table(["Estimated accuracy", ""], [(name, f"{accuracy:.1%}") for name, accuracy in rows])
    note = (
        f"Estimated on {counted(estimate['sampled'], 'row')}, each scored as if it had not been learned.\n"
        "The estimate holds for data like the training data."
    )
    if summary["tuned_on_rows"] != summary["rows"]:
        note += f"\nIt dates from tuning, on a model of {counted(summary['tuned_on_rows'], 'row')}."
    yield note


def _facts(summary: dict[str, Any], priors: Priors) -> Iterator[tuple[str, str]]:
    rows, estimate = summary["rows"], summary["estimate"]
    yield "Rows", number(rows)
    if estimate:
        about = "" if estimate["duplicates_exact"] else "about "
        yield "Duplicates", f"{about}{number(estimate['duplicates'])} in the rows that it was tuned on"
    if summary["target"]:
        yield "Target", summary["target"]
    classes = sorted(zip(summary["classes"], summary["class_rows"], strict=True), key=lambda pair: -pair[1])
    shares = [f"{label} ({size / (rows or 1):.1%})" for label, size in classes]
    yield "Classes", f"{len(classes):,}: {some(shares, 6 if len(shares) <= 6 else 3)}".removesuffix(": ")
    if priors:
        yield (
            "Priors",
            priors if isinstance(priors, str) else some([f"{k} ({p:g})" for k, p in priors.items()], 6),
        )
    by_kind = defaultdict(list)
    for name, kind in summary["columns"].items():
        by_kind["date" if name in summary["dates"] else kind].append(name)
    for at, (kind, names) in enumerate(by_kind.items()):
        yield "" if at else "Columns", f"{kind}: {some(names, 12)}"
    yield "Features", number(summary["features"])
    states = ["tuned" if summary["tuned"] else "textbook", *filter(summary.get, ("decayed", "pruned"))]
    yield "Model", ", ".join(states)


def _columns(summary: dict[str, Any]) -> RenderableType:
    kinds, weights = summary["columns"], summary["weights"]
    names = sorted(kinds, key=lambda name: -weights.get(name, 0))
    rows = [
        (
            name,
            _kind(kinds[name], summary["options"][name]),
            f"{weights[name]:.2f}" if name in weights else "",
        )
        for name in names[:_MOST_COLUMNS]
    ]
    listed = table(["Column", "Kind", "Weight"], rows, words=2)
    if rest := len(names) - len(rows):
        return Group(listed, f"and {rest:,} more, of no greater weight; --json lists them all")
    return listed


def _kind(name: str, options: dict[str, Any]) -> str:
    """With the options that are on, spelled as --kind takes them."""
    spelled = [
        f"{option}={'-'.join(map(str, value)) if isinstance(value, tuple) else str(value).lower()}"
        for option, value in options.items()
        if value is not False
    ]
    return f"{name}:{','.join(spelled)}".removesuffix(":")


def _features(
    features: dict[Label, list[TopFeature]], sizes: dict[Label, float], summary: dict[str, Any]
) -> RenderableType:
    kinds = summary["columns"]
    rows: list[tuple[object, ...]] = []
    for label, found in features.items():
        rows.append((text(label, "bold"), text(counted(sizes.get(label, 0), "row"), "bold")))
        for top in found:
            # Other kinds name their column in the feature itself.
            where = f"{top.column}: " if len(kinds) > 1 and kinds.get(top.column) in ("text", "image") else ""
            figures = number(top.count), _probability(top.probability), _probability(top.elsewhere)
            rows.append((f"  {where}{top.feature}", *figures))
    return table(["Class and its telling features", "Count", "P(f|class)", "P(f|rest)"], rows)


def _probability(value: float) -> str:
    return f"{value:.5f}" if value >= 5e-5 or not value else f"{value:.1e}"
