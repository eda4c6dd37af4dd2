"""What training tells the user about the rows, the columns, and how it judged the model."""

from __future__ import annotations

import math
import shlex

import numpy as np

from ...errors import listing, notify, quote
from ...kernels import Array
from ..inference import Features, given_kind
from ..schema import Schema
from ..settings import Settings
from .estimate import accuracy_alone
from .plan import Plan
from .repeating import Repeating
from .trial import Trial
from .tune import Tuning

# A column gives the label away if alone it makes at most this share of the mistakes that guessing would,
_GIVEAWAY = 0.01
_FEWEST_MISTAKES = 15  # of which there must be this many.
# Rows for retuning are unlike the model's if, beyond chance, they lack the classes of this share of its rows,
_LACKING = 0.2
_DROP = 0.15  # or if it is right this much less often on them.


def about_columns(tuning: Tuning, plan: Plan, settings: Settings) -> None:
    if muted := sorted(plan.sample.identifiers - set(settings.group_columns)):
        notify(
            f"These columns look like identifiers, and get no weight: {listing(muted)}. "
            "To use one, give it a kind."
        )
    constant, revealing = _constant_and_revealing(tuning, settings)
    if constant:
        notify(f"These columns are constant, and get no weight: {listing(constant)}.")
    for column in revealing:
        notify(
            f"Column {quote(column)} gives the label away: alone, it predicts nearly every row. "
            "If it is not known before the label is, leave it out."
        )


def _constant_and_revealing(tuning: Tuning, settings: Settings) -> tuple[list[str], list[str]]:
    schema, trial = tuning.tally.schema, tuning.trial
    guessing = 1 - settings.estimate["baseline"]
    # With such a column the whole model is nearly always right, so most models need no closer look.
    suspect = (
        (schema.width or len(schema.columns)) > 1
        and trial.held.weights.sum() * guessing >= _FEWEST_MISTAKES
        and 1 - settings.estimate["accuracy"] <= 10 * _GIVEAWAY * guessing
    )
    constant, revealing = [], []
    for field, own in zip(schema.fields, tuning.scores.fields, strict=True):
        if not field.kind.part_per_column or field.view not in ("", "time"):
            continue
        for at, scores in enumerate(tuning.scores.array[own.parts]):
            column = field.column(at)
            if own.constant is not None and own.constant[at]:
                constant.append(column)
            elif (
                suspect and column not in trial.sample.identifiers and _gives_away(scores.T, trial, guessing)
            ):
                revealing.append(column)
    return constant, revealing


def _gives_away(scores: Array, trial: Trial, guessing: float) -> bool:
    # The first few rows clear nearly every column.
    if 1 - accuracy_alone(scores[:200], trial) > max(guessing / 2, 0.02):
        return False
    return 1 - accuracy_alone(scores, trial) <= _GIVEAWAY * guessing


def about_leaving_out(plan: Plan, features: Features) -> None:
    """Say what was assumed where only the user can know, and how to have it the other way."""
    if plan.sample.rows.groups is not None and not plan.split.groups:
        notify(
            "All the rows are in one group, so tuning left out single rows. Check what was given as groups."
        )
    if plan.ties and (message := _about_ties(plan.ties, plan.schema, features)):
        notify(message)
    if plan.split.periods:
        name = plan.split.periods.column.column()
        notify(
            f"The label depends on the time in column {quote(name)}, so the model was tuned, and is "
            "estimated, by how it does on later rows. If new rows will not be later, give that column the "
            f"kind Histogram (--kind {shlex.quote(name + '=histogram')})."
        )


def _about_ties(ties: Repeating, schema: Schema, features: Features) -> str | None:
    if ties.meaning in ("copies", "variants", "neighbours"):
        return (
            f"Many rows are near copies: they {_what_copies_share(ties, schema)}. Tuning left them out "
            "together, so the estimate is for rows that are really new. To say yourself which rows belong "
            "together, give groups (--groups)."
        )
    name = ties.columns[0]
    seen = f"Column {quote(name)} repeats, and rows that share a value of it tend to share a label."
    if ties.meaning == "groups":
        return (
            f"{seen} It is taken to name groups, such as customers: it gets no weight, and the estimate is "
            "for new groups. If it is a lookup, whose values will come again, give it the kind Categorical "
            f"(--kind {shlex.quote(name + '=categorical')})."
        )
    if given_kind(features, name):
        return None
    return (
        f"{seen} It is taken as a lookup, such as a shop: the estimate is for values that come again. If new "
        "rows will have new values, as with new customers, give it as groups and not as a column "
        f"(--groups {shlex.quote(name)}). To confirm the lookup, give it the kind Categorical."
    )


def _what_copies_share(ties: Repeating, schema: Schema) -> str:
    if ties.meaning == "neighbours":
        return "have nearly the same numbers, and the same label"
    if ties.meaning == "variants":
        return f"share most of the words of their {quote(ties.columns[0])}, and have the same label"
    if len(ties.columns) == 1:
        return f"share their {quote(ties.columns[0])}, and have the same label"
    others = sorted({field.column() for field in schema.fields} - {*ties.columns})
    return f"differ only in {listing(others)}, and have the same label"


def about_retuning(tuning: Tuning, plan: Plan, before: Settings) -> None:
    """Settings suit the rows that they were fitted on, so those must be like the rows to come."""
    advice = "Probabilities may now be worse. Retune on rows drawn at random from all of the data."
    tally, sample = tuning.tally, plan.sample
    given = dict(zip(sample.rows.labels, sample.class_weights.tolist(), strict=True))
    ours = tally.class_weights / tally.class_weights.sum()
    theirs = np.array([given.get(label, 0.0) for label in tally.classes])
    # A small fair draw misses some classes too.
    missed_by_chance = float(ours @ (1 - ours) ** sample.copies.sum())
    if ours[theirs == 0].sum() > missed_by_chance + _LACKING:
        notify(
            f"These rows are unlike the model's: they have {np.count_nonzero(theirs)} of its "
            f"{np.count_nonzero(ours)} classes. {advice}"
        )
    elif before.estimate and _much_harder(tuning, before):
        notify(
            "These rows are unlike the model's: it is right far less often on them than it was estimated to "
            f"be ({before.estimate['accuracy']:.0%}), as on rows that were picked for being mistakes. "
            f"{advice}"
        )
    if before.estimate.get("held_out") == "groups" and plan.learned and not plan.split.groups:
        notify(
            "The model was tuned with groups, and is now tuned without. If rows of one group are alike, it "
            "will be overconfident. Give the groups again."
        )


def _much_harder(tuning: Tuning, before: Settings) -> bool:
    """Whether the old settings do far worse on these rows than they promised, and than their confidence
    says."""
    held = tuning.trial.held
    probabilities = tuning.probabilities(tuning.blend_of(before))
    accuracy = np.average(probabilities.argmax(axis=0) == held.codes, weights=held.weights)
    confidence = np.average(probabilities.max(axis=0), weights=held.weights)
    # An accuracy on n rows has a standard error of at most 0.5 / sqrt(n).
    return bool(
        min(before.estimate["accuracy"], confidence) - accuracy > _DROP + 1 / math.sqrt(len(held.codes))
    )
