"""`train` and `predict`."""

from __future__ import annotations

import os
from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import DataFrame, functions, types

from ..analysis.answers import Rule
from ..analysis.decide import Costs
from ..api import as_tagger, blank_like
from ..data.labels import Label
from ..data.names import match
from ..engine.inference import Features
from ..engine.settings import Priors
from ..engine.sources import gap_words, separator
from ..errors import InputError, listing
from ..model import NaiveBayes, engine_of
from ..tagger import Tagger
from . import columns, executors
from .source import Partitions

_SPARK_TYPES = {"string": "string", "bool": "boolean", "int64": "long", "double": "double"}


def train(
    df: DataFrame,
    target: str | None = None,
    *,
    features: Features = None,
    priors: Priors = None,
    tune: bool = True,
    n_jobs: int | None = None,
    interactions: bool = True,
    remember: int | None = None,
    event: str | None = None,
    encoder: str | os.PathLike[str] | None = None,
    like: NaiveBayes | Tagger | None = None,
    groups: str | None = None,
    skip_labels: Sequence[Label] | None = None,
    split_labels: str | None = None,
    missing: Sequence[str | float] = (),
) -> NaiveBayes | Tagger:
    """Count on the executors and tune on the driver. The arguments are those of `tallybayes.train`.

    A target of arrays gives a `Tagger`. `df` is read several times, and must give the same rows every time.
    `n_jobs` is the driver's threads; a task has as many as `spark.task.cpus`.
    """
    asked = NaiveBayes(
        features, priors=priors, tune=tune, n_jobs=n_jobs, interactions=interactions, remember=remember
    )
    if like is None:
        source = Partitions.for_training(
            df, target or "label", features, groups, skip_labels, gap_words(missing), separator(split_labels)
        )
        model = as_tagger(asked) if source.reader.tags else asked
        engine_of(model).train(source, event=event, encoder=encoder)
    else:
        model = blank_like(like, asked, event or encoder or gap_words(missing))
        source = Partitions.for_model(
            df, target, engine_of(like).trained(), groups, skip_labels, split_labels
        )
        engine_of(model).learn_first(source)
    return model


def predict(
    model: NaiveBayes | Tagger,
    df: DataFrame,
    *,
    proba: bool = False,
    top: int | None = None,
    min_confidence: float | None = None,
    accuracy: float | None = None,
    costs: Costs | None = None,
    flag: Label = None,
    recall: float | None = None,
    precision: float | None = None,
) -> DataFrame:
    """`df` with the columns `prediction` and `confidence`, which from a `Tagger` hold arrays.

    proba: add a `p_<label>` for each class.
    top: add the likeliest so many labels, as `top_1`, `top_1_probability` and so on.
    The other options are those of `NaiveBayes.decide`. With any of them, a row without an answer has null.
    """
    with engine_of(model).answering() as predictor:
        rule = Rule(
            predictor,
            min_confidence=min_confidence,
            accuracy=accuracy,
            costs=costs,
            flag=flag,
            recall=recall,
            precision=precision,
            top=top,
            proba=proba,
        )
        _require_free_names(rule.names, df.columns)
        schema = predictor.tally.schema
        label_type = _label_type(predictor.state.names, df, predictor.state.target)
        names = columns.read_by(schema, df, predictor.state.weightless)
        inputs = [columns.selected(df, name) for name in names]
        shared = df.sparkSession.sparkContext.broadcast(model)
    encoders = executors.send_encoders(df, schema)
    dtypes = [label_type if name in rule.label_names else pa.float64() for name in rule.names]
    if schema.tagged:
        dtypes[:2] = map(pa.list_, dtypes[:2])
    fields = [f"_{at}" for at in range(len(dtypes))]  # A label may hold anything, so names are put on later.

    def answer(*arrays: pa.Array) -> pa.Array:
        # A worker keeps a broadcast's value, and the model its predictor, from one task to the next.
        with executors.in_task(encoders), engine_of(shared.value).answering() as predictor:
            batch = predictor.state.read(columns.table(names, arrays))
            answers = rule.answer(predictor, batch, executors.task().cpus()).columns().values()
        typed = [pa.array(values).cast(dtype) for values, dtype in zip(answers, dtypes, strict=True)]
        return pa.StructArray.from_arrays(typed, fields)

    returned = ", ".join(f"{field} {_spark_type(dtype)}" for field, dtype in zip(fields, dtypes, strict=True))
    # Unlike mapInArrow, a column function leaves the columns that the model does not read in the JVM.
    # Spark copies a deterministic one into any filter on its results, which would score each row twice.
    function = functions.arrow_udf(answer, returned).asNondeterministic()  # type: ignore[attr-defined]
    struct = "_" * (1 + max(map(len, [*df.columns, *rule.names])))  # No other column has this name.
    expanded = (
        functions.col(struct)[field].alias(name) for field, name in zip(fields, rule.names, strict=True)
    )
    return df.select("*", function(*inputs).alias(struct)).select("*", *expanded).drop(struct)


def _require_free_names(added: list[str], present: list[str]) -> None:
    """Spark's names ignore letter case."""
    taken = {name.lower() for name in present}
    if clashes := [name for name in added if name.lower() in taken]:
        raise InputError(f"The data already has the columns {listing(clashes)}. Rename or drop them.")
    first: dict[str, str] = {}
    for name in added:
        if (other := first.setdefault(name.lower(), name)) != name:
            raise InputError(
                f"Spark ignores letter case, so it cannot tell the columns {listing([other, name])} apart. "
                "Ask for top=K in place of proba=True, or rename one of the two classes and train again."
            )


def _label_type(classes: list[Label], df: DataFrame, target: str | None) -> pa.DataType:
    """A model holds the label 1.0 as 1. MLlib's evaluators need it to be a double again."""
    dtype, column = pa.array(classes or [""]).type, match(target or "label", df.columns)
    as_doubles = column and isinstance(df.schema[column].dataType, types.DoubleType | types.FloatType)
    return pa.float64() if as_doubles and dtype == pa.int64() else dtype


def _spark_type(dtype: pa.DataType) -> str:
    return f"array<{_spark_type(dtype.value_type)}>" if pa.types.is_list(dtype) else _SPARK_TYPES[str(dtype)]
