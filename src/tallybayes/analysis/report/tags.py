"""What the report shows of a tagger."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...data.labels import Labelled
from ...engine.predictor import Predictor
from ..explain import explain, top_features_by_class
from ..scoring import ScoredRows
from ..summary import Summary
from ..tag_evaluation import TagEvaluation, TagEvaluator
from ..views import markup
from . import charts
from .cases import Case, explainers, label_of, place_of
from .page import MOST_CLASSES, weakest
from .survey import HighestRows
from .verdict import tag_verdict

_MISTAKES = 6  # Of each sort: tags that are given wrongly, and tags that are missed.


def contents(scored: ScoredRows) -> tuple[TagEvaluation, dict[str, Any]]:
    predictor = scored.predictor
    evaluator, start = TagEvaluator(predictor, learned=scored.learned), 0
    extra, missed = HighestRows(_MISTAKES), HighestRows(_MISTAKES)
    for rows, scores in scored:
        truth, given = evaluator.take(rows, scores)
        for worst, wrong, sureness in (extra, given & ~truth, scores), (missed, truth & ~given, -scores):
            surest = sureness.max(axis=1, where=wrong, initial=-np.inf)
            worst.offer(rows, start, surest, np.flatnonzero(wrong.any(axis=1)))
        start += rows.rows
    e, summary = evaluator.result(), Summary.of(predictor)

    shown = extra.rows | missed.rows
    cases = {
        (at, has_tag): _case(explainer, shown[at], has_tag)
        for explainer, chosen in explainers(scored, shown)
        for has_tag, worst in ((False, extra), (True, missed))
        for at in worst.rows.keys() & chosen
    }
    # Of hundreds of tags, the weakest of all would be those with a row or two.
    listed = weakest(sorted(e.per_class, key=lambda score: -score.rows)[:MOST_CLASSES])
    known = [summary.classes.index(score.label) for score in listed if score.label not in e.unseen]
    features = top_features_by_class(predictor, known, 6)
    return e, {
        "e": e,
        "summary": summary,
        "verdict": tag_verdict(e),
        "warning": scored.drift.remark(),
        "reliability": e.reliability and charts.reliability(e),
        "scores": listed,
        "features": {tag: markup.telling(tops, summary) for tag, tops in features.items()},
        "extra": [case for at in extra.rows if (case := cases.get((at, False)))],
        "missed": [case for at in missed.rows if (case := cases.get((at, True)))],
    }


def _case(predictor: Predictor, row: Labelled, has_tag: bool) -> Case | None:
    """Why the least likely of the row's tags is unlikely, or else why the likeliest other tag is likely.

    None if there is no such tag, as when it went with the rows that were left out.
    """
    (scores,), _ = predictor.scores(row.batch)
    own = label_of(row)
    places = [at for at, tag in enumerate(predictor.labels.tolist()) if (tag in own) == has_tag]
    if not places:
        return None
    (explanation,) = explain(predictor, row.batch, (min if has_tag else max)(places, key=scores.__getitem__))
    return Case(place_of(row), ", ".join(map(str, own)) or "no tag", explanation)
