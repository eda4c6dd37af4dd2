"""From the header of an older model file to today's, so that the rest of the code knows one version.

A header is untrusted here too: whatever a step raises is reported as damage.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..engine.estimate import wilson_interval
from ..engine.settings import Settings
from ..engine.state import State
from ..features.base import Feature
from ..features.categorical import CategoricalFeature
from ..features.histogram import HistogramFeature
from ..features.histogram.smoothing import ValueCounts
from ..features.pair import PairFeature
from ..features.shared import tables
from ..features.shared.trust import is_always_trusted
from ..kernels import Array


def upgrade(version: int, header: Any, arrays: dict[str, Array]) -> None:
    """Change the header and the arrays in place."""
    for step in (_from_version_1, _from_version_2)[version - 1 :]:
        step(header, arrays)


def upgraded_state(version: int, state: State) -> State:
    """Today a value with few rows gives less evidence. Before version 3 it gave all of it.

    So that an older model answers as it did, each field trusts as few rows as its rarest value has.
    """
    if version >= 3 or not state.tally.schema.tuned:
        return state
    fewest = [_fewest_rows(feature) for feature in state.tally.features]

    def trusting(settings: Settings) -> Settings:
        fields = (
            own if is_always_trusted(rows) else replace(own, chosen=own.chosen | {"trusted_rows": rows})
            for own, rows in zip(settings.fields, fewest, strict=False)
        )
        return replace(settings, fields=tuple(fields), plain=settings.plain and trusting(settings.plain))

    return replace(state, settings=trusting(state.settings))


def _fewest_rows(feature: Feature) -> float:
    """The rows of the rarest value, in a field whose rare values are trusted less; otherwise infinity."""
    totals = np.empty(0)
    if isinstance(feature, CategoricalFeature):
        totals = tables.totals(feature.table, feature.table.live())
    elif isinstance(feature, HistogramFeature):
        totals = ValueCounts.of(feature.table).totals[-1:]
    elif isinstance(feature, PairFeature):
        ids = feature.table.live()
        cells = np.divmod(feature.table.keys(ids).astype(np.intp), feature.second.size)
        totals = np.concatenate([np.bincount(own, tables.totals(feature.table, ids)) for own in cells])
    return float(totals[totals > 0].min(initial=np.inf))


def _from_version_1(header: Any, arrays: dict[str, Array]) -> None:
    schema = header["schema"]
    # The file does not say where it was trained, but it lists the inputs only for a table in memory.
    schema["legacy"] = "files" if schema["columns"] and not schema["inputs"] else "memory"
    header |= {"remembered": None, "interactions": True}
    header["settings"] |= {"importance": {}, "flag_curves": [], "group_columns": []}


def _from_version_2(header: Any, arrays: dict[str, Array]) -> None:
    header |= {"stamp": "", "provisional": False, "corrections": [], "ledger": None}
    header["schema"] |= {"notations": {}, "tagged": False, "separator": ""}
    header["scale"] = {"unit": 1, "whole_row": 1, "roots": float(arrays["rows"].sum())}
    if header["schema"]["tuned"]:  # Its rows are unlisted, and those that it learns from now on are listed.
        none = {"ceiling": 2**64 - 1, "largest": None}
        header["ledger"] = {"links": [], "partial": bool(arrays["rows"].any()), "rows": none, "keys": none}
        names = (f"ledger.{table}.{array}" for table in ("rows", "keys") for array in ("hashes", "weights"))
        arrays |= dict.fromkeys(names, np.empty(0, np.uint8))
    settings = header["settings"]
    settings |= {"holdout": _holdout(settings, header["schema"]), "others": []}
    for own in filter(None, (settings, settings.get("plain"))):
        own |= {"temperature": 1, "estimate": _estimate(own["estimate"])}
    for field in header["schema"]["fields"]:
        kind, options = field["kind"]
        if kind == "mail":
            options["as_stored"] = True  # It counted unknown headers, and filters' reports and tags.
        if kind == "text" and options.get("negation"):
            options["strict_negation"] = True


def _holdout(settings: Any, schema: Any) -> Any:
    """Version 2 did not store the rule for leaving rows out, so it is rebuilt from the estimate's notes."""
    estimate, columns = settings["estimate"], settings["group_columns"]
    texts = [field["columns"] for field in schema["fields"] if field["kind"][0] == "text"]
    by = "words" if columns in texts else "key" if columns else "groups"
    grouped = columns or estimate.get("held_out") == "groups"
    links = [{"by": by, "columns": columns, "group_rows": 1, "radius": 0}] if grouped else []
    time = estimate["held_out_by"] if estimate.get("held_out") == "time" else None
    expected = [len(links), time is not None]
    return {"identifiers": [], "links": links, "time": time, "collection_times": [], "expected": expected}


def _estimate(saved: Any) -> Any:
    if not saved:
        return None
    dropped = "held_out", "held_out_by", "by_confidence"
    kept = {name: value for name, value in saved.items() if name not in dropped}
    return kept | {"range": wilson_interval(saved["accuracy"], saved["sampled"]), "periods": []}
