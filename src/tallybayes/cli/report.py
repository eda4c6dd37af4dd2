"""tallybayes report"""

import os
from typing import Any

import click

from ..analysis.views.plain import printable
from . import options
from .evaluate import headline, rows_to_judge
from .paths import check_output, open_model
from .tables import show


@click.command(epilog=options.ABOUT_DATA)
@options.model
@options.data
@click.option("-o", "--output", required=True, metavar="FILE", help="The HTML file to write.")
@click.option("--title", metavar="TEXT", help="The page's heading.")
@options.learned
@options.prior
@options.labelled_rows
@options.encoder
@options.jobs
def report(
    path: str,
    data: tuple[str, ...],
    output: str,
    title: str | None,
    learned: bool | None,
    prior: tuple[str, ...],
    request: dict[str, Any],
    encoder: str | None,
    jobs: int | None,
) -> None:
    """Write an HTML page on how a model does."""
    from ..analysis.report import write_report  # It needs an extra, which --help must not.

    check_output(output, [path, *data])
    model = open_model(path, jobs, prior, encoder)
    with rows_to_judge("Reporting", model, data, learned, request) as (predictor, stream, learned):
        name = os.path.basename(path)
        result = write_report(
            predictor, stream, output, n_jobs=jobs, title=title, model_name=name, learned=learned
        )
    show(*headline(result), printable(f"Saved {output}."))
