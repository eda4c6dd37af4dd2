"""scikit-learn's own tests and checks, run against our five estimators."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.tests import test_naive_bayes
from sklearn.utils.estimator_checks import check_estimator

import tallybayes.sklearn

# These call private methods, which ours inherit, so passing them would show nothing.
LEFT_OUT = "test_gnb_check_update_with_no_data", "test_alpha_vector", "test_check_alpha"
# Where this test has no absolute tolerance, it compares logarithms near 0 down to their rounding.
if "atol" not in inspect.getsource(test_naive_bayes.test_predict_joint_proba):
    LEFT_OUT += ("test_predict_joint_proba",)


def test_the_public_cases_of_scikit_learns_own_tests_pass(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SKLEARN_")}
    environment.pop("SCIPY_ARRAY_API", None)
    environment["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    options = ["-qrp", "-psklearn_swap", "-pno:cacheprovider", "--pyargs", "sklearn.tests.test_naive_bayes"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "-k", f"not ({' or '.join(LEFT_OUT)})"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "5 estimators swapped" in run.stdout
    # That leaves 73 in scikit-learn 1.6, and 83 in 1.9.
    assert sum(line.startswith("PASSED ") for line in run.stdout.splitlines()) >= 73


@pytest.mark.parametrize("name", tallybayes.sklearn.__all__)
def test_check_estimator(name):
    results = check_estimator(getattr(tallybayes.sklearn, name)(), on_skip=None)
    assert len(results) > 50
    assert {check["check_name"] for check in results if check["status"] != "passed"} <= {
        "check_array_api_input"
    }
