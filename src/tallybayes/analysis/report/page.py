"""Choosing what the page shows, and filling in its template."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import jinja2
import numpy as np

from ...data.batch import Batch, is_sparse
from ...data.labels import Label, Labelled
from ...engine.predictor import Predictor
from ...engine.state import State
from ...features import Image
from ...features.kind import Field
from ..explain import Explanation, explain
from ..summary import summarise
from ..views import markup, plain
from . import charts, columns, images
from .confusion import confusion_matrix
from .survey import Survey

_MOST_CLASSES = 100
_MOST_MAPS = 30
_EXAMPLES = 3


@dataclass(frozen=True)
class Case:
    """One row and why it got its answer."""

    place: str
    truth: Label
    explanation: Explanation
    pictures: tuple[str, str] | None


def render(state: State, predictor: Predictor, survey: Survey, title: str | None) -> str:
    e, schema, classes = survey.evaluation, predictor.tally.schema, predictor.tally.classes
    # An explanation has the pixels of the last image column.
    image = next((field for field in schema.fields[::-1] if isinstance(field.kind, Image)), None)
    largest = sorted(range(len(e.per_class)), key=lambda at: -e.per_class[at].rows)[:_MOST_CLASSES]
    known = [at for at in largest if at < len(classes)]
    # A list of pixel patterns says nothing; the evidence maps take its place.
    described = [] if image and len(schema.fields) == 1 else known
    sampled: dict[str, Any] = {"examples": [], "strengths": {}, "distributions": [], "maps": []}
    if survey.sample and len(classes) > 1:
        sampled |= _from_sample(predictor, survey.sample.rows, image, sorted(known[:_MOST_MAPS]))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html").render(
        markup=markup,
        plain=plain,
        style=markup.Html(markup.STYLE),
        title=title or "Model report",
        e=e,
        model=summarise(state),
        matrix=confusion_matrix(e),
        reliability=charts.reliability(e),
        coverage=charts.coverage(e),
        scores=[e.per_class[at] for at in sorted(largest)],
        features={
            classes[at]: markup.telling(predictor, at, 12 if len(known) < 8 else 6) for at in described
        },
        mistakes=[_case(predictor, image, mistake.row, mistake.truth) for mistake in survey.mistakes],
        **sampled,
    )
    return markup.writable(page)


def _from_sample(
    predictor: Predictor, rows: Labelled, image: Field | None, mapped: list[int]
) -> dict[str, Any]:
    schema = predictor.tally.schema
    # Explaining takes time for each field and each term, so wide rows get fewer. The sample is in
    # order of hash, so its first rows are a fair draw.
    cost = len(schema.fields) + (0 if is_sparse(rows.batch.matrix) else schema.width // 20)
    some = rows[: int(np.clip(10_000 // cost, 10, 300)) if schema.width or len(schema.columns) > 1 else 40]
    explanations = explain(predictor, some.batch)
    assert some.weights is not None
    strengths = columns.strengths(explanations, some.weights.tolist())
    right = [at for at, e in enumerate(explanations) if e.label == some.labels[some.codes[at]]]
    right.sort(key=lambda at: -explanations[at].margin)
    # A class is repeated only if there are too few others.
    clearest = {explanations[at].label: at for at in right[::-1]}
    examples = list(dict.fromkeys([*sorted(clearest.values()), *right]))[:_EXAMPLES]
    return {
        "examples": [
            _case(predictor, image, some.batch[at : at + 1], explanations[at].label) for at in examples
        ],
        "strengths": strengths,
        "distributions": columns.distributions(schema, rows, strengths),
        "maps": list(images.class_maps(predictor, image, rows, mapped)) if image else [],
    }


def _case(predictor: Predictor, image: Field | None, row: Batch, truth: Label) -> Case:
    explanations = explain(predictor, row)
    pictures = images.pictures(image, row, explanations) if image else None
    place = row.place(0)
    if (path := PurePath(place)).is_absolute():  # The page gets shared; the author's folders need not be.
        place = str(PurePath(*path.parts[-2:]))
    return Case(place, truth, explanations[0], pictures)
