"""The OpenAPI document of this server: the model's own columns, and only the routes that are on."""

from __future__ import annotations

from typing import Any, TypeAlias

from .. import __version__
from .questions import MOST_EXPLAINED
from .receipts import KEPT_HOURS
from .snapshot import Snapshot
from .wire import MOST_BYTES, MOST_ROWS

Json: TypeAlias = dict[str, Any]

_LABEL: Json = {"type": ["string", "number", "boolean"]}
_LABEL_OR_NONE: Json = {"type": ["string", "number", "boolean", "null"]}
_PROBABILITY: Json = {"type": "number", "minimum": 0, "maximum": 1}
_NUMBER: Json = {"type": ["number", "null"]}  # JSON has no infinity, which is sent as null.
_STRINGS: Json = {"type": "array", "items": {"type": "string"}}

# A cell of each type. null, like a key that is left out, is a missing cell.
_CELLS: dict[str, Json] = {
    "string": {"type": ["string", "null"]},
    "number": _NUMBER,
    "date": {"type": ["string", "null"], "description": "An ISO 8601 date, with or without a time."},
    "list": {"type": ["array", "null"], "items": {"type": "number"}},
    "bytes": {"type": ["string", "null"], "contentMediaType": "message/rfc822"},
    "image": {"type": "string", "contentEncoding": "base64", "contentMediaType": "image/*"},
}
_ERRORS = {
    "400": "The body is not what the route takes. The message says where, and what to send.",
    "401": "The token is missing or wrong.",
    "403": "The request came from another web site, or by an unknown host name.",
    "409": "The model has no rows yet.",
    "413": f"The body is over {MOST_BYTES >> 20} MB, or has too many rows.",
    "422": "The Idempotency-Key was used for a different request.",
    "503": "The lesson was not saved, and can be sent again.",
}


def document(snapshot: Snapshot, learns: bool, needs_token: bool) -> Json:
    paths = {
        "/predict": _post("Classify rows.", "Question", "Answers", "409"),
        "/explain": _post("Give the evidence for each row's answer.", "WhyQuestion", "Explanations", "409"),
        "/model": _get("The model's summary.", "application/json"),
        "/metrics": _get("Metrics for Prometheus.", "text/plain"),
        "/openapi.json": _get("This document.", "application/json"),
        "/health": _get("Whether the server is ready.", "application/json", security=[]),
        "/": _get("A page on which to try the model.", "text/html", security=[]),
    }
    if learns:
        paths["/learn"] = _lesson("Learn labelled rows. They are on disk when the response comes.")
        paths["/correct"] = _lesson("Hold each row under this label and no other, and give it that answer.")
        paths["/forget"] = _lesson("Take out rows that were learned with these labels.")
    return {
        "openapi": "3.1.0",
        "info": {"title": "tallybayes", "version": __version__},
        "paths": paths,
        "security": [{"token": []}] if needs_token else [],
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": _request_schemas(snapshot) | _response_schemas(snapshot.state.tally.schema.tagged),
        },
    }


