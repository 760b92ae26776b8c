"""Randomness as a function of what is being decided, so that batching and resuming cannot change it."""

from bisect import bisect
from collections.abc import Sequence
from hashlib import blake2b
from itertools import accumulate


def derive(*parts: object) -> int:
    """A 64-bit seed that depends on `parts` alone."""
    return int.from_bytes(blake2b("/".join(map(str, parts)).encode(), digest_size=8).digest())


def uniform(*parts: object) -> float:
    """A number in [0, 1) that depends on `parts` alone."""
    return (derive(*parts) >> 11) / 2**53


def draw(odds: Sequence[float], seed: int, greedy: bool = False) -> int:
    """An index, with a chance in proportion to its odds. If `greedy`, the likeliest."""
    if greedy:
        return odds.index(max(odds))
    edges = list(accumulate(odds))
    return bisect(edges, uniform(seed) * edges[-1])


def env_seed(seed: int, number: int, *, training: bool) -> int:
    """A 32-bit environment seed: even for training and odd for evaluation, so the two never meet."""
    return (derive("env", training, seed, number) >> 33) * 2 + (not training)
