"""One self-contained HTML page about a model and how it does on labelled rows."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ...atomic import replacing
from ...errors import require

if TYPE_CHECKING:
    from ...data.labels import Labelled
    from ...model import NaiveBayes
    from ..evaluate import Evaluation


def write_report(
    model: NaiveBayes, batches: Iterable[Labelled], path: str | os.PathLike[str], *, title: str | None = None
) -> Evaluation:
    """Read the batches once, in memory that does not grow with their rows, and write the page."""
    for module in "matplotlib", "jinja2":
        require(module, "report")
    from .page import render
    from .survey import survey

    # The file is opened first, so that a bad path is found before a long read.
    with model._answering() as predictor, replacing(path) as file:
        found = survey(predictor, batches, model.n_jobs)
        file.write(render(model._trained(), predictor, found, title).encode())
    return found.evaluation
