"""tallybayes merge and prune: the commands that make a new model from old ones."""

import os
from typing import Annotated

from typer import Argument, Option

from ..analysis.views.plain import amount, count
from ..errors import InputError
from ..model import engine_of, load
from .change import holding
from .options import Model, NewModel, Prior, parse_priors
from .paths import check_output, locked, save
from .terminal import say


def merge(
    paths: Annotated[list[str], Argument(metavar="MODEL", help="The first one's settings are kept.")],
    output: NewModel,
    prior: Prior = None,
) -> None:
    """Add up the counts of several models."""
    check_output(output, ())
    with locked(output):  # From before loading, since the output may be one of the models.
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
            total.set_params(priors=parse_priors(prior))
        save(total, output)
    say(f"Merged {count(len(paths), 'model')}. {holding(output, total)}")


def prune(
    path: Model,
    output: NewModel,
    min_count: Annotated[float, Option(metavar="N", min=0, help="Keep features seen at least this often.")],
) -> None:
    """Drop rare features, for a small file to ship."""
    check_output(output, ())
    with locked(output):
        model, old_size = load(path), os.path.getsize(path)
        pruned = model.prune(min_count)
        save(pruned, output)
    before, after = (amount(engine_of(each).trained().tally.size) for each in (model, pruned))
    say(f"Kept {after} of {before} features: {os.path.getsize(output):,} bytes, from {old_size:,}.")
    say(f"{output} predicts and explains, but cannot be updated, forget, retune or merge.")
