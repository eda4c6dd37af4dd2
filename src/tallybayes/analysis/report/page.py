"""Choosing what the page shows, and filling in its template."""

from __future__ import annotations

from datetime import date
from typing import Any

import jinja2
import numpy as np

from ...data.labels import Labelled, positions
from ...engine.predictor import Predictor
from ..evaluate import Evaluation
from ..explain import top_features_by_class
from ..measures import ClassScore
from ..summary import Summary
from ..views import markup, plain, summary_wording
from . import charts, columns, images
from .cases import Case, case_of
from .confusion import confusion_matrix
from .survey import Survey
from .verdict import advised_cut, verdict

MOST_CLASSES = 100
_MOST_MAPS = 30
_EXAMPLES = 3
_CANDIDATES = 100  # The rows from which the examples are chosen.


def contents(predictor: Predictor, survey: Survey) -> dict[str, Any]:
    """For a model of one label a row."""
    e, summary, classes = survey.evaluation, Summary.of(predictor), predictor.tally.classes
    largest = sorted(range(len(e.per_class)), key=lambda at: -e.per_class[at].rows)[:MOST_CLASSES]
    known = [at for at in largest if at < len(classes)]
    scores = weakest(e.per_class)
    listed = positions([score.label for score in scores], classes)
    sampled: dict[str, Any] = {"examples": [], "distributions": [], "rates": [], "maps": {}}
    if survey.sample and len(classes) > 1:
        sampled |= _from_sample(predictor, summary, e, survey.sample.rows, sorted(known[:_MOST_MAPS]))
    # A list of pixel patterns says nothing; the evidence maps take its place.
    with_features = [] if sampled["maps"] and len(summary.columns) == 1 else listed[listed >= 0].tolist()
    features = top_features_by_class(predictor, with_features, 12 if len(known) < 8 else 6)
    cut = advised_cut(e)
    return sampled | {
        "e": e,
        "summary": summary,
        "verdict": verdict(e),
        "warning": survey.warning,
        "cut": cut,
        "timeline": survey.timeline,
        "periods": survey.timeline and survey.timeline.table(cut),
        "matrix": confusion_matrix(e),
        "reliability": charts.reliability(e),
        "coverage": charts.coverage(e),
        "precision_recall": charts.precision_recall(e) if e.precision_recall else None,
        "scores": scores,
        "features": {label: markup.telling(tops, summary) for label, tops in features.items()},
        "mistakes": survey.mistakes,
        "riskiest": survey.riskiest,
    }


def weakest(per_class: list[ClassScore]) -> list[ClassScore]:
    """Those to list. Classes that have no rows here come last."""
    return sorted(per_class, key=lambda score: (not score.rows, score.f1))[:MOST_CLASSES]


def render(contents: dict[str, Any], title: str | None, model_name: str | None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        markup=markup, plain=plain, summary_wording=summary_wording, drawn=images.drawn
    )
    model = contents["summary"].details
    page = environment.get_template("tags.html" if model.tagged else "classes.html").render(
        style=markup.Html(markup.STYLE),
        title=title or "Model report",
        model=model,
        model_name=model_name,
        today=date.today().isoformat(),
        **contents,
    )
    return markup.writable(page)


def _from_sample(
    predictor: Predictor, summary: Summary, e: Evaluation, rows: Labelled, mapped: list[int]
) -> dict[str, Any]:
    schema = predictor.tally.schema
    important = [column.name for column in summary.columns if column.importance]
    shown: dict[str, Any]
    if e.precision_recall:
        sizes = np.array([score.rows for score in e.per_class[:2]])
        shown = {"rates": columns.rates(schema, rows, important, summary.classes.index(e.rarer), sizes)}
    else:
        shown = {"distributions": columns.distributions(schema, rows, important)}
    if not e.has_rare_class:  # With one, the riskiest rows take the place of the examples.
        shown |= {"examples": _examples(predictor, rows)}
    has_pictures = case_of(predictor, rows[:1]).explanation.pictures
    return shown | {"maps": images.class_maps(predictor, rows, mapped) if has_pictures else {}}


def _examples(predictor: Predictor, rows: Labelled) -> list[Case]:
    """The clearest right answers among the sample's first rows, which are a fair draw."""
    rows = rows[:_CANDIDATES]
    scores, _ = predictor.scores(rows.batch)
    runner_up, best = np.sort(scores, axis=1)[:, -2:].T
    right = np.flatnonzero(scores.argmax(axis=1) == rows.codes)
    right = right[np.argsort((runner_up - best)[right], kind="stable")]
    # A class is repeated only if there are too few others.
    _, firsts = np.unique(rows.codes[right], return_index=True)
    chosen = list(dict.fromkeys([*right[np.sort(firsts)].tolist(), *right.tolist()]))[:_EXAMPLES]
    return [case_of(predictor, rows[at : at + 1]) for at in chosen]
