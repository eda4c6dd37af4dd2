"""tallybayes inspect, and the overview that `train` shares with it."""

from collections.abc import Iterator
from dataclasses import asdict

import click
from rich.console import RenderableType

from ..analysis.decide import class_index
from ..analysis.explain import top_features_by_class
from ..analysis.summary import Summary
from ..analysis.views import summary_wording
from ..analysis.views.plain import amount, count, printable, some, top_name
from ..data.labels import Label
from ..features.evidence import TopFeature
from ..model import engine_of
from . import options
from .paths import open_model
from .tables import drawn, facts, figures, show, table, text
from .terminal import say_json

_MOST_COLUMNS, _MOST_CLASSES = 25, 100


@click.command()
@options.model
@options.whole_number("--top", 0, "Features for each class. Default: 10, or 3 past 5 classes.")
@click.option("--class", "labels", multiple=True, metavar="LABEL", help="List only its features. Repeatable.")
@options.as_json
def inspect(path: str, top: int | None, labels: tuple[str, ...], as_json: bool) -> None:
    """Show what a model has learned."""
    model = open_model(path)
    summary, features = model.summary(), {}
    chosen = filled = [at for at, rows in enumerate(summary.class_rows) if rows]
    if filled or labels:
        with engine_of(model).answering() as predictor:
            if labels:
                chosen = [class_index(predictor, label) for label in labels]
            elif not as_json:
                chosen = sorted(sorted(filled, key=lambda at: -summary.class_rows[at])[:_MOST_CLASSES])
            top = (10 if len(chosen) <= 5 else 3) if top is None else top
            features = top_features_by_class(predictor, chosen, top)
    if as_json:
        tops = [{"label": name, "features": list(map(asdict, found))} for name, found in features.items()]
        say_json(summary.by_column() | {"top_features": tops})
        return
    pairs = [" & ".join(pair) for pair in summary.details.derived.get("pair", ())]
    hidden = 0 if labels else len(filled) - len(chosen)
    show(
        *overview(summary),
        drawn(summary_wording.decisions(summary)),
        drawn(summary_wording.importances(summary, _MOST_COLUMNS)),
        facts([("Pairs", some(pairs, 30))]) if pairs else None,
        _features(features, summary) if features else None,
        f"Not shown: {count(hidden, 'smaller class', 'smaller classes')}. Name any with --class."
        if hidden
        else None,
    )


def overview(summary: Summary) -> Iterator[RenderableType | None]:
    yield facts(summary_wording.facts(summary))
    yield figures("Estimate", summary_wording.figures(summary))
    yield drawn(summary_wording.events(summary))
    yield "\n".join(map(printable, summary_wording.notes(summary)))
    yield drawn(summary_wording.sorts(summary))
    yield drawn(summary_wording.periods(summary))


def _features(features: dict[Label, list[TopFeature]], summary: Summary) -> RenderableType:
    sizes = dict(zip(summary.classes, summary.class_rows, strict=True))
    rows: list[tuple[object, ...]] = []
    for label, found in features.items():
        rows.append((text(label, "bold"), text(count(sizes[label], "row"), "bold")))
        for top in found:
            shown = amount(top.count), _probability(top.probability), _probability(top.elsewhere)
            rows.append((f"  {top_name(top, summary)}", *shown))
    return table(["Class and its telling features", "Count", "P(f|class)", "P(f|rest)"], rows)


def _probability(value: float) -> str:
    return f"{value:.5f}" if value >= 5e-5 or not value else f"{value:.1e}"
