"""Training and prediction on Apache Spark DataFrames."""

from ..errors import require

require("pyspark", "spark")

from .verbs import predict, train  # noqa: E402

__all__ = ["predict", "train"]
