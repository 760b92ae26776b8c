"""Reasoning probes: what an agent's thoughts say, whether it is true, and whether anything depends on it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch

from llmrl_nb.agent import Agent
from llmrl_nb.agent.prompts import split_reply
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.tasks import Task
from llmrl_nb.training.callbacks import Callback, Training

TURNS_PROBED_IN_TRAINING = 8
FILLER = set(re.findall(r"\w+", "i ll will should must need to so let s me now go move turn the a next action is then"))

Pairs = Sequence[tuple[Turn, str]]  # each a turn, for its prompt, and a thought


@dataclass
class Mind:
    """Asks a reasoning agent how likely a thought is, and which action would follow it."""

    agent: Agent
    task: Task

    @torch.no_grad()
    def likelihoods(self, pairs: Pairs) -> list[float]:
        """The log-probability of each thought, with the marker that ends it."""
        prompts, thoughts = [turn.prompt_ids for turn, _ in pairs], [self._written(*pair) for pair in pairs]
        scored = self.agent.model.log_probs(prompts, thoughts, self.agent.temperature)
        return torch.stack([each.sum() for each in scored]).tolist()

    def action_odds(self, pairs: Pairs) -> list[list[float]]:
        """The distribution over the open actions, once the thought and the marker are written."""
        chat, marker = self.agent.chat, self.agent.marker
        choices = [
            (
                turn.prompt_ids + self._written(turn, thought),
                chat.candidates(marker, self.task.choices(turn.observation)),
            )
            for turn, thought in pairs
        ]
        self.agent.model.check_length(max(len(prompt) + max(map(len, names)) for prompt, names in choices))
        return [np.exp(policy).tolist() for policy, _ in self.agent.model.choose(choices, self.agent.temperature)]

    def _written(self, turn: Turn, thought: str) -> tuple[int, ...]:
        return self.agent.chat.continuation(turn.prompt, f"{thought} {self.agent.marker}".lstrip())


def probe_thoughts(agent: Agent, task: Task, episodes: Sequence[Episode], sample: int = 64) -> dict[str, Any]:
    """Measure what an agent's thoughts say, and whether they affect its actions.

    Every probe, on the episodes' valid replies. Those that run the model use `sample` turns.

    - `thought_words`, `thought_variety`: the mean length, and distinct thoughts as a share of all.
    - `thought_restates`: the share that say no more than the action.
    - `thought_true`, `thought_unchecked`: the share of checkable thoughts that are true, and the share that cannot be
      checked.
    - `thought_dependence`: how much likelier a thought is after its own prompt than another state's thought is, in
      nats.
    - `blank_effect`, `swap_effect`: the share of the actions' probability that moves when the thought is removed, or
      replaced by another state's. A blank is unlike anything in training, so trust the swap more.
    """
    if not agent.mode_for().thinks:
        raise ValueError(f"An agent in {agent.mode} mode has no thoughts to probe. Use one with mode='reason'.")
    turns = [turn for episode in episodes for turn in episode.turns if turn.action is not None]
    pairs = [(turn, split_reply(turn.reply, agent.marker)[0]) for turn in turns]
    if not pairs:
        return {}
    distinct = list({turn.prompt_ids: (turn, thought) for turn, thought in pairs}.values())
    # A thought, once re-tokenised or swapped in, may be longer than the one that was sampled.
    room = agent.model.context - 2 * agent.max_new_tokens
    fitting = [pair for pair in distinct if len(pair[0].prompt_ids) <= room and task.choices(pair[0].observation)]
    few = [fitting[index] for index in np.random.default_rng(0).permutation(len(fitting))[:sample]]
    figures = content(task, pairs)
    if len(few) > 1 and not agent.model.seq2seq:
        figures |= agent.model.within_memory(lambda: influence(Mind(agent, task), few))
    return figures


class ProbeThoughts(Callback):
    """Adds the probes to each update's metrics, under the weights that wrote the thoughts."""

    def on_episodes(self, training: Training) -> None:
        training.metrics |= probe_thoughts(training.agent, training.task, training.episodes, TURNS_PROBED_IN_TRAINING)


def content(task: Task, pairs: Pairs) -> dict[str, Any]:
    """The probes that read the text alone."""
    words = [re.findall(r"\w+", thought.casefold()) for _, thought in pairs]
    actions = [set(re.findall(r"\w+", task.name_of(turn.action).casefold())) for turn, _ in pairs]
    checked = [truth for turn, thought in pairs if (truth := task.is_true(thought, turn.observation)) is not None]
    return {
        "thought_words": fmean(map(len, words)),
        "thought_variety": len(set(map(tuple, words))) / len(words),
        "thought_restates": fmean(set(said) <= action | FILLER for said, action in zip(words, actions, strict=True)),
        "thought_true": fmean(checked) if checked else None,
        "thought_unchecked": 1 - len(checked) / len(pairs),
    }


def influence(mind: Mind, pairs: Pairs) -> dict[str, float]:
    """The probes that intervene. In a swap, each turn gets the thought of the turn before it in `pairs`."""
    swapped = [(turn, pairs[index - 1][1]) for index, (turn, _) in enumerate(pairs)]
    blanked = [(turn, "") for turn, _ in pairs]
    unchanged = mind.action_odds(pairs)

    def moved(changed: Pairs) -> float:  # total variation: 0 is unmoved, and 1 is disjoint
        return fmean(
            np.abs(np.subtract(a, b)).sum() / 2 for a, b in zip(unchanged, mind.action_odds(changed), strict=True)
        )

    return {
        "thought_dependence": fmean(mind.likelihoods(pairs)) - fmean(mind.likelihoods(swapped)),
        "blank_effect": moved(blanked),
        "swap_effect": moved(swapped),
    }
