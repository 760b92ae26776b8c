"""Whether one arm beats another. The unit of evidence is a training seed, never an episode."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import stats

FEWEST_SEEDS = 3
LEVEL = 0.05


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
    found = [_test(*pair, scores) for pair in combinations(scores, 2)]
    tested = sorted((verdict for verdict in found if not math.isnan(verdict.p)), key=lambda verdict: verdict.p)
    highest = 0.0
    for rank, verdict in enumerate(tested):
        verdict.p = highest = min(max(highest, verdict.p * (len(tested) - rank)), 1.0)
        verdict.outcome = "better" if verdict.p < LEVEL else "no clear difference"
    return found


def _test(first: str, second: str, scores: Mapping[str, Mapping[int, float]]) -> Verdict:
    """A t test: paired if the arms share enough seeds, since those share their evaluation episodes, else Welch's."""
    shared = sorted(scores[first].keys() & scores[second].keys())
    paired = len(shared) >= FEWEST_SEEDS
    a, b = (np.array([scores[arm][seed] for seed in (shared if paired else scores[arm])]) for arm in (first, second))
    if a.mean() < b.mean():
        first, second, a, b = second, first, b, a
    verdict = Verdict(first, second, "too few seeds to tell", float(a.mean() - b.mean()))
    if min(len(a), len(b)) >= FEWEST_SEEDS:
        samples = [a - b] if paired else [a, b]
        variances = np.array([sample.var(ddof=1) / len(sample) for sample in samples]) + 1e-24
        freedom = variances.sum() ** 2 / (variances**2 / [len(sample) - 1 for sample in samples]).sum()
        error = math.sqrt(variances.sum())
        half = float(stats.t.ppf(1 - LEVEL / 2, freedom)) * error
        verdict.interval = verdict.difference - half, verdict.difference + half
        verdict.p = float(2 * stats.t.sf(verdict.difference / error, freedom))
        verdict.basis = f"{len(a)} paired seeds" if paired else f"{len(a)} and {len(b)} seeds"
    return verdict
