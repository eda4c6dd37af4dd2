"""A made-up table in which few rows are of one class."""

import numpy as np


def churn(n, seed=0):
    """About 3% leave, mostly those on the basic plan who called often. `noise` says nothing."""
    random = np.random.default_rng(seed)
    X = {
        "noise": random.normal(size=n),
        "plan": random.choice(["basic", "plus", "family"], n),
        "calls": random.gamma(2, 1, n).round(1),
    }
    odds = 0.001 * 2.2 ** X["calls"] * np.where(X["plan"] == "basic", 4, 1)
    return X, np.where(random.random(n) < odds / (1 + odds), "left", "stayed")
