"""The arguments that commands share, and what their values mean."""

from __future__ import annotations

import dataclasses
import json
import re
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from ..engine.inference import Features
from ..engine.settings import Priors
from ..errors import listing, quote
from ..features import Kind

Model = Annotated[str, Argument(metavar="MODEL", help="A model file.")]
Data = Annotated[list[str], Argument(metavar="DATA", help="Files or folders; - is standard input.")]
NewModel = Annotated[str, Option("-o", "--output", metavar="MODEL", help="The model file to write.")]
Target = Annotated[
    str | None, Option(metavar="COLUMN", help="The label column. Default: the one used in training.")
]
Prior = Annotated[
    list[str] | None,
    Option(metavar="LABEL=P", help="A class's share of the population, once for each class; or 'uniform'."),
]
Encoding = Annotated[str, Option(metavar="NAME", help="The encoding of text files.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]
NoHeader = Annotated[bool, Option("--no-header", help="The first row is data; columns are 1, 2, ...")]
Jobs = Annotated[int | None, Option(metavar="N", help="Threads. Default: all cores, or OMP_NUM_THREADS.")]
Json = Annotated[bool, Option("--json", help="Write JSON, with nothing left out or rounded.")]
Keep = Annotated[list[str] | None, Option(metavar="COLUMN", help="Copy it to the output. Repeatable.")]
Encoder = Annotated[
    str | None, Option(metavar="NAME_OR_FOLDER", help="Where the model's encoder is, if it has moved.")
]

# Labels.
SkipLabel = Annotated[
    list[str] | None, Option(metavar="NAME", help="Rows with this label count as unlabelled. Repeatable.")
]
GivenLabel = Annotated[str | None, Option(metavar="NAME", help="Give every row this label.")]
Groups = Annotated[
    str | None,
    Option(
        metavar="COLUMN", help="Rows that share a value here (a customer, a thread) are left out together."
    ),
]
Learned = Annotated[
    bool, Option("--learned", help="These are training rows: score each as if it had not been learned.")
]

# How probabilities become answers.
MinConfidence = Annotated[
    float | None, Option(metavar="P", min=0, max=1, help="Answer only with at least this probability.")
]
Accuracy = Annotated[
    float | None, Option(metavar="P", min=0, max=1, help="Answer only where right this often.")
]
CostsFile = Annotated[
    str | None, Option(metavar="FILE", help="A CSV of truth,answer,cost. The cheapest answer wins.")
]
Flag = Annotated[
    str | None, Option(metavar="LABEL", help="A class to catch, at the given --recall or --precision.")
]
Recall = Annotated[float | None, Option(metavar="P", min=0, max=1, help="The share of that class to catch.")]
Precision = Annotated[
    float | None, Option(metavar="P", min=0, max=1, help="The share of the flags that should be right.")
]

KINDS = {name: kind for name, kind in Kind.registry.items() if not (kind.derived or kind.internal)}


def parse_priors(given: list[str] | None) -> Priors:
    if not given:
        return None
    if given == ["uniform"]:
        return "uniform"
    priors: dict[str, float] = {}
    for item in given:
        label, _, share = item.rpartition("=")  # A label may hold "=", as "<=50K" does.
        if label in priors:
            raise BadParameter(f"{quote(label)} is given twice.", param_hint="--prior")
        try:
            priors[label] = float(share if label else "")
        except ValueError:
            raise BadParameter(
                f"{quote(item)}. Give LABEL=P for each class, such as spam=0.1, or 'uniform' alone.",
                param_hint="--prior",
            ) from None
    return priors


def parse_features(kinds: list[str], ignored: list[str]) -> Features:
    """Each of `kinds` is [COLUMN=]KIND[:OPTION=VALUE,...]."""
    features: dict[str, Kind | None] = dict.fromkeys(ignored)
    for item in kinds:
        found = re.fullmatch(rf"(?:(.+?)=)?({'|'.join(KINDS)})(?::(.*))?", item, re.I | re.S | re.A)
        if not found:
            raise _bad_kind(f"{quote(item)}. Give COLUMN=KIND, where KIND is one of {', '.join(KINDS)}.")
        column, kind = found[1], _kind(found[2].lower(), found[3])
        if column is None:
            if len(kinds) > 1 or ignored:
                raise _bad_kind("a kind for all columns cannot go with another --kind or with --ignore.")
            return kind
        if column in features:
            raise _bad_kind(f"column {quote(column)} is named twice by --kind and --ignore.")
        features[column] = kind
    return features or None


def _kind(name: str, options: str | None) -> Kind:
    known = [field.name for field in dataclasses.fields(KINDS[name])]
    values = {}
    for item in options.split(",") if options else ():
        option, _, value = map(str.strip, item.partition("="))
        if option not in known or not value:
            raise _bad_kind(f"{quote(item)}. Give OPTION=VALUE; the options of {name} are {listing(known)}.")
        # An encoder's name is a path or a repository, in which letter case matters.
        values[option] = value if option == "encoder" else _value(value.lower())
    return KINDS[name](**values)


def _value(text: str) -> Any:
    """A pair (3-5 or 28x28), a number, true or false, or a word. The kind checks it."""
    if pair := re.fullmatch(r"(\d{1,9})[-x](\d{1,9})", text):
        return int(pair[1]), int(pair[2])
    try:
        return json.loads(text)
    except ValueError:
        return text


def _bad_kind(problem: str) -> BadParameter:
    return BadParameter(problem, param_hint="--kind")
