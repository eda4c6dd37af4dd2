from collections.abc import Sequence

from . import Array

class HeldRows:
    """Rows to score as if the counts lacked `copies` of each. See tuning/tuning.h.

    Each row has one of some values or cells (int64), whose counts are values x classes.
    """

    def __init__(self, codes: Array, copies: Array, weights: Array, class_weights: Array) -> None: ...
    def share_scores(self, counts: Array, values: Array, alpha: float) -> tuple[Array, Array]:
        """The scores (rows x classes) of shared/shares.py, and each value's total without the row."""
    def share_losses(self, counts: Array, values: Array, alphas: Sequence[float]) -> list[float]:
        """The log loss by the value alone: for each of several tables of counts in turn, with each alpha."""
    def pair_scores(
        self, joint: Array, first: Array, second: Array, rows: Array, cells: Array, pseudocount: float
    ) -> Array:
        """The scores (rows x classes) of features/pair.py."""

def pack(scores: Array, out: Array) -> None:
    """Copy scores (parts x rows x classes) to float32 (parts x classes x rows), each row's mean taken out."""

class Loss:
    """The weighted log loss of softmax(base + the sum of weights[i] * scores[parts[i]])."""

    def __init__(self, scores: Array, codes: Array, weights: Array) -> None:
        """`scores` are as `pack` leaves them. Each row has a class in `codes`, and a weight."""
    def derivatives(
        self, parts: Array, weights: Array, base: Array, biases: bool, dimensions: int
    ) -> tuple[float, Array, Array]:
        """The loss, its gradient and its curvature in the weights, and with `biases` in `base` too.

        `dimensions` is 2 for the whole matrix of curvatures, 1 for its diagonal and 0 for none.
        """
    def probabilities(self, parts: Array, weights: Array, base: Array) -> Array:
        """Classes x rows."""

def pair_gains(
    counted: tuple[Array, Array, Array],
    held: tuple[Array, Array, Array],
    copies: Array,
    probabilities: Array,
    sizes: Array,
    pairs: Array,
    pseudocount: float,
) -> Array:
    """For each pair of columns, the slope and curvature of the held rows' log likelihood in its weight.

    `counted` and `held` are cells (uint8, columns x rows), codes and weights. See tuning/tuning.h.
    """
