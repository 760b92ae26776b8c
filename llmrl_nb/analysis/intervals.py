"""95% intervals."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


def mean_interval(values: ArrayLike) -> tuple[float, float]:
    """Student's t interval for the mean. One value alone says nothing about the spread, and gives NaN."""
    x = np.asarray(values, dtype=float)
    if x.size < 2:
        return math.nan, math.nan
    half = stats.t.ppf(0.975, x.size - 1) * x.std(ddof=1) / math.sqrt(x.size)
    return float(x.mean() - half), float(x.mean() + half)


def rate_interval(hits: int, trials: int) -> tuple[float, float]:
    """Wilson's interval for a proportion, which stays honest at 0 and 1."""
    low, high = stats.binomtest(hits, trials).proportion_ci(method="wilson")
    return float(low), float(high)
