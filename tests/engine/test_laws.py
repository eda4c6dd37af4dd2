"""However rows arrive, and whatever is forgotten on the way, the counts are those of the net rows."""

import pickle
import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tiny_encoder
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from support import assert_same_counts, people, squares, take, topics

import tallybayes as tb
from tallybayes.data.batch import Batch
from tallybayes.features import Kind
from tallybayes.model import engine_of

N = 300
RANDOM = np.random.default_rng(0)
TEXTS = [text if at % 17 else None for at, text in enumerate(topics(N, length=5)[0])]
NUMBERS = np.where(RANDOM.random((N, 3)) < 0.1, np.nan, RANDOM.normal(100, 3, (N, 3)))
EVENTS = RANDOM.poisson(0.6, (N, 6))
FLAGS = RANDOM.integers(2, size=(2, N))
LABELS = FLAGS[0] ^ FLAGS[1]
# No one or two of these say anything about the label, but the sign of their product does.
CORNERS = RANDOM.uniform(0.5, 1, (3, N)) * [
    2 * FLAGS[0] - 1,
    THIRD := RANDOM.choice([-1, 1], N),
    THIRD * (2 * FLAGS[1] - 1),
]
VECTORS = RANDOM.normal(size=(N, 6)) + LABELS[:, None]
MESSAGE = "From: u{at}@example.org\nSubject: re {at}\nContent-Type: text/html\n\n<p>{text}<a href='http://h{at}.example/'>"
FOLDER = tempfile.TemporaryDirectory()
# The rows, the features (or a function that gives them) and whether to tune.
KINDS = {
    "text": (TEXTS, None, False),
    "tuned text": (TEXTS, None, True),
    "triples": (TEXTS, tb.Text(ngrams=3, chars=(2, 9), event="bernoulli"), False),
    "buckets": (TEXTS, tb.Text(buckets=64), True),
    "categorical": (
        {"job": people(N)[0]["job"], "code": [f"a long code {n % 90}" for n in range(N)]},
        tb.Categorical(),
        False,
    ),
    "gaussian": (NUMBERS, None, False),
    "sparse gaussian": (sparse.csr_array(EVENTS), tb.Gaussian(), True),
    "histogram": (NUMBERS, tb.Histogram(), True),
    "poisson": (EVENTS, tb.Poisson(), False),
    "counts": (sparse.csr_array(EVENTS), None, True),
    "flags": (EVENTS, tb.Counts(event="bernoulli"), False),
    "pixels": (squares(N, side=4)[0], None, False),
    "ferns": (squares(N, side=6)[0], tb.Image(ferns=9), True),
    "table with pairs": (people(N)[0] | {"p": FLAGS[0], "q": FLAGS[1]}, None, True),
    "table with regions": (dict(zip("abc", CORNERS, strict=True)), None, True),
    "table with a joint Gaussian": (
        {"a": CORNERS[0], "b": CORNERS[0] + 0.02 * LABELS + CORNERS[1] / 50},
        None,
        True,
    ),
    "vectors": (VECTORS, tb.Vector(), True),
    "textbook vectors": (VECTORS, tb.Vector(), False),
    "vectors with gaps": (
        {"v": [row if at % 17 else None for at, row in enumerate(VECTORS.tolist())]},
        None,
        True,
    ),
    "mail": (
        [text and MESSAGE.format(at=at % 5, text=text).encode() for at, text in enumerate(TEXTS)],
        tb.Mail(),
        True,
    ),
    "encoded text": (TEXTS, lambda: tb.Text(encoder=tiny_encoder.build(Path(FOLDER.name))), True),
}
every_kind = pytest.mark.parametrize("kind", KINDS)
rows = st.lists(
    st.tuples(
        st.integers(0, N - 1), st.sampled_from([0, 1, 1, 0, *range(2, 20)]), st.sampled_from([1, 1, 2, 0.3])
    ),
    max_size=20,
)


@cache
def template(kind):
    X, features, tune = KINDS[kind]
    return tb.NaiveBayes(features() if callable(features) else features, tune=tune, n_jobs=1).fit(X, LABELS)


def arguments(kind, rows):
    at, y, w = zip(*rows, strict=True) if rows else ((), (), ())
    return {"X": take(KINDS[kind][0], at), "y": y, "sample_weight": w}


