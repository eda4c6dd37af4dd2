"""tallybayes train"""

from typing import Annotated

from typer import Option

from .. import api
from ..analysis.summary import Summary
from ..model import engine_of, load
from .inspect import overview
from .options import (
    KINDS,
    Data,
    Encoding,
    Jobs,
    NewModel,
    NoHeader,
    Prior,
    Sheet,
    parse_features,
    parse_priors,
)
from .paths import check_output, locked
from .tables import show
from .terminal import plain, progress


def train(
    data: Data,
    output: NewModel,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The label column. Default: that of --like, or 'label'.")
    ] = None,
    no_tune: Annotated[bool, Option("--no-tune", help="Train the textbook model.")] = False,
    event: Annotated[
        str | None, Option(metavar="NAME", help="For text: multinomial, bernoulli or complement.")
    ] = None,
    kind: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=KIND",
            help=f"One of {', '.join(KINDS)}, with any options: body=text:ngrams=3,buckets=1000000. "
            "KIND alone is for all columns. Repeatable.",
        ),
    ] = None,
    ignore: Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave it out. Repeatable.")] = None,
    prior: Prior = None,
    like: Annotated[
        str | None,
        Option(metavar="MODEL", help="Use this model's schema and settings, so that the two merge."),
    ] = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
    jobs: Jobs = None,
) -> None:
    """Learn a model from labelled rows."""
    check_output(output, data)
    with progress("Training") as advance:
        model = api.train(
            data,
            target,
            features=parse_features(kind or [], ignore or []),
            priors=parse_priors(prior),
            tune=not no_tune,
            n_jobs=jobs,
            event=event and event.lower(),
            like=None if like is None else load(like),
            encoding=encoding,
            sheet=sheet,
            header=not no_header,
            progress=advance,
        )
    with locked(output):
        model.save(output)
    show(*overview(Summary.of(engine_of(model).trained(), model.priors)), plain(f"Saved {output}."))
