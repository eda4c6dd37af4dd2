"""/predict and /explain: from a body to the JSON of its answers. They may run on any thread."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .. import limits
from ..analysis.answers import OPTIONS, Rule
from ..analysis.decide import Costs
from ..analysis.explain import explain
from ..data.batch import Batch
from ..data.columns import size_in_bytes
from ..engine.drift import notice_drift
from ..engine.predictor import Predictor
from ..errors import InputError
from .snapshot import Snapshot
from .wire import Refusal, collecting_notices, encode

# A response is held whole in memory, at about 40 bytes for each label or probability.
MOST_VALUES = 5_000_000
# Explanations are made one by one, and each lists all of its row's words.
MOST_EXPLAINED = 1_000
# Each word's term takes about a kilobyte while it is made. This much text is explained in two seconds.
MOST_EXPLAINED_BYTES = 1 << 20
# Encoding JSON holds the GIL. This many values take about a millisecond, and then other threads get a turn.
_VALUES_AT_ONCE = 2_000

EXPLAIN_OPTIONS = (*OPTIONS, "html")


def answer(snapshot: Snapshot, rows: list[Any], options: dict[str, Any]) -> str:
    """{"answers": [...]}, with any thresholds that the options led to."""
    with collecting_notices() as notices:
        rule = _rule(snapshot, options) if options else snapshot.plain_rule
        if len(rows) * len(rule.names) > MOST_VALUES:
            raise Refusal(
                413,
                f"With these options a request takes at most {MOST_VALUES // len(rule.names):,} rows. "
                "Send fewer, or ask for fewer classes with top.",
            )
        step = max(_VALUES_AT_ONCE // len(rule.names), 1)
        notice_drift(snapshot.predictor, batch := snapshot.read(rows))
        pieces = [
            encode(rule.answer(snapshot.predictor, batch[at : at + step], snapshot.n_jobs).records())[1:-1]
            for at in range(0, len(rows), step)
        ]
    thresholds = {"threshold": rule.threshold, "flag_threshold": rule.flag_threshold} if options else {}
    return _response("answers", pieces, **thresholds, notices=notices or None)


def explain_rows(snapshot: Snapshot, rows: list[Any], options: dict[str, Any]) -> str:
    """{"explanations": [...]}. With `html`, each also has the view that a notebook would show."""
    if len(rows) > MOST_EXPLAINED:
        raise Refusal(413, f"A request explains at most {MOST_EXPLAINED:,} rows. Send fewer.")
    if not isinstance(html := options.pop("html", False), bool):
        raise InputError("html is neither true nor false. Give one of those.")
    with collecting_notices() as notices:
        # The options are only checked, so that one body serves both routes. They change no explanation.
        _rule(snapshot, options)
        pieces = [
            encode(explanation.to_dict() | ({"html": explanation._repr_html_()} if html else {}))
            for explanation in (explain(snapshot.predictor, _explainable(snapshot, rows)) if rows else ())
        ]
    return _response("explanations", pieces, notices=notices or None)


def _explainable(snapshot: Snapshot, rows: list[Any]) -> Batch:
    """The rows, unless they have too much text to explain."""
    if text_bytes(snapshot.predictor, batch := snapshot.read(rows)) > MOST_EXPLAINED_BYTES:
        raise Refusal(
            413,
            f"A request explains at most {MOST_EXPLAINED_BYTES >> 20} MB of text. "
            "Send fewer rows or a shorter text, or use `tallybayes explain`.",
        )
    return batch


def text_bytes(predictor: Predictor, batch: Batch) -> int:
    """At most how much text these rows' explanations would go through."""
    size = 0
    for name, cells in predictor.tally.schema.columns.items():
        if cells == "string":
            size += size_in_bytes(batch.columns[name])
        elif cells == "bytes":  # A large message is mostly attachments, and only so much of its text is read.
            size += sum(min(len(mail or b""), limits.MAIL_CHARACTERS) for mail in batch.messages(name))
    return size


def _rule(snapshot: Snapshot, options: dict[str, Any]) -> Rule:
    if isinstance(options.get("flag"), list | dict):
        raise InputError("flag is not a label. Give one of the model's classes.")
    if "costs" in options:
        options = options | {"costs": _costs(options["costs"])}
    try:
        return Rule(snapshot.predictor, **options)
    except OverflowError:  # JSON's integers have no limit.
        raise InputError("An option's number is too large. Give a probability from 0 to 1.") from None


def _costs(given: Any) -> Costs:
    """JSON has no pairs as keys, so costs come as the rows of a costs file do."""
    try:
        entries = [
            (entry["truth"], entry["answer"], entry["cost"]) if isinstance(entry, dict) else entry
            for entry in given
        ]
        return {(truth, answer): float(cost) for truth, answer, cost in entries}
    except (TypeError, ValueError, KeyError, OverflowError):
        raise InputError(
            'costs is not a list of costs. Give one such as [{"truth": "ham", "answer": "spam", "cost": 9}].'
        ) from None


def _response(name: str, encoded: Iterable[str], **more: object) -> str:
    """An object with a list whose items are already encoded, and those of `more` that are not None."""
    rest = "".join([f',"{key}":{encode(value)}' for key, value in more.items() if value is not None])
    return f'{{"{name}":[{",".join(encoded)}]{rest}}}'