def fed(kind, rows):
    return template(kind).blank().partial_fit(**arguments(kind, rows))


def assert_same(kind, a, b):
    assert_same_counts(a, b)
    if len(a.classes_):
        asked = take(KINDS[kind][0], range(20))
        np.testing.assert_allclose(a.predict_proba(asked), b.predict_proba(asked), atol=1e-4)


def test_the_laws_cover_every_registered_kind():
    schemas = [engine_of(template(kind)).trained().tally.schema for kind in KINDS]
    covered = {type(field.kind) for schema in schemas for field in schema.fields}
    assert {kind for kind in Kind.registry.values() if kind.__module__.startswith("tallybayes.")} <= covered


@every_kind
@settings(max_examples=12)
@given(batches=st.lists(rows, min_size=1, max_size=4), data=st.data())
def test_order_batching_and_merge_tree_do_not_matter(kind, batches, data):
    once = fed(kind, data.draw(st.permutations([row for batch in batches for row in batch])))
    stepwise = template(kind).blank()
    for batch in batches:
        stepwise.partial_fit(**arguments(kind, batch))
        if len(stepwise.classes_):  # So that the next batch meets weights that must be refreshed.
            stepwise.predict(take(KINDS[kind][0], [0]))
    assert_same(kind, stepwise, once)
    models = [pickle.loads(pickle.dumps(fed(kind, batch))) for batch in batches]
    while len(models) > 1:
        models.append(models.pop(data.draw(st.integers(0, len(models) - 1))) + models.pop())
    assert_same(kind, models[0], once)


@every_kind
@settings(max_examples=12)
@given(kept=rows, gone=rows)
def test_forgetting_leaves_the_net_rows(kind, kept, gone):
    both, expected = fed(kind, gone + kept), fed(kind, kept)
    assert_same_counts(both - fed(kind, gone), expected)
    assert_same_counts(both.forget(**arguments(kind, gone)), expected)


@every_kind
@pytest.mark.parametrize("threads", [2, 5])
def test_threads_do_not_matter(kind, threads):
    everything = [(at, at % 23, 1 + at % 3 / 2) for at in range(N)]
    expected = fed(kind, everything)
    with mock.patch.object(
        Batch, "cuts", lambda self, *_: (slice(at, at + 7) for at in range(0, self.rows, 7))
    ):
        model = template(kind).blank().set_params(n_jobs=threads).partial_fit(**arguments(kind, everything))
        assert_same(kind, model, expected)


@every_kind
def test_decay_is_weighting_the_old_rows_down(kind):
    old, new = [(at, at % 3, 1) for at in range(40)], [(at, at % 4, 1) for at in range(40, 60)]
    decayed = fed(kind, old).decay(0.5).partial_fit(**arguments(kind, new))
    assert_same(kind, decayed, fed(kind, [(at, y, 0.5) for at, y, _ in old] + new))


@every_kind
def test_explanations_add_up_and_match_the_answers(kind):
    model, asked = template(kind), take(KINDS[kind][0], range(35))
    scores = model.predict_log_proba(asked)
    for row, explanation in zip(scores, model.explain(asked), strict=True):
        assert explanation.label == row.argmax()
        assert explanation.margin == pytest.approx(
            row[explanation.label] - row[explanation.against], abs=1e-9
        )
        assert sum(term.weight for term in explanation.contributions) == pytest.approx(
            explanation.margin, abs=1e-9
        )
    tops = model.top_features(1, 5)
    assert tops == sorted(tops, key=lambda top: -top.strength) and all(
        0 <= top.probability <= 1 for top in tops
    )


def test_a_histogram_coarsens_the_same_in_any_order_and_keeps_its_precision():
    x, y = RANDOM.normal(size=(5000, 1)), RANDOM.integers(2, size=5000)
    whole = tb.NaiveBayes(tb.Histogram(), tune=False).fit(x, y)
    pieces = [tb.NaiveBayes(tb.Histogram(), tune=False).fit(x[at::9], y[at::9]) for at in range(9)]
    assert 512 < engine_of(whole).trained().tally.size <= 1024
    assert_same_counts(sum(pieces), whole)
    assert_same_counts(whole - sum(pieces[1:]), whole.blank().partial_fit(x[::9], y[::9]))
