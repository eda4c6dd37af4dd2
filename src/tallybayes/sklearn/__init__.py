"""scikit-learn's five naive Bayes estimators, counted and scored by our kernels."""

from ..errors import require

require("sklearn", "sklearn")

from .categorical import CategoricalNB  # noqa: E402
from .counts import BernoulliNB, ComplementNB, MultinomialNB  # noqa: E402
from .export import to_sklearn as to_sklearn  # noqa: E402
from .gaussian import GaussianNB  # noqa: E402

# As in sklearn.naive_bayes, these are the estimators alone.
__all__ = ["BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB"]
