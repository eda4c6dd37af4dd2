"""The ledger of learned rows as part of a model file, and back."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np

from ..engine import fingerprints
from ..engine.fingerprints import Fingerprints
from ..engine.ledger import Ledger
from ..engine.schema import Schema
from ..features.base import Arrays, under
from ..features.kind import is_whole
from ..kernels import Array
from .checks import ensure, number
from .settings import parse_links


def dump(ledger: Ledger) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header's entry, and the arrays."""
    header: dict[str, Any] = {"links": [asdict(link) for link in ledger.links], "partial": ledger.is_partial}
    arrays: dict[str, Array] = {}
    for name, table in ("rows", ledger.rows), ("keys", ledger.keys):
        header[name], own = _dump_fingerprints(table)
        arrays |= under(name, own)
    return header, arrays


def parse(saved: Any, schema: Schema, arrays: Arrays) -> Ledger:
    rows, keys = (_parse_fingerprints(saved[name], arrays.under(name)) for name in ("rows", "keys"))
    return Ledger(parse_links(saved["links"], schema), rows, keys, bool(saved["partial"]))


def _dump_fingerprints(table: Fingerprints) -> tuple[dict[str, Any], dict[str, Array]]:
    """Weights that are not small whole numbers go as single-precision shares of the largest."""
    hashes, weights = (table := table.settled()).arrays()
    if (weights % 1 == 0).all() and weights.max(initial=0) < 2**32:
        return {"ceiling": table.ceiling, "largest": None}, {"hashes": hashes, "weights": weights}
    largest = 2.0 ** np.ceil(np.log2(weights.max()))  # A power of two leaves whole weights whole.
    shares = (weights / largest).astype(np.float32).view(np.uint32)
    return {"ceiling": table.ceiling, "largest": float(largest)}, {"hashes": hashes, "weights": shares}


def _parse_fingerprints(saved: Any, arrays: Arrays) -> Fingerprints:
    hashes = arrays.take("hashes", np.uint64)
    weights = arrays.take("weights", np.uint32, len(hashes))
    if saved["largest"] is not None:
        weights = weights.view(np.float32).astype(float) * number(saved["largest"], most=1e300)
    ensure(is_whole(saved["ceiling"], 0, 2**64 - 1) and len(hashes) <= fingerprints.MOST, "ledger")
    ensure((hashes[1:] > hashes[:-1]).all() and ((weights >= 0) & (weights < 1e300)).all(), "ledger")
    return Fingerprints.in_order(hashes, weights.astype(float), saved["ceiling"])
