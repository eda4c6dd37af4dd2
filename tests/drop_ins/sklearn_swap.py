"""A pytest plugin that runs scikit-learn's own tests against our estimators.

Load it only in a process of its own: afterwards, a comparison with scikit-learn compares us with ourselves.
"""

import sklearn.naive_bayes

import tallybayes.sklearn

NAMES = sklearn.naive_bayes.__all__


def pytest_configure():
    for name in NAMES:
        setattr(sklearn.naive_bayes, name, getattr(tallybayes.sklearn, name))


def pytest_collection_finish(session):
    (module,) = {item.module for item in session.items}
    ours = [name for name in NAMES if getattr(module, name).__module__.startswith("tallybayes.")]
    print(f"\n{len(ours)} estimators swapped")
