"""Fitting a model's settings again. They are replaced only by better ones, whoever asks."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..data.labels import Labelled, only, positions
from ..data.sample import Sample
from ..errors import InputError, listing, notify
from .holdout import Holdout, Link, Sort
from .learned import are_learned, as_learned
from .ledger import Ledger
from .predictor import Predictor
from .settings import Settings
from .sources import Batches, Changed, Source
from .state import State
from .tally import Tally
from .training import Trainer
from .tuning import measuring
from .tuning.judging import judged
from .tuning.measuring import Scored
from .tuning.plan import Plan

# Rows are no fair draw if, beyond chance, they lack the classes of this share of the model's rows.
_LACKING = 0.2
# They were picked for being hard if the model is right on them this much less often than it has reason to be.
_DROP = 0.1
_ENOUGH_TO_MEASURE = 200  # An estimate from fewer rows is vaguer than a stale one.


def retuned(
    state: State, source: Source, learned: bool | None, trainer: Trainer, kept: bool = False
) -> State:
    """On rows that are, or are not, in the counts. `kept` rows are the model's own sample."""
    if kept:
        return _on_learned_rows(state, source, trainer, kept=True) or state
    if _are_learned(state, source, learned, trainer.threads):
        whole, listing = as_learned(state, source, trainer.threads)
        tuned = _on_learned_rows(whole, Changed(source, listing.weighted) if listing else source, trainer)
        return tuned if tuned and whole is state else replace(state, settings=(tuned or state).settings)
    sample, tally = trainer.sample(source), state.tally
    _require_known_labels(tally, sample)
    if reason := _lacking_classes(tally, sample):
        _notice_unfair(reason)
        return state
    sample = trainer.counted(source, tally.schema, sample, state.settings.holdout.identifiers)
    return _on_new_rows(state, sample, trainer)


def _on_learned_rows(state: State, source: Source, trainer: Trainer, kept: bool = False) -> State | None:
    """None if they are no fair draw."""
    tally, before, sample = state.tally, state.settings, trainer.sample(source)
    _require_known_labels(tally, sample)
    share = float(sample.class_weights.sum() / tally.rows)  # Of the model's rows.
    reason, plan = _lacking_classes(tally, sample), _plan(state, source, sample, share, trainer)
    is_comparable = before.is_tuned and plan.holdout == before.holdout
    # Rounds would count only these few rows, so they are judged as a sort that is left out singly.
    sort = next((sort for sort in plan.holdout.sorts if not plan.rounds(sort)), None)
    if is_comparable and (kept or share < 0.5) and not reason and sort in before.by_sort and sort is not None:
        scored = judged(own := before.by_sort[sort], tally, plan.trial(tally, sort), source)
        reason = _too_hard(own, scored, may_have_changed=kept or set(before.shares) != set(tally.classes))
    if reason:
        if not kept:
            _notice_unfair(reason)
        return None

    fitted = plan.tune(tally, source)
    if is_comparable:
        old, new, sorts = before.by_sort, fitted.by_sort, plan.holdout.sorts
        best = {sort: _better(old.get(sort), new[sort], plan, sort, tally, source) for sort in sorts}
        fitted = Settings.of_sorts(plan.holdout, new | best)
    if sample.rows.groups is None and Link("groups") in before.holdout.links:
        notify(
            "The model was tuned with groups, and none are given now. If rows of one group are alike, it "
            "will be overconfident. Give the groups again."
        )
    tally = _with_keys(tally, plan.holdout, source, trainer) if plan.is_of_all_rows and not kept else tally
    return replace(state, settings=fitted, tally=tally)


def _plan(state: State, source: Source, sample: Sample, share: float, trainer: Trainer) -> Plan:
    """By the model's own rule, unless these rows are many more than that was found from."""
    tally, before = state.tally, state.settings
    schema, holdout = tally.schema.without_derived(), before.holdout
    rows_then = before.estimate.sampled if before.estimate else 0
    is_stale = sample.rows.rows > 2 * rows_then or tally.size_in_rows > 1.5 * before.rows
    is_stale &= sample.rows.rows >= rows_then or not before.is_tuned
    # In a few of the rows, a column can look like an identifier although its values repeat in all.
    in_use = before.used_columns(tally) if share < 0.5 and before.is_tuned else set()
    found = trainer.identifiers(sample, schema) - in_use
    sample = trainer.counted(source, schema, sample, holdout.identifiers | found)
    sizes = tally.class_rows[positions(sample.rows.labels, tally.classes)]
    plan = Plan(
        schema, replace(sample, class_weights=sizes), trainer.features, trainer.threads, holdout, tally.scale
    )
    plan.is_of_all_rows = share > 0.99
    if is_stale or (sample.rows.groups is not None and Link("groups") not in holdout.links):
        plan.discover()
    return plan


