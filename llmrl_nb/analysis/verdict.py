"""Whether one arm beats another. The unit of evidence is a training seed, never an episode."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import stats

FEWEST_SEEDS = 3
LEVEL = 0.05
POWER = 0.8  # the chance of finding a real difference that is just large enough to count as detectable
ROUNDING = 1e-12  # scores that are closer than this count as equal


@dataclass
class Verdict:
    """`first` has the higher mean."""

    first: str
    second: str
    outcome: str  # "better", "no clear difference" or "too few seeds to tell"
    difference: float
    interval: tuple[float, float] = (math.nan, math.nan)
    p: float = math.nan  # corrected for the number of pairs
    basis: str = ""
    detectable: float = math.nan  # the smallest true difference that a test of this pair alone would usually find

    def __str__(self) -> str:
        if math.isnan(self.p):
            return f"{self.first} against {self.second}: too few seeds to tell. Each needs {FEWEST_SEEDS} or more."
        low, high = self.interval
        claim = f"{self.first} is better than {self.second}"
        claim = claim if self.outcome == "better" else f"{self.first} against {self.second}: no clear difference"
        return (
            f"{claim} ({self.difference:+.3g}, 95% interval {low:.3g} to {high:.3g}, p = {self.p:.2g}, {self.basis})."
        )


def verdicts(scores: Mapping[str, Mapping[int, float]]) -> list[Verdict]:
    """Judge every pair of arms, from each arm's score by seed.

    Holm's correction keeps the chance of any false "better" among equal arms to about 5% in all.
    """
    all_verdicts = [_test(*pair, scores) for pair in combinations(scores, 2)]
    tested = sorted((verdict for verdict in all_verdicts if not math.isnan(verdict.p)), key=lambda verdict: verdict.p)
    highest_p = 0.0
    for rank, verdict in enumerate(tested):
        corrected_p = verdict.p * (len(tested) - rank)
        highest_p = min(max(highest_p, corrected_p), 1.0)
        verdict.p = highest_p
        verdict.outcome = "better" if verdict.p < LEVEL else "no clear difference"
    return all_verdicts


def _test(first: str, second: str, scores: Mapping[str, Mapping[int, float]]) -> Verdict:
    """A t test: paired if the arms share enough seeds, since those share their evaluation episodes, else Welch's."""
    shared_seeds = sorted(scores[first].keys() & scores[second].keys())
    paired = len(shared_seeds) >= FEWEST_SEEDS
    higher, lower = (
        np.array([scores[arm][seed] for seed in (shared_seeds if paired else scores[arm])]) for arm in (first, second)
    )
    if higher.mean() < lower.mean():
        first, second = second, first
        higher, lower = lower, higher
    verdict = Verdict(first, second, "too few seeds to tell", float(higher.mean() - lower.mean()))
    if min(len(higher), len(lower)) < FEWEST_SEEDS:
        return verdict

    verdict.basis = f"{len(higher)} paired seeds" if paired else f"{len(higher)} and {len(lower)} seeds"
    variation = np.ptp(higher - lower) if paired else np.ptp(higher) + np.ptp(lower)
    if variation < ROUNDING:  # the t statistic would divide by 0
        verdict.interval = verdict.difference, verdict.difference
        verdict.p = float(verdict.difference < ROUNDING)
        return verdict
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # one arm alone may well be constant
        result = stats.ttest_rel(higher, lower) if paired else stats.ttest_ind(higher, lower, equal_var=False)
    low, high = result.confidence_interval(1 - LEVEL)
    verdict.interval = float(low), float(high)
    verdict.p = float(result.pvalue)
    verdict.detectable = _smallest_detectable(verdict.interval, result.df)
    return verdict


def _smallest_detectable(interval: tuple[float, float], degrees_of_freedom: float) -> float:
    """Lesson 09's formula: the standard errors that the test asks for, plus a margin against bad luck."""
    critical_t = stats.t.ppf(1 - LEVEL / 2, degrees_of_freedom)
    margin_for_power = stats.t.ppf(POWER, degrees_of_freedom)
    low, high = interval
    half_width = (high - low) / 2
    standard_error = half_width / critical_t
    return float((critical_t + margin_for_power) * standard_error)
