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
    Groups,
    Jobs,
    NewModel,
    NoHeader,
    Prior,
    Sheet,
    SkipLabel,
    parse_features,
    parse_priors,
)
from .paths import check_output, locked, save
from .tables import show
from .terminal import plain, progress


def train(
    data: Data,
    output: NewModel,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The label column. Default: that of --like, or 'label'.")
    ] = None,
    no_tune: Annotated[bool, Option("--no-tune", help="Train the textbook model.")] = False,
    no_interactions: Annotated[
        bool, Option("--no-interactions", help="Read each column on its own, and still tune.")
    ] = False,
    groups: Groups = None,
    skip_label: SkipLabel = None,
    remember: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Keep up to N rows in the model, so that it can retune itself."),
    ] = None,
    encoder: Annotated[
        str | None,
        Option(metavar="NAME_OR_FOLDER", help="Add this pretrained encoder's vector to every text column."),
    ] = None,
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
            interactions=not no_interactions,
            remember=remember,
            groups=groups,
            skip_labels=skip_label or (),
            encoder=encoder,
            event=event and event.lower(),
            like=None if like is None else load(like),
            encoding=encoding,
            sheet=sheet,
            header=not no_header,
            progress=advance,
        )
    with locked(output):
        save(model, output)
    show(*overview(Summary.of(engine_of(model).trained(), model.priors)), plain(f"Saved {output}."))
