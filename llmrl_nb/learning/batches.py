"""Cutting an update's turns into minibatches, which make one step each, and micro-batches, which fit in memory."""

from collections.abc import Iterator, Sequence

import numpy as np

from llmrl_nb.agent import Agent
from llmrl_nb.episodes import Tokens, Turn


def by_prompt(turns: Sequence[Turn]) -> dict[Tokens, list[int]]:
    groups: dict[Tokens, list[int]] = {}
    for index, turn in enumerate(turns):
        groups.setdefault(turn.prompt_ids, []).append(index)
    return groups


def split_by_prompt(turns: Sequence[Turn], parts: int, rng: np.random.Generator) -> list[list[list[int]]]:
    """Minibatches, each a list of prompts, each a list of turn indices. A prompt's turns share a forward pass."""
    groups = list(by_prompt(turns).values())
    order = rng.permutation(len(groups))
    return [[groups[index] for index in part] for part in np.array_split(order, min(parts, len(groups)))]


def micro_batches(agent: Agent, turns: Sequence[Turn], indices: Sequence[int]) -> Iterator[list[int]]:
    """Split `indices` into parts that fit the model's token budget."""
    by_tokens: dict[Tokens, list[int]] = {}
    for index in indices:
        turn = turns[index]
        by_tokens.setdefault(turn.prompt_ids + (sum(turn.candidates, ()) or turn.reply_ids), []).append(index)
    groups = list(by_tokens.values())
    for batch in agent.model.micro_batches(list(by_tokens)):
        yield [index for group in batch for index in groups[group]]


def sample_batches(agent: Agent, turns: Sequence[Turn], rng: np.random.Generator) -> Iterator[list[Turn]]:
    """Micro-batches of distinct turns, in random order."""
    distinct = list({(turn.prompt_ids, turn.reply_ids): index for index, turn in enumerate(turns)}.values())
    parts = list(micro_batches(agent, turns, distinct))
    return ([turns[index] for index in parts[part]] for part in rng.permutation(len(parts)))
