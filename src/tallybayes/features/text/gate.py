"""The gate that keeps boilerplate from drowning a text's message.

A signature is a hundred features that share one sampling accident: a class that happens to have a few more
signed texts gains a hundred times over. So each feature's terms are multiplied by the probability that it
tells of the classes at all, judged from its own counts c (with the total t) alone.

If it does not, its counts follow the classes' shares s. If it does, they follow shares of its own, drawn
from a Dirichlet distribution around s with the concentration a. The ratio of those two likelihoods is B:

    ln B = ln G(a) - ln G(a + t) + sum over classes of [ln G(c + a s) - ln G(a s) - c ln s]

where G is the gamma function. The gate is B / (B + the prior odds against). kernels/text/formulas.h
works it out.
"""

from __future__ import annotations

import numpy as np

from ...kernels import Array, Gate

# Per class. Well under 1, since a telling word usually belongs to a few classes.
_CONCENTRATION = 0.25
# A feature seen once has B = 1, and this leaves it 0.88 of its say. Rare features are most of the evidence.
_PRIOR_LOG_ODDS = 2.0


def of(shares: Array, unit: float) -> Gate:
    """For classes with these shares of the rows, where one observation has the weight `unit`."""
    return Gate(np.maximum(shares, 1e-12), _CONCENTRATION * len(shares), _PRIOR_LOG_ODDS, max(unit, 1e-12))
