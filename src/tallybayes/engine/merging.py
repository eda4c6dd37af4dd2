"""Adding and subtracting models whose interactions differ.

Tables that were fitted apart count their columns alike, but each has interactions of its own. Their sum keeps
some from both, each with the counts of its own model's rows, and answers about as the mean of the two models'
log probabilities would. No row can be taken out of such a field, since it may never have been in it. So
whatever takes rows out starts from `removable`, which reads each column on its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.labels import Label
from ..errors import notify
from ..features import Pair
from ..features.base import Feature, FieldSettings
from ..features.held_out import ROUNDING
from ..features.regions import RegionsFeature
from ..kernels import _core
from .holdout import Sort
from .settings import Settings
from .tally import Tally

# Interactions know nothing of a class that their model lacks, and would hide it. One this small may be.
_NEGLIGIBLE_CLASS = 10
# A model without interactions counts in the mean of the settings for this share of its rows.
_PLAIN_SHARE = 0.1
# However many models are added up, the sum has at most so many sets of regions, and so many pairs.
_MOST_REGIONS, _MOST_PAIRS = 4, 60


class Fitted(NamedTuple):
    tally: Tally
    settings: Settings


def added(ours: Fitted, theirs: Fitted) -> Fitted:
    """With our settings, unless the interactions differ."""
    if _interactions_agree(ours, theirs):
        return Fitted(ours.tally + theirs.tally, ours.settings)
    plain = _plain(ours, theirs)
    columns = plain.tally + _plain(theirs).tally
    sides = [] if columns.schema.tagged else _sides([ours, theirs], columns)
    if not (interactions := _chosen_interactions(sides, columns)):
        _notice_plain()
        return Fitted(columns, plain.settings)

    def mean(sort: Sort) -> Settings:
        own = [_for_sort(side.settings, sort, ours.settings) for side in sides]
        alone = _for_sort(plain.settings, sort, ours.settings)
        return replace(_mean_settings(own, sides, interactions), plain=alone)

    settings = Settings.of_sorts(ours.settings.holdout, {sort: mean(sort) for sort in ours.settings.by_sort})
    return Fitted(columns.with_features([each.feature for each in interactions]), settings)


def aligned(ours: Fitted, theirs: Fitted) -> tuple[Fitted, Tally]:
    """Our model, and their counts as they can be subtracted from it."""
    if _interactions_agree(ours, theirs) and not partly_counted(ours.tally):
        return ours, theirs.tally
    if ours.tally.schema.derived_fields:
        _notice_plain()
    return _plain(ours, theirs), _plain(theirs).tally


def removable(model: Fitted) -> Fitted:
    """The model, or what is left of it that rows can be taken out of."""
    return aligned(model, model)[0]


def partly_counted(tally: Tally) -> list[int]:
    """The numbers of the interactions that have counted other rows than the tally has."""
    slack = 100 * ROUNDING * tally.class_weights.sum()
    return [
        at
        for at, feature in enumerate(() if tally.schema.tagged else tally.features)
        if feature.field.kind.derived and (np.abs(feature.class_rows() - tally.class_weights) > slack).any()
    ]


def _interactions_agree(ours: Fitted, theirs: Fitted) -> bool:
    """An error if the columns themselves do not."""
    ours.tally.schema.without_derived().require_same(theirs.tally.schema.without_derived())
    return ours.tally.schema.derived_fields == theirs.tally.schema.derived_fields


def _notice_plain() -> None:
    notify(
        "These rows were learned by models that were fitted apart, whose interactions (pairs, regions and "
        "the joint Gaussian) differ. This result leaves those out and reads each column on its own, which "
        "may be less accurate. To keep them, count all rows with one model's schema: "
        "first.blank().partial_fit(X, y), or `tallybayes train --like FIRST`."
    )


def _plain(model: Fitted, *others: Fitted) -> Fitted:
    """Without interactions, and with the first settings that tuning found for the columns alone."""
    tally = model.tally.restricted(model.tally.schema.without_derived())
    for each_tally, settings in (model, *others):
        if not each_tally.schema.derived_fields:
            return Fitted(tally, settings)
        if settings.plain:
            return Fitted(tally, settings.each(lambda own: own.plain or own))
    # Format version 1 has only the weights that were found beside pairs.
    return Fitted(tally, replace(model.settings, fields=model.settings.fields[: len(tally.features)]))


def _for_sort(settings: Settings, sort: Sort, ours: Settings) -> Settings:
    """Of these settings' sorts, the one that is most like this one of ours."""
    is_new = sort.new_links == len(ours.holdout.links)
    new_links = len(settings.holdout.links) if is_new else sort.new_links
    nearest = min(settings.by_sort, key=lambda own: (abs(own.new_links - new_links), own.later != sort.later))
    return settings.by_sort[nearest].alone()


class _Side(NamedTuple):
    """One of the two models, in the sum's unit, with its share in the mean of their settings."""

    tally: Tally
    settings: Settings
    share: float


class _Interaction(NamedTuple):
    feature: Feature  # Under the sum's classes.
    # For each weight that it takes, the side and the field's number there.
    sources: tuple[tuple[int, int], ...]
    boost: float = 1  # What those weights are multiplied by, to stand in for fields that were left out.

    @property
    def rows(self) -> float:
        return float(self.feature.class_rows().sum())


