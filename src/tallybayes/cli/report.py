"""tallybayes report"""

from typing import Annotated

from typer import Option

from ..model import engine_of
from .evaluate import headline, labelled_rows
from .options import (
    Data,
    Encoder,
    Encoding,
    Groups,
    Jobs,
    Learned,
    Model,
    NoHeader,
    Prior,
    Sheet,
    SkipLabel,
    Target,
)
from .paths import check_output, open_data, open_model
from .tables import show
from .terminal import plain


def report(
    path: Model,
    data: Data,
    output: Annotated[str, Option("-o", "--output", metavar="FILE", help="The HTML file to write.")],
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
    target: Target = None,
    learned: Learned = False,
    groups: Groups = None,
    skip_label: SkipLabel = None,
    prior: Prior = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
    encoder: Encoder = None,
    jobs: Jobs = None,
) -> None:
    """Write an HTML page on how a model does."""
    from ..analysis.report import write_report  # It needs an extra, which --help must not.

    check_output(output, [path, *data])
    model = open_model(path, jobs, prior, encoder)
    options = labelled_rows(model, learned, groups, skip_label)
    with (
        engine_of(model).answering() as predictor,
        open_data("Reporting", model, data, target, encoding, sheet, no_header, **options) as stream,
    ):
        result = write_report(predictor, stream, output, n_jobs=jobs, title=title, learned=learned)
    show(*headline(result), plain(f"Saved {output}."))
