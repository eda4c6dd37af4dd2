"""tallybayes label"""

import os
from typing import Any

import click

from ..analysis.views.plain import count
from ..engine.sources import gap_words
from ..errors import InputError
from . import options
from .paths import check_output
from .serve import address_options, link, until_stopped
from .terminal import say


@click.command()
@options.data
@options.new_model
@click.option(
    "--labels",
    "labels_path",
    metavar="FILE",
    help="Where the labelled rows are kept. Default: beside the model, as NAME.labels.jsonl.",
)
@options.new_encoder
@click.option("--tags", is_flag=True, help="A row may have any number of labels.")
@click.option("--split-labels", metavar="SEPARATOR", help="The same, where a label cell holds several.")
@click.option("--target", default="label", show_default=True, metavar="COLUMN", help="The label column.")
@options.skip_labels
@click.option("--kind", multiple=True, metavar="COLUMN=KIND", help="As for train. Repeatable.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="Show it, but do not learn it. Repeatable.")
@options.missing
@address_options
@options.unlabelled_rows
@options.jobs
def label(
    data: tuple[str, ...],
    output: str,
    labels_path: str | None,
    kind: tuple[str, ...],
    ignore: tuple[str, ...],
    missing: tuple[str, ...],
    host: str,
    port: int,
    names: tuple[str, ...],
    request: dict[str, Any],
    **choices: Any,
) -> None:
    """Label rows on a page, and get a model of them.

    Each label is saved at once, and DATA is never changed. The same command goes on where it stopped.
    """
    labels_path = labels_path or f"{os.path.splitext(output)[0]}.labels.jsonl"
    check_output(output, data)
    reading = request | {"missing": gap_words(missing)}
    session = None
    with until_stopped():
        from ..labelling.routes import LabellingRoutes
        from ..labelling.start import Job, started
        from ..server.metrics import Traffic
        from ..server.running import opened

        def announce() -> None:
            say(f"Label the rows at {link(server)}")
            say(f"The labels go to {labels_path}, and their model to {output}. Stop with Ctrl-C.")

        features = options.parse_features(kind, ignore)
        job = Job(data, output, labels_path, features=features, reading=reading, **choices)
        with opened(host, port, names, writes=True) as server, started(job) as session:
            server.run(LabellingRoutes(session).by_path(), Traffic(), announce)
    if session is None:
        return
    labelled = count(sum(answer is not None for answer in session.labels.answers.values()), "label")
    if session.problem:
        raise InputError(f"{labels_path} has {labelled}, but {output} is not up to date. {session.problem}")
    outcome = f"Saved {output}." if session.fit else "A model needs two classes."
    say(f"{labels_path} has {labelled}. {outcome}")