def _sides(models: Sequence[Fitted], total: Tally) -> list[_Side]:
    """The models, each without its interactions if they would hide a class, and the greater share first."""
    needed, sides = _classes_with_over(_NEGLIGIBLE_CLASS, total), []
    for model in models:
        tally, settings = model if needed <= _classes_with_over(0, model.tally) else _plain(model)
        # Weights that were never fitted would only blur the other's.
        rows = tally.rows * (1 if tally.schema.derived_fields else _PLAIN_SHARE) * settings.is_tuned
        if rows:
            sides.append(_Side(tally.in_unit(total.scale.unit), settings, rows))
    whole = sum(side.share for side in sides)
    return sorted((side._replace(share=side.share / whole) for side in sides), key=lambda side: -side.share)


def _classes_with_over(rows: float, tally: Tally) -> set[Label]:
    return {label for label, own in zip(tally.classes, tally.class_weights, strict=True) if own > rows}


def _chosen_interactions(sides: Sequence[_Side], total: Tally) -> list[_Interaction]:
    """About as many as one model has. Of those that do the same job, the ones that counted most rows."""
    by_job: dict[object, list[_Interaction]] = {}
    for number, side in enumerate(sides):
        if not (schema := side.tally.schema).derived_fields:
            continue
        derived = side.tally.restricted(replace(schema, fields=tuple(schema.derived_fields)))
        for feature in derived.bare(total.classes).absorb(derived).features:
            source = number, schema.fields.index(feature.field)
            by_job.setdefault(_job(feature), []).append(_Interaction(feature, (source,)))

    by_sort = [side.settings.by_sort.values() for side in sides]

    def weight(interactions: Iterable[_Interaction]) -> float:
        return sum(
            sides[side].share * max(float(own.fields[at].weights.sum()) for own in by_sort[side])
            for each in interactions
            for side, at in each.sources
        )

    chosen: list[_Interaction] = []
    for job, rivals in by_job.items():
        rivals = sorted(_with_equals_added(rivals), key=lambda each: -each.rows)
        if not weight(rivals):
            continue
        if job is not RegionsFeature:
            chosen.append(rivals[0]._replace(sources=sum((each.sources for each in rivals), ())))
            continue
        # Regions are a mean over partitions, so each set keeps as many of its own as its weight calls for.
        kept = [each for each in rivals if weight([each])][:_MOST_REGIONS]
        n_partitions = max(_n_partitions(side.tally) for side in sides)
        for each in kept:
            assert isinstance(each.feature, RegionsFeature)
            some = each.feature.first(max(round(n_partitions * weight([each]) / weight(kept)), 1))
            chosen.append(_Interaction(some, each.sources, weight(rivals) / weight(kept)))
    pairs = sorted((each for each in chosen if _is_pair(each.feature)), key=lambda each: -weight([each]))
    return _with_equals_added([each for each in chosen if not _is_pair(each.feature)] + pairs[:_MOST_PAIRS])


def _job(feature: Feature) -> object:
    """Equal for interactions of which one can stand in for another."""
    kind = feature.field.kind
    return frozenset((cut.column, cut.view) for cut in kind.cuts) if isinstance(kind, Pair) else type(feature)


def _is_pair(feature: Feature) -> bool:
    return isinstance(feature.field.kind, Pair)


def _n_partitions(tally: Tally) -> int:
    return sum(len(feature.partitions) for feature in tally.features if isinstance(feature, RegionsFeature))


def _with_equals_added(interactions: Sequence[_Interaction]) -> list[_Interaction]:
    """Two models may have come to the same field, as to a pair of two categories."""
    found: dict[object, _Interaction] = {}
    for each in interactions:
        if (first := found.setdefault(each.feature.field, each)) is not each:
            same = np.arange(each.feature.n_classes, dtype=np.int32)
            _core.commit(first.feature.stage(each.feature, same, 1))
            found[each.feature.field] = first._replace(sources=first.sources + each.sources)
    return list(found.values())


def _mean_settings(
    settings: Sequence[Settings], sides: Sequence[_Side], interactions: Sequence[_Interaction]
) -> Settings:
    """Each side's weights and biases, by its share. All else is the first's, which has the greater share."""
    n_plain = len(sides[0].tally.schema.without_derived().fields)

    def mean(sources: Sequence[tuple[int, int]], boost: float = 1) -> FieldSettings:
        weights = np.sum(
            [sides[side].share * settings[side].fields[at].weights for side, at in sources], axis=0
        )
        side, at = sources[0]
        return FieldSettings(boost * weights, settings[side].fields[at].chosen)

    fields = [mean([(side, at) for side in range(len(sides))]) for at in range(n_plain)]
    fields += [mean(each.sources, each.boost) for each in interactions]
    biases = {
        label: sum(side.share * own.biases.get(label, 0.0) for side, own in zip(sides, settings, strict=True))
        for label in {label: None for own in settings for label in own.biases}
    }
    # A correction for confused classes belongs to its own model's weights.
    return replace(settings[0], fields=tuple(fields), biases=biases, confusion=None)
