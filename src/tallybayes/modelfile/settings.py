"""Settings as part of a model file, and back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ..data.labels import saved_label
from ..engine.confusion import ConfusionCorrection
from ..engine.estimate import Estimate, Period
from ..engine.holdout import Holdout, Link, Sort
from ..engine.schema import Schema
from ..engine.settings import Curve, Settings
from ..engine.tally import Tally
from ..features.base import Arrays, Feature, FieldSettings, under
from ..features.kind import is_whole
from ..kernels import Array
from . import tagging
from .checks import checked_strings, ensure, number


def dump(settings: Settings) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header's entry, and the arrays."""
    header, arrays = _dump(settings)
    holdout = settings.holdout
    header["holdout"] = asdict(holdout) | {"identifiers": sorted(holdout.identifiers)}
    header["others"] = []
    for at, (sort, own) in enumerate(settings.others.items()):
        own_header, own_arrays = _dump(own)
        header["others"].append([sort, own_header])
        arrays |= under(f"sort{at}", own_arrays)
    return header, arrays


def _dump(settings: Settings) -> tuple[dict[str, Any], dict[str, Array]]:
    header = {
        "chosen": [own.chosen for own in settings.fields],
        "rows": settings.rows,
        "biases": list(settings.biases.items()),
        "shares": list(settings.shares.items()),
        "temperature": settings.temperature,
        "curve": settings.curve,
        "estimate": settings.estimate and asdict(settings.estimate),
        "importance": settings.importance,
        "flag_curves": [[label, len(curve)] for label, curve in settings.flag_curves.items()],
    }
    arrays = {
        "weights": np.concatenate([own.weights for own in settings.fields]),
        "flag_points": np.array(
            [point for curve in settings.flag_curves.values() for point in curve]
        ).ravel(),
    }
    if confusion := settings.confusion:
        header["confused"] = confusion.labels
        arrays["confusion"] = np.vstack([confusion.usual, confusion.offsets, confusion.matrix]).ravel()
    if settings.tagging:
        header["tagging"] = tagging.dump(settings.tagging)
    if settings.plain:
        header["plain"], plain_arrays = _dump(settings.plain)
        arrays |= under("plain", plain_arrays)
    return header, arrays


def parse(saved: Any, tally: Tally, arrays: Arrays) -> Settings:
    holdout = _holdout(saved["holdout"], tally.schema)
    others = {
        _sort(sort, holdout.links): _settings(own, tally.features, arrays.under(f"sort{at}"))
        for at, (sort, own) in enumerate(saved["others"])
    }
    ensure(holdout.expected not in others, "sorts")
    return replace(_settings(saved, tally.features, arrays), holdout=holdout, others=others)


def _holdout(saved: Any, schema: Schema) -> Holdout:
    links = parse_links(saved["links"], schema)
    time, collection_times = saved["time"], checked_strings(saved["collection_times"])
    for column in collection_times + (() if time is None else (time,)):
        ensure(schema.field_of[column].kind.tabular == "number", "time")
    identifiers = frozenset(checked_strings(saved["identifiers"]))
    return Holdout(identifiers, links, time, collection_times, _sort(saved["expected"], links))


def parse_links(saved: Any, schema: Schema) -> tuple[Link, ...]:
    links = tuple(
        Link(
            link["by"],
            checked_strings(link["columns"]),
            number(link["group_rows"], 1),
            number(link["radius"]),
        )
        for link in saved
    )
    ensure(len(links) <= 8, "links")
    for link in links:
        ensure(link.by in ("groups", "copies", "key", "words", "distance"), "link")
        kinds = [schema.field_of[column].kind for column in link.columns]
        ensure(link.by != "words" or [kind.has_sketches for kind in kinds] == [True], "link")
    return links


def _sort(saved: Any, links: Sequence[Link]) -> Sort:
    new_links, later = saved
    ensure(is_whole(new_links, 0, len(links)) and isinstance(later, bool), "sort")
    return Sort(new_links, later)


def _settings(saved: Any, features: Sequence[Feature], arrays: Arrays) -> Settings:
    bounds = np.cumsum([len(feature.initial_weights()) for feature in features])
    weights = arrays.take("weights", np.float64, bounds[-1])
    ensure(((weights >= 0) & (weights < 1e30)).all(), "weights")
    chosen = [{name: number(value) for name, value in each.items()} for each in saved["chosen"]]
    plain = [feature for feature in features if not feature.field.kind.derived]
    return Settings(
        tuple(FieldSettings(*pair) for pair in zip(np.split(weights, bounds[:-1]), chosen, strict=True)),
        rows=number(saved["rows"], most=1e300),
        biases={label: number(bias, -1e100) for label, bias in saved["biases"]},
        shares={saved_label(label): number(share, 1e-100) for label, share in saved["shares"]},
        curve=tuple((number(a), number(b), number(c)) for a, b, c in saved["curve"]),
        estimate=_estimate(saved["estimate"]) if saved["estimate"] else None,
        importance={name: number(share, most=1) for name, share in saved["importance"].items()},
        flag_curves=_flag_curves(saved["flag_curves"], arrays),
        temperature=number(saved["temperature"], 0.1),
        plain=_settings(saved["plain"], plain, arrays.under("plain")) if "plain" in saved else None,
        confusion=_confusion(saved["confused"], arrays) if "confused" in saved else None,
        tagging=tagging.parse(saved.get("tagging")),
    )


def _confusion(saved: Any, arrays: Arrays) -> ConfusionCorrection:
    labels = tuple(map(saved_label, saved))
    ensure(len(set(labels)) == len(labels) > 1, "confused classes")
    rows = arrays.take("confusion", np.float64, (len(labels) + 2) * len(labels)).reshape(-1, len(labels))
    ensure(np.abs(rows).max() < 1e6, "correction for confused classes")
    return ConfusionCorrection(labels, usual=rows[0], offsets=rows[1], matrix=rows[2:])


def _estimate(saved: Any) -> Estimate:
    low, high = saved["range"]
    periods = tuple(Period(**period) for period in saved["periods"])
    estimate = Estimate(**saved | {"range": (number(low), number(high)), "periods": periods})
    figures = [estimate.accuracy, estimate.log_loss, estimate.baseline, estimate.sampled, estimate.duplicates]
    optional = [estimate.balanced_accuracy, estimate.auc, estimate.average_precision]
    for period in periods:
        checked_strings([period.start, period.end])
        figures += [period.rows, period.accuracy, period.baseline, period.log_loss]
        optional.append(period.auc)
    for figure in *figures, *estimate.alone.values(), *(given for given in optional if given is not None):
        number(figure)
    return estimate


def _flag_curves(lengths: Any, arrays: Arrays) -> dict[Any, Curve]:
    if not lengths:
        return {}
    ends = np.cumsum([int(number(length, 1, 2**31)) for _, length in lengths])
    points = arrays.take("flag_points", np.float64, 3 * ends[-1]).reshape(-1, 3)
    ensure(((points >= 0) & (points <= 1)).all(), "curves")
    curves = (tuple(map(tuple, curve.tolist())) for curve in np.split(points, ends[:-1]))
    return {label: curve for (label, _), curve in zip(lengths, curves, strict=True)}
