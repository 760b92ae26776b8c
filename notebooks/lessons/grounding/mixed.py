"""The mixed task's scores: by kind of goal, as a mean over the kinds, and as GLAM counts them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from lessons.shared.scores import Score

KINDS = {  # in the order in which an evaluation takes them, each with its step limit
    "go to": 64,
    "pick up": 64,
    "put next to": 128,
    "pick up, then go to": 128,
    "unlock": 128,
}
TIME_COST = 0.9  # a success pays 1 - TIME_COST * steps / limit


def success_as_glam_counts(score: Score) -> float:
    """GLAM gives each environment one kind of goal, and averages the first episodes to finish in any of them.

    Over many steps, a kind finishes episodes at a rate of one over their mean length, so that rate is its weight.
    """
    successes, rates = [], []
    for returns, limit in zip(_returns_by_kind(score), KINDS.values(), strict=True):
        steps = np.where(returns > 0, (1 - returns) / TIME_COST * limit, limit)
        successes.append((returns > 0).mean())
        rates.append(1 / steps.mean())
    return float(np.average(successes, weights=rates))


def table(scores: Mapping[str, Score]) -> pd.DataFrame:
    """A row of success rates for each evaluation."""
    rows = {}
    for name, score in scores.items():
        by_kind = {kind: (returns > 0).mean() for kind, returns in zip(KINDS, _returns_by_kind(score), strict=True)}
        rows[name] = by_kind | {"mean": score["success_rate"], "as GLAM counts": success_as_glam_counts(score)}
    return pd.DataFrame.from_dict(rows, orient="index").round(2)


def _returns_by_kind(score: Score) -> list[np.ndarray]:
    return [np.array(score["returns"][first :: len(KINDS)]) for first in range(len(KINDS))]
