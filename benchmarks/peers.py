"""The sets in a data folder, and the classifiers that we compare ourselves with on them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import LinearSVC


def _schemas(data: Path) -> dict[str, pa.Schema]:
    return {path.parent.name: pq.read_schema(path) for path in sorted(data.glob("*/train.parquet"))}


def text_sets(data: Path) -> list[str]:
    """The sets with a column named `text`."""
    return [name for name, schema in _schemas(data).items() if "text" in schema.names]


def table_sets(data: Path) -> list[str]:
    """The other sets, but for those with a timestamp, whose rows are not independent draws."""
    return [
        name
        for name, schema in _schemas(data).items()
        if "text" not in schema.names and not any(map(pa.types.is_timestamp, schema.types))
    ]


def multinomial() -> Any:
    return make_pipeline(CountVectorizer(), MultinomialNB())


def svm(calibrated: bool = False) -> Any:
    """On TF-IDF of words and pairs. It has probabilities only if `calibrated`, which keeps its answers."""
    classifier = LinearSVC(random_state=0)
    if calibrated:
        classifier = CalibratedClassifierCV(classifier, method="temperature", cv=3, ensemble=False)
    return make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), classifier)


def _columns(table: Any) -> tuple[list[str], list[str]]:
    """The numeric columns, and the others, which the peers take as categories."""
    numbers = list(table.select_dtypes("number").columns)
    return numbers, [name for name in table.columns if name not in numbers]


def boosting(table: Any) -> Any:
    numbers, categories = _columns(table)
    codes = OrdinalEncoder(max_categories=250, handle_unknown="use_encoded_value", unknown_value=np.nan)
    return make_pipeline(
        ColumnTransformer([("categories", codes, categories), ("numbers", "passthrough", numbers)]),
        HistGradientBoostingClassifier(
            categorical_features=list(range(len(categories))) or None, random_state=0
        ),
    )


def _one_hot(table: Any, *number_steps: Any) -> Any:
    numbers, categories = _columns(table)
    flags = OneHotEncoder(handle_unknown="ignore", max_categories=200, sparse_output=False)
    filled = make_pipeline(SimpleImputer(strategy="median"), *number_steps)
    return ColumnTransformer([("categories", flags, categories), ("numbers", filled, numbers)])


def logistic(table: Any) -> Any:
    return make_pipeline(_one_hot(table, StandardScaler()), LogisticRegression(max_iter=1000))


def gaussian(table: Any) -> Any:
    return make_pipeline(_one_hot(table), GaussianNB())
