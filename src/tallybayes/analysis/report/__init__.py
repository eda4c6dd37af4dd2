"""One self-contained HTML page about a model and how it does on labelled rows."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ...atomic import replacing
from ...errors import require
from ..scoring import ScoredRows

if TYPE_CHECKING:
    from ...data.labels import Labelled
    from ...engine.predictor import Predictor
    from ..evaluate import Evaluation
    from ..tag_evaluation import TagEvaluation


def write_report(
    predictor: Predictor,
    batches: Iterable[Labelled],
    path: str | os.PathLike[str],
    *,
    n_jobs: int | None = None,
    title: str | None = None,
    model_name: str | None = None,
    learned: bool = False,
) -> Evaluation | TagEvaluation:
    """Write the page, in memory that does not grow with the rows.

    The batches are read once, unless they were `learned`.
    """
    for module in "matplotlib", "jinja2":
        require(module, "report")
    from . import page, tags
    from .survey import survey

    scored = ScoredRows(predictor, batches, n_jobs, learned)
    evaluation: Evaluation | TagEvaluation
    # The file is opened first, so that a bad path is found before a long read.
    with replacing(path) as file:
        if predictor.tally.schema.tagged:
            evaluation, contents = tags.contents(scored)
        else:
            found = survey(scored)
            evaluation, contents = found.evaluation, page.contents(predictor, found)
        file.write(page.render(contents, title, model_name).encode())
    return evaluation