def _request_schemas(snapshot: Snapshot) -> Json:
    schema = snapshot.state.tally.schema
    cells = {name: _CELLS.get(cell_type, {}) for name, cell_type in schema.columns.items()}
    row: Json = {
        "anyOf": [_named("Row"), {"type": "string", "description": "For a model that reads one text."}]
    }
    if schema.width:
        row = {"type": "array", "items": _NUMBER, "minItems": schema.width, "maxItems": schema.width}
    cost = _object({"truth": _LABEL, "answer": _LABEL, "cost": {"type": "number", "minimum": 0}})
    options = {
        "min_confidence": _PROBABILITY | {"description": "Answer only with at least this probability."},
        "accuracy": _PROBABILITY | {"description": "Answer only where tuning was right this often."},
        "costs": _list(cost) | {"description": "The cheapest answer wins. Other mistakes cost 1."},
        "flag": _LABEL | {"description": "The class to catch, at a given recall or precision."},
        "recall": _PROBABILITY,
        "precision": _PROBABILITY,
        "top": {"type": "integer", "minimum": 1, "description": "Add top_1, top_1_probability and so on."},
        "proba": {"type": "boolean", "description": "Add each class's probability, as p_<label>."},
    }
    if schema.tagged:
        options = {name: options[name] for name in ("top", "proba")}
        options["min_confidence"] = _PROBABILITY | {"description": "Give the tags that are this likely."}
    label = _list(_LABEL) if schema.tagged else _LABEL
    html = {"html": {"type": "boolean", "description": "Add a view of each explanation, in HTML."}}
    return {
        "Row": _object(cells, required=[]),
        "LabelledRow": _object(cells | {snapshot.target: label}, required=[snapshot.target]),
        "Question": _body(row, MOST_ROWS, options),
        "WhyQuestion": _body(row, MOST_EXPLAINED, options | html),
        "Lesson": _body(_named("LabelledRow"), MOST_ROWS, {}),
    }


def _response_schemas(tagged: bool) -> Json:
    answer = _object({"prediction": _LABEL_OR_NONE, "confidence": _PROBABILITY})
    if tagged:
        answer = _object({"prediction": _list(_LABEL), "confidence": _list(_PROBABILITY)})
    earlier_labels = _list(_list(_LABEL) if tagged else _LABEL)
    term = _object({"column": {"type": ["string", "null"]}, "feature": {"type": "string"}, "weight": _NUMBER})
    explanation = _object(
        {
            "label": _LABEL,
            "against": _LABEL_OR_NONE,
            "margin": _NUMBER,
            "confidence": _PROBABILITY,
            "ignored": _STRINGS,
            "contributions": _list(term),
        }
    )
    answers = {"answers": _list(answer), "threshold": _NUMBER, "flag_threshold": _NUMBER, "notices": _STRINGS}
    acknowledgement = {
        "rows": {"type": "number", "description": "The model's, afterwards."},
        "was": _list(earlier_labels) | {"description": "From /correct: the labels that each row had."},
    }
    return {
        "Answers": _object(answers, ["answers"]),
        "Explanations": _object({"explanations": _list(explanation), "notices": _STRINGS}, ["explanations"]),
        "Acknowledgement": _object(acknowledgement, ["rows"]),
        "Error": _object({"error": {"type": "string"}}),
    }


def _lesson(summary: str) -> Json:
    path = _post(summary, "Lesson", "Acknowledgement", "422", "503")
    path["post"]["parameters"] = [
        {
            "name": "Idempotency-Key",
            "in": "header",
            "schema": {"type": "string"},
            "description": f"For {KEPT_HOURS} hours, a request that repeats this key is not counted again.",
        }
    ]
    return path


def _post(summary: str, takes: str, gives: str, *errors: str) -> Json:
    responses = {"200": {"description": "Done.", "content": _json(gives)}}
    body = {"required": True, "content": _json(takes)}
    return {
        "post": {
            "summary": summary,
            "requestBody": body,
            "responses": responses | _errors("400", "413", *errors),
        }
    }


def _get(summary: str, media_type: str, **more: Any) -> Json:
    responses = {"200": {"description": summary, "content": {media_type: {}}}}
    return {"get": {"summary": summary, "responses": responses | _errors(), **more}}


def _errors(*statuses: str) -> Json:
    return {
        status: {"description": _ERRORS[status], "content": _json("Error")}
        for status in sorted(["401", "403", *statuses])
    }


def _body(row: Json, most: int, options: Json) -> Json:
    return _object({"rows": _list(row) | {"maxItems": most}} | options, ["rows"]) | {
        "additionalProperties": False
    }


def _object(properties: Json, required: list[str] | None = None) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties) if required is None else required,
    }


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


def _named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _json(name: str) -> Json:
    return {"application/json": {"schema": _named(name)}}
