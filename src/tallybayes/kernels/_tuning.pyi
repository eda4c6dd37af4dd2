from . import Array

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