def _on_new_rows(state: State, sample: Sample, trainer: Trainer) -> State:
    """Each sort of row is tuned on the rows of that sort, which need no leaving out."""
    tally, before = state.tally, state.settings
    places, best = Predictor(state, None).sorts(sample.rows.batch), before.by_sort
    for at, (sort, old) in enumerate(before.by_sort.items()):
        if not (places == at).any():
            continue
        own = sample.part(places == at) if (places != at).any() else sample
        plan = Plan(
            tally.schema.without_derived(),
            own,
            trainer.features,
            trainer.threads,
            before.holdout,
            tally.scale,
        )
        plan.learned, plan.is_of_all_rows, source = False, False, Batches([own.rows])
        scored = judged(old, tally, plan.trial(tally, sort), source)
        # A change in the world leaves the model better than a guess. Only its own mistakes do not.
        by_guessing = scored.mean(tally.class_weights[scored.codes] / tally.class_weights.sum())
        if scored.mean(scored.answers()[1]) < by_guessing and (reason := _too_hard(old, scored, True)):
            _notice_unfair(reason)
            return state
        if not _lacking_classes(tally, own):
            best[sort] = _better(old, plan.tune_sort(tally, source, sort), plan, sort, tally, source)
    return replace(state, settings=Settings.of_sorts(before.holdout, best))


def _better(
    old: Settings | None, new: Settings, plan: Plan, sort: Sort, tally: Tally, source: Source
) -> Settings:
    """The new settings, unless they do no better on the plan's rows than luck would let them."""
    trial = plan.tunings[sort].trial
    worth = float(trial.held.weights.sum())
    if old is None or new.estimate is None or plan.is_of_all_rows:
        return new
    if old.estimate and len(trial.held.codes) >= max(old.estimate.sampled, _ENOUGH_TO_MEASURE):
        return new
    if trial.rounds:  # Its rounds have counted only these few rows, which says little of the whole model.
        return old
    scored = judged(old, tally, trial, plan.source_of(source))
    # Akaike's allowance: each number that is fitted to the rows flatters their loss by about a nat.
    n_fitted = sum(np.count_nonzero(own.weights) for own in new.fields) + math.sqrt(len(new.biases))
    if worth * (scored.log_loss() - new.estimate.log_loss) > n_fitted:
        return new
    return measuring.measured(old, tally, scored) if worth >= _ENOUGH_TO_MEASURE else old


def _lacking_classes(tally: Tally, sample: Sample) -> str | None:
    ours = tally.class_weights / tally.class_weights.sum()
    absent = np.ones(len(ours), bool)
    absent[positions(sample.rows.labels, tally.classes)] = False
    missed_by_chance = float(ours @ (1 - ours) ** sample.copies.sum())  # A small fair draw misses some too.
    if ours[absent].sum() <= missed_by_chance + _LACKING:
        return None
    return f"they have {len(sample.rows.labels)} of its {np.count_nonzero(ours)} classes"


def _too_hard(settings: Settings, scored: Scored, may_have_changed: bool) -> str | None:
    """Whether the settings do far worse on these rows than they promised. If the task may have changed, they
    must also do far worse than their confidence says."""
    confidence, right = scored.answers()
    promised = settings.estimate.accuracy if settings.estimate else 1
    if may_have_changed or not settings.estimate:
        promised = min(promised, scored.mean(confidence))
    two_standard_errors = 2 * math.sqrt(promised * max(1 - promised, 0) / len(right))
    if promised - scored.mean(right) <= _DROP + two_standard_errors:
        return None
    return f"it is right on {scored.mean(right):.0%} of them, as if they were picked for being its mistakes"


def _notice_unfair(reason: str) -> None:
    notify(
        f"The settings were kept, since these rows are unlike the model's: {reason}. "
        "Retune on rows drawn at random."
    )


def _with_keys(tally: Tally, holdout: Holdout, source: Source, trainer: Trainer) -> Tally:
    """With a ledger of all its rows, which are the source's, that counts the keys of the holdout's links."""
    if not tally.ledger or (tally.ledger.links == holdout.known_links and not tally.ledger.is_partial):
        return tally
    like = tally.copy()
    like.ledger = source.listed(tally.schema, Ledger(holdout.known_links), trainer.threads)
    return like


def _require_known_labels(tally: Tally, sample: Sample) -> None:
    known = {label for label, rows in zip(tally.classes, tally.class_weights, strict=True) if rows}
    if unknown := sorted(set(sample.rows.labels) - known, key=str):
        raise InputError(
            f"The model has not learned the labels {listing(unknown)}. "
            "Learn their rows first, or leave them out."
        )


def _are_learned(state: State, source: Source, said: bool | None, threads: int) -> bool:
    """Where the ledger lacks some of the model's rows, the counts must say."""
    tally = state.tally
    if said is None and tally.ledger and tally.ledger.is_partial and not state.decayed:
        return source.total(tally.holds, bool.__and__, threads)
    return are_learned(state, source, said, threads)


def estimated_on(state: State, rows: Labelled | None, trainer: Trainer) -> State:
    """With the same weights, and the estimate and curves of these rows, which are learned and a fair draw."""
    tally = state.tally
    if rows is None or not rows.rows or not state.settings.is_tuned:
        bare = state.settings.each(lambda own: replace(own, estimate=None, curve=(), flag_curves={}))
        return replace(state, settings=bare)
    sample = trainer.sample(source := Batches([only(rows, np.ones(rows.rows, bool))]))
    plan = Plan(tally.schema.without_derived(), sample, None, trainer.threads, Holdout(), tally.scale)
    trial = plan.trial(tally, Sort())
    # The model's own class frequencies are those of the rows that it asked for.
    trial = replace(trial, held=replace(trial.held, weights=trial.sample.copies))
    scored = judged(state.settings, tally, trial, source)
    baseline = float(np.bincount(scored.codes, scored.weights).max() / scored.weights.sum())
    return replace(
        state, settings=measuring.measured(state.settings.alone(), tally, scored, baseline=baseline)
    )
