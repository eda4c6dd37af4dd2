"""The arguments that commands share, and what their values mean."""

from __future__ import annotations

import dataclasses
import glob
import json
import re
import sys
from collections.abc import Callable, Sequence
from functools import reduce, wraps
from typing import Any, TypeAlias

import click

from ..engine.inference import Features
from ..engine.settings import Priors
from ..errors import listing, quote
from ..features import Kind

_Function: TypeAlias = Callable[..., None]
_Decorator: TypeAlias = Callable[[_Function], _Function]


def _bundle(name: str, **members: _Decorator) -> _Decorator:
    """Several options, which the command gets as one dict in its argument `name`."""

    def decorate(command: _Function) -> _Function:
        @wraps(command)
        def gathering(**given: Any) -> None:
            bundled = {member: given.pop(member) for member in members}
            command(**given, **{name: bundled})

        return together(*members.values())(gathering)

    return decorate


def together(*decorators: _Decorator) -> _Decorator:
    """Several options as one decorator. The help lists them in this order."""
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(decorators), command)


def switch_off(flag: str, name: str, help: str) -> _Decorator:
    """A flag such as --no-tune, whose argument is true unless it is given."""
    return click.option(flag, name, is_flag=True, callback=lambda _, __, given: not given, help=help)


def whole_number(flag: str, least: int, help: str, default: int | None = None) -> _Decorator:
    return click.option(
        flag, type=click.IntRange(least), default=default, show_default=True, metavar="N", help=help
    )


def _probability(flag: str, help: str) -> _Decorator:
    return click.option(flag, type=click.FloatRange(0, 1), metavar="P", help=help)


def expand_wildcards(_: click.Context, __: click.Parameter, paths: tuple[str, ...]) -> tuple[str, ...]:
    """Windows's shells leave this to the program. Only file names get it: a text may end in `?` too."""
    if sys.platform != "win32":
        return paths
    # As in those shells, a bracket is no wildcard. A pattern that matches nothing stays, and is reported.
    return tuple(found for path in paths for found in sorted(glob.glob(path.replace("[", "[[]"))) or [path])


model = click.argument("path", metavar="MODEL")
data = click.argument("data", nargs=-1, required=True, callback=expand_wildcards)
optional_data = click.argument("data", nargs=-1, callback=expand_wildcards)
ABOUT_DATA = "DATA is files or folders; - is standard input."

new_model = click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
as_json = click.option(
    "--json", "as_json", is_flag=True, help="Write JSON, with nothing left out or rounded."
)
keep = click.option("--keep", multiple=True, metavar="COLUMN", help="Copy it to the output. Repeatable.")
jobs = click.option("--jobs", type=int, metavar="N", help="Threads. Default: all cores, or OMP_NUM_THREADS.")
encoder = click.option("--encoder", metavar="FOLDER", help="Where the model's encoder is, if it has moved.")
prior = click.option(
    "--prior",
    multiple=True,
    metavar="LABEL=P",
    help="A class's share of the population, once for each class; or 'uniform'.",
)
target = click.option(
    "--target", metavar="COLUMN", help="The label column. Default: the model's own, or else 'label'."
)
missing = click.option(
    "--missing", multiple=True, metavar="WORD", help="A further word for a gap. Repeatable."
)
new_encoder = click.option(
    "--encoder", metavar="NAME_OR_FOLDER", help="Add this pretrained encoder to every text column."
)
skip_labels = click.option(
    "--skip-label",
    "skip_labels",
    multiple=True,
    metavar="NAME",
    help="Rows with this label count as unlabelled. Repeatable.",
)
learned = click.option(
    "--learned/--new",
    default=None,
    help="Learned rows are each scored as if not learned. Default: the model tells.",
)

_READING = {
    "encoding": click.option(
        "--encoding", default="utf-8", metavar="NAME", help="Of text files. Default: utf-8."
    ),
    "sheet": click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    "header": switch_off("--no-header", "header", "The first row is data; columns are 1, 2, ..."),
}
_LABELS = {
    "target": target,
    "skip_labels": skip_labels,
    "split_labels": click.option(
        "--split-labels", metavar="SEPARATOR", help="A cell holds any number of tags, parted by this."
    ),
}
_groups = click.option(
    "--groups",
    metavar="COLUMN",
    help="Rows that share a value here, such as a customer, are left out together.",
)
_label = click.option("--label", metavar="NAME", help="Give every row this label.")

# How to read DATA. With any of these, the command's `request` has fields of a `Request`, by their names.
unlabelled_rows = _bundle("request", **_READING)
labelled_rows = _bundle("request", groups=_groups, **_LABELS, **_READING)
lesson_rows = _bundle("request", label=_label, **_LABELS, **_READING)

# The options of a `Rule`, by their names.
deciding = _bundle(
    "deciding",
    min_confidence=_probability("--min-confidence", "Answer only with at least this probability."),
    accuracy=_probability("--accuracy", "Answer only where right this often."),
    costs=click.option(
        "--costs", metavar="FILE", help="A CSV of truth,answer,cost. The cheapest answer wins."
    ),
    flag=click.option(
        "--flag", metavar="LABEL", help="A class to catch, at the given --recall or --precision."
    ),
    recall=_probability("--recall", "The share of that class to catch."),
    precision=_probability("--precision", "The share of the flags that should be right."),
)

KINDS = {name: kind for name, kind in Kind.registry.items() if not (kind.derived or kind.internal)}


def parse_priors(given: Sequence[str]) -> Priors:
    if not given:
        return None
    if list(given) == ["uniform"]:
        return "uniform"
    priors: dict[str, float] = {}
    for item in given:
        label, _, share = item.rpartition("=")  # A label may hold "=", as "<=50K" does.
        if label in priors:
            raise click.BadParameter(f"{quote(label)} is given twice.", param_hint="--prior")
        try:
            priors[label] = float(share if label else "")
        except ValueError:
            raise click.BadParameter(
                f"{quote(item)}. Give LABEL=P for each class, such as spam=0.1, or 'uniform' alone.",
                param_hint="--prior",
            ) from None
    return priors


def parse_features(kinds: Sequence[str], ignored: Sequence[str]) -> Features:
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


def _bad_kind(problem: str) -> click.BadParameter:
    return click.BadParameter(problem, param_hint="--kind")
