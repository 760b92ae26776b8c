"""Whether one arm beats another. The unit of evidence is a training seed, never an episode."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import stats

from llmrl_nb.evaluation.intervals import CONFIDENCE, NO_INTERVAL, all_equal

FEWEST_SEEDS = 3
LEVEL = 0.05
TOO_FEW = "too few seeds to tell"
UNLIKE = "no verdict"
WHY_UNTESTED = {
    TOO_FEW: f"Each needs {FEWEST_SEEDS} or more.",
    UNLIKE: "They are paid by different rewards (task.rewards or task.weights), so their returns cannot be compared. "
    "Choose a metric that means the same in both, such as success_rate.",
}

Scores = Mapping[str, Mapping[int, float]]  # by arm, then by seed


@dataclass
class Verdict:
    """`first` has the higher mean, unless the two cannot be compared."""

    first: str
    second: str
    difference: float
    basis: str
    interval: tuple[float, float] = NO_INTERVAL
    p: float = math.nan  # corrected for the number of pairs
    outcome: str = TOO_FEW  # or UNLIKE, "better", "higher" or "no clear difference"

    def __str__(self) -> str:
        claim = f"{self.first} against {self.second}: {self.outcome}"
        if math.isnan(self.p):
            return f"{claim}. {WHY_UNTESTED[self.outcome]}"
        if self.p < LEVEL:
            claim = f"{self.first} is {self.outcome} than {self.second}"
        low, high = self.interval
        spread = "the same in every seed" if math.isnan(low) else f"95% interval {low:.3g} to {high:.3g}"
        return f"{claim} ({self.difference:+.3g}, {spread}, p = {self.p:.2g}, {self.basis})."


def verdicts(scores: Scores, paid_by: Mapping[str, object] | None = None, lead: str = "better") -> list[Verdict]:
    """Judge every pair of arms. If the scores are returns, `paid_by` has each arm's rewards, which must be the same.

    Holm's correction keeps the chance of any false "better" among equal arms to about 5% in all.
    `lead` is the word for an arm whose scores are clearly higher.
    """
    all_verdicts = []
    for first, second in combinations(scores, 2):
        if paid_by and paid_by[first] != paid_by[second]:
            all_verdicts.append(Verdict(first, second, math.nan, "", outcome=UNLIKE))
        else:
            all_verdicts.append(_test(first, second, scores))
    tested = sorted((verdict for verdict in all_verdicts if not math.isnan(verdict.p)), key=lambda verdict: verdict.p)
    highest_p = 0.0
    for rank, verdict in enumerate(tested):
        highest_p = max(highest_p, verdict.p * (len(tested) - rank))
        verdict.p = min(highest_p, 1.0)
        if verdict.p < LEVEL:
            verdict.outcome = lead
    return all_verdicts


def _test(first: str, second: str, scores: Scores) -> Verdict:
    """A t test: paired if the arms share enough seeds, since those share their evaluation episodes, else Welch's."""
    shared_seeds = sorted(scores[first].keys() & scores[second].keys())
    paired = len(shared_seeds) >= FEWEST_SEEDS
    higher, lower = (
        np.array([scores[arm][seed] for seed in (shared_seeds if paired else scores[arm])]) for arm in (first, second)
    )
    if higher.mean() < lower.mean():
        return _test(second, first, scores)
    basis = f"{len(higher)} paired seeds" if paired else f"{len(higher)} and {len(lower)} seeds"
    verdict = Verdict(first, second, float(higher.mean() - lower.mean()), basis)
    if min(len(higher), len(lower)) < FEWEST_SEEDS:
        return verdict

    if not all(map(all_equal, [higher - lower] if paired else [higher, lower])):
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # one arm alone may well be constant
            result = stats.ttest_rel(higher, lower) if paired else stats.ttest_ind(higher, lower, equal_var=False)
        verdict.interval = result.confidence_interval(CONFIDENCE)
        verdict.p, verdict.outcome = result.pvalue, "no clear difference"
    elif all_equal(np.append(higher[0], lower[0])):
        verdict.p, verdict.outcome = 1.0, "no clear difference"
    else:
        # With no spread there is no t. Of all the ways to deal these scores to the arms, two are so one-sided.
        deals = 2 ** len(higher) if paired else math.comb(len(higher) + len(lower), len(higher))
        verdict.p = 2 / deals
    return verdict
