"""tallybayes merge and prune: the commands that make a new model from old ones."""

import os

import click

from ..analysis.views.plain import amount, count
from ..errors import InputError
from ..model import engine_of, load
from . import options
from .change import describe_size
from .paths import check_output, locked, save
from .terminal import say


@click.command()
@click.argument("paths", metavar="MODEL...", nargs=-1, required=True, callback=options.expand_wildcards)
@options.new_model
@options.prior
def merge(paths: tuple[str, ...], output: str, prior: tuple[str, ...]) -> None:
    """Add up the counts of several models.

    The first one's settings are kept.
    """
    check_output(output, ())
    with locked(output) as version:  # From before loading, since the output may be one of the models.
        total = load(paths[0])
        if prior:
            total.priors = None  # The old ones may lack a class that is about to be added.
        for path in paths[1:]:
            other = load(path)
            try:
                total += other
            except InputError as error:
                raise InputError(f"Cannot merge {path} into {paths[0]}. {error}") from None
        if prior:
            total.set_params(priors=options.parse_priors(prior))
        save(total, output, version, paths)
    say(f"Merged {count(len(paths), 'model')}. {describe_size(output, total)}")


@click.command()
@options.model
@options.new_model
@click.option(
    "--min-count", type=click.FloatRange(0), required=True, metavar="N", help="Keep features seen this often."
)
def prune(path: str, output: str, min_count: float) -> None:
    """Drop rare features, for a small file to ship."""
    check_output(output, ())
    with locked(output) as version:
        model, old_size = load(path), os.path.getsize(path)
        pruned = model.prune(min_count)
        save(pruned, output, version, [path])
    before, after = (amount(engine_of(each).trained().tally.size) for each in (model, pruned))
    say(f"Kept {after} of {before} features: {os.path.getsize(output):,} bytes, from {old_size:,}.")
    say(f"{output} predicts and explains, but cannot be updated, forget, retune or merge.")
