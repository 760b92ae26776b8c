"""Credit: how much better than expected each turn went. Pure functions on plain numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def returns(rewards: Sequence[float] | Array, gamma: float) -> Array:
    """G[t] = r[t] + gamma * G[t+1].   rewards [turns] -> [turns]"""
    result, later = np.zeros(len(rewards)), 0.0
    for t in reversed(range(len(rewards))):
        result[t] = later = rewards[t] + gamma * later
    return result


def gae(rewards: Sequence[float], values: Sequence[float], last_value: float, gamma: float, lam: float) -> Array:
    """Generalised advantage estimation.   rewards, values [turns] -> [turns]

    delta[t] = r[t] + gamma * V[t+1] - V[t], and A[t] = delta[t] + gamma * lam * A[t+1].
    `last_value` is V after the last turn: 0 if the game is over, the critic's estimate if it was cut off.
    """
    surprises = np.asarray(rewards) + gamma * np.array([*values[1:], last_value]) - np.asarray(values)
    return returns(surprises, gamma * lam)


def standardise(scores: ArrayLike) -> Array:
    """(x - mean) / (sample standard deviation + 1e-4). Equal scores, or one alone, give 0.   [n] -> [n]"""
    x = np.asarray(scores, dtype=float)
    return (x - x.mean()) / (x.std(ddof=1) + 1e-4) if x.size > 1 and np.ptp(x) != 0 else np.zeros_like(x)


def group_episode_credit(group: Sequence[Array]) -> list[Array]:
    """Every turn gets its episode's return, standardised in the group.   returns, each [turns] -> the same"""
    scores = standardise([own[0] for own in group])
    return [np.full(len(own), score) for own, score in zip(group, scores, strict=True)]


def group_step_credit(group: Sequence[Array]) -> list[Array]:
    """Every turn gets its own return, standardised among the group's turns.   returns, each [turns] -> the same"""
    return np.split(standardise(np.concatenate(group)), np.cumsum([len(own) for own in group])[:-1])


def token_credit(paid: float, values: Sequence[float], costs: Sequence[float], lam: float) -> Array:
    """The inner half of nested credit: GAE across one reply's tokens, with no discount.   [tokens] -> [tokens]

    Each token pays its own cost, and the last is also `paid` the turn's return, from GAE across the turns.
    """
    rewards = [-cost for cost in costs]
    rewards[-1] += paid
    return gae(rewards, values, last_value=0.0, gamma=1.0, lam=lam)
