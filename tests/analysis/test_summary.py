"""What a model says about itself."""

import json
from dataclasses import replace

import numpy as np
import pytest
from rare_rows import churn
from support import T, people, textbook

import tallybayes as tb
from tallybayes.analysis.summary import Summary
from tallybayes.analysis.views import summary_wording
from tallybayes.engine.estimate import wilson_interval
from tallybayes.engine.holdout import Holdout, Link, Sort
from tallybayes.model import engine_of


@pytest.fixture(scope="module")
def table():
    return tb.NaiveBayes().fit(*people(2000))


def test_a_summary_has_the_estimate_and_the_columns_by_importance(table):
    summary = table.summary()
    assert (summary.rows, summary.classes) == (2000, ["no", "yes"])
    tested = tb.evaluate(table, *people(5000, seed=1))
    for figure in "accuracy", "log_loss", "baseline", "auc", "average_precision", "balanced_accuracy":
        assert summary.estimate[figure] == pytest.approx(getattr(tested, figure), abs=0.05)
    shares = [column.importance for column in summary.columns]
    assert shares == sorted(shares, reverse=True) and sum(shares) == pytest.approx(1)
    assert (summary.columns[0].name, summary.columns[0]["kind"]) == ("age", "histogram")
    assert summary.columns[-1].name == "income"


def test_an_estimate_comes_with_its_range(table):
    assert wilson_interval(32 / 40, 40) == pytest.approx((0.652, 0.895), abs=5e-4)
    estimate = table.summary().estimate
    assert estimate["range"] == pytest.approx(wilson_interval(estimate["accuracy"], 2000))
    assert all(f"{bound:.1%}" in str(table) or f"{bound:.0%}" in str(table) for bound in estimate["range"])


def test_the_dict_mirrors_the_attributes_and_inspect_keeps_its_layout(table):
    summary = table.summary()
    plain, inspected = (
        json.loads(json.dumps(d, allow_nan=False)) for d in (summary.to_dict(), summary.by_column())
    )
    assert plain["columns"][0] == {
        "name": "age",
        "kind": "histogram",
        "importance": inspected["importance"]["age"],
    }
    assert inspected["columns"]["job"] == "categorical" and inspected["dates"] == ["joined"]
    released = "rows classes class_rows target options weights features tuned tuned_on_rows decayed pruned"
    assert set(released.split()) < set(inspected)


def test_printing_a_model_shows_its_summary(table):
    assert str(table.summary()) in str(table) and "\n" not in repr(table)
    lines = [" ".join(line.split()) for line in str(table).splitlines()]
    assert any(line.startswith(f"Accuracy {table.summary().estimate['accuracy']:.1%}") for line in lines)
    assert f"age histogram {table.summary().columns[0].importance:.1%}" in lines
    assert str(tb.NaiveBayes()) == "NaiveBayes()"


def test_the_textbook_has_no_estimate_but_ranks_its_columns():
    X = np.random.default_rng(0).normal(size=(300, 4))
    summary = textbook().fit(X, X[:, 2] > 0).summary()
    assert summary.estimate is None and summary.by_column()["estimate"] == {}
    assert (len(summary.columns), summary.columns[0].name, summary.columns[0].kind) == (4, "2", "gaussian")
    assert "Only tuning estimates" in str(summary)


def test_a_model_without_rows_has_a_summary():
    summary = tb.NaiveBayes().fit(*T).blank().summary()
    assert (summary.rows, summary.columns[0].importance) == (0, None) and "Rows" in summary._repr_html_()


@pytest.mark.parametrize(
    "holdout, words",
    [
        (Holdout(), "each scored as if it had not been learned"),
        (
            Holdout(links=(Link("key", ("job",)),), expected=Sort(1)),
            "rows with its 'job' had not",
        ),
        (Holdout(links=(Link("groups"),), expected=Sort(1)), "its group had not been learned"),
        (Holdout(time="joined", expected=Sort(0, True)), "the latest by 'joined'"),
    ],
)
def test_it_says_how_the_estimate_was_made(table, holdout, words):
    state = engine_of(table).trained()
    summary = Summary.of(replace(state, settings=state.settings.alone(holdout)))
    assert words in " ".join(str(summary).split())


def test_a_rare_class_leads_with_ranking_figures_and_how_to_flag(table):
    with pytest.warns(tb.Notice, match="flag='left', recall="):
        model = tb.NaiveBayes().fit(*churn(10_000))
    summary, tested = model.summary(), tb.evaluate(model, *churn(30_000, seed=1))
    assert [figure.name for figure in summary_wording.figures(summary)[:2]] == ["Average precision", "Lift"]
    assert summary.estimate["lift"] == pytest.approx(tested.lift, rel=0.12)
    assert "flag='left'" in str(summary) and "flag" not in str(table)
    for flag in summary.flags:
        assert flag["threshold"] == pytest.approx(model.threshold(flag="left", recall=flag["recall"]))


def test_listed_thresholds_follow_the_priors():
    model = tb.NaiveBayes(priors="uniform").fit(*churn(3000))
    flag = model.summary().flags[1]
    assert flag["threshold"] == model.threshold(flag="left", recall=flag["recall"]) > 0.1


def test_it_says_when_the_model_holds_rows():
    assert "up to 50 training rows" in str(tb.NaiveBayes(remember=50).fit(*T))
    assert "Remembers" not in str(tb.NaiveBayes().fit(*T))
