"""tallybayes train"""

from typing import Any

import click

from .. import api
from ..analysis.summary import Summary
from ..analysis.views.plain import printable
from ..model import engine_of, load
from . import options
from .inspect import overview
from .paths import check_output, locked, save
from .tables import show
from .terminal import progress


@click.command(epilog=options.ABOUT_DATA)
@options.data
@options.new_model
@options.labelled_rows
@options.switch_off("--no-tune", "tune", "Train the textbook model.")
@options.switch_off("--no-interactions", "interactions", "Read each column on its own, and still tune.")
@options.whole_number("--remember", 1, "Keep up to N rows in the model, so that it can retune itself.")
@options.new_encoder
@click.option("--event", metavar="NAME", help="For text: multinomial, bernoulli or complement.")
@click.option(
    "--kind",
    multiple=True,
    metavar="COLUMN=KIND",
    help=f"One of {', '.join(options.KINDS)}, with any options: body=text:ngrams=3,buckets=1000000. "
    "KIND alone is for all columns. Repeatable.",
)
@click.option("--ignore", multiple=True, metavar="COLUMN", help="Leave it out. Repeatable.")
@options.missing
@options.prior
@click.option("--like", metavar="MODEL", help="Use this model's schema and settings, so that the two merge.")
@options.jobs
def train(
    data: tuple[str, ...],
    output: str,
    request: dict[str, Any],
    tune: bool,
    interactions: bool,
    remember: int | None,
    encoder: str | None,
    event: str | None,
    kind: tuple[str, ...],
    ignore: tuple[str, ...],
    missing: tuple[str, ...],
    prior: tuple[str, ...],
    like: str | None,
    jobs: int | None,
) -> None:
    """Learn a model from labelled rows."""
    check_output(output, data)
    with progress("Training") as advance:
        model = api.train(
            data,
            features=options.parse_features(kind, ignore),
            priors=options.parse_priors(prior),
            tune=tune,
            n_jobs=jobs,
            interactions=interactions,
            remember=remember,
            missing=missing,
            encoder=encoder,
            event=event and event.lower(),
            like=None if like is None else load(like),
            progress=advance,
            **request,
        )
    with locked(output):
        save(model, output)
    show(*overview(Summary.of(engine_of(model).trained(), model.priors)), printable(f"Saved {output}."))
