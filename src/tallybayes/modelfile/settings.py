"""Settings as part of a model file, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..engine.settings import Settings
from ..engine.tally import Tally
from ..features.base import Arrays, FieldSettings
from ..kernels import Array
from .checks import ensure, number


def dump(settings: Settings) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header's entry, and the arrays."""
    header = {
        "chosen": [own.chosen for own in settings.fields],
        "rows": settings.rows,
        "biases": list(settings.biases.items()),
        "shares": list(settings.shares.items()),
        "curve": settings.curve,
        "estimate": settings.estimate,
    }
    return header, {"weights": np.concatenate([own.weights for own in settings.fields])}


def _estimate(saved: Any) -> dict[str, Any]:
    if saved:
        for name in ("accuracy", "log_loss", "baseline", "sampled", "duplicates", "duplicates_exact"):
            number(saved[name])
        for accuracy in saved["alone"].values():
            number(accuracy)
    return dict(saved)


def parse(saved: Any, tally: Tally, arrays: Arrays) -> Settings:
    bounds = np.cumsum([len(feature.initial_weights()) for feature in tally.features])
    weights = arrays.take("weights", np.float64, bounds[-1])
    ensure(((weights >= 0) & (weights < 1e30)).all(), "weights")
    chosen = [{name: number(value) for name, value in each.items()} for each in saved["chosen"]]
    return Settings(
        tuple(FieldSettings(*pair) for pair in zip(np.split(weights, bounds[:-1]), chosen, strict=True)),
        number(saved["rows"], most=1e300),
        {label: number(bias, -1e100) for label, bias in saved["biases"]},
        {label: number(share, 1e-100) for label, share in saved["shares"]},
        tuple((number(a), number(b), number(c)) for a, b, c in saved["curve"]),
        _estimate(saved["estimate"]),
    )
