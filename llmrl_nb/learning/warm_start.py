"""A warm start: brief cloning of a weak teacher, for models that give no valid replies untrained."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from llmrl_nb.agent import Agent
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.learning.batches import micro_batches, sample_batches
from llmrl_nb.learning.cloning import example
from llmrl_nb.learning.optimiser import Optimiser, schedule
from llmrl_nb.learning.ranks import Ranks
from llmrl_nb.rollout import play, starts
from llmrl_nb.seeds import derive, draw
from llmrl_nb.tasks import Task

STATES_A_STEP = 8
Weighted = list[tuple[Turn, float]]


@dataclass
class Teacher:
    """Follows the task's rule with probability `skill`, and else acts at random. At 0 it teaches form alone."""

    skill: float

    def odds(self, task: Task, observation: Any) -> dict[Any, float]:
        actions = [task.action_of(name) for name in task.choices(observation)]
        if not actions:  # there is nothing to draw from, so the rule is all that can be shown
            return {task.rule(observation): 1.0}
        best = task.rule(observation) if self.skill else None
        return {action: (1 - self.skill) / len(actions) + self.skill * (action == best) for action in actions}

    def act(self, task: Task, episodes: Sequence[Episode], greedy: bool = False) -> list[Turn]:
        turns = []
        for e in episodes:
            odds = self.odds(task, e.observation)
            index = draw(list(odds.values()), derive(e.seed, e.number, len(e.turns)))
            turns.append(Turn(e.observation, list(odds)[index]))
        return turns


def warm_up(
    agent: Agent, task: Task, steps: int, teacher: Teacher, afterthought: bool, whiten: bool, seed: int, ranks: Ranks
) -> int:
    """Clone `teacher` for `steps` optimiser steps, and return the environment steps used.

    The states and actions follow from the seed alone, so agents in any mode are taught the same ones.
    """
    episodes = play(teacher, task, starts(derive("warm start", seed), range(steps * STATES_A_STEP)))
    rng = np.random.default_rng(seed)
    states = [lesson(agent, task, teacher, e, int(rng.integers(len(e.turns))), afterthought) for e in episodes]
    clone(agent, states, whiten, ranks)
    return sum(len(episode.turns) for episode in episodes)


def clone(agent: Agent, states: Sequence[Weighted], whiten: bool, ranks: Ranks) -> None:
    """One pass of supervised learning, on each state's weighted examples."""
    optimiser, rng = Optimiser(agent, ranks, max_grad_norm=1.0), np.random.default_rng(0)
    lr = 1e-3 if any("lora_" in name for name in agent.model.weights) else 2e-5
    steps = math.ceil(len(states) / STATES_A_STEP)
    if whiten and states:
        turns = [turn for state in states for turn, _ in state]
        agent.model.within_memory(lambda: optimiser.whiten(sample_batches(agent, turns, rng)))

    def accumulate(batch: Weighted) -> Tensor:
        optimiser.adam.zero_grad()
        summed = agent.parameters()[0].new_zeros(())
        for part in micro_batches(agent, [turn for turn, _ in batch], ranks.share(range(len(batch)))):
            log_probs = agent.score([batch[index][0] for index in part]).log_probs
            weights = [batch[index][1] / STATES_A_STEP for index in part for _ in batch[index][0].log_probs]
            loss = -log_probs @ log_probs.new_tensor(weights)
            loss.backward()
            summed += loss.detach()
        return summed

    for step in range(steps):
        batch = [item for state in states[step * STATES_A_STEP : (step + 1) * STATES_A_STEP] for item in state]
        optimiser.step(lr * schedule(step, steps), agent.model.within_memory(partial(accumulate, batch)))


def lesson(agent: Agent, task: Task, teacher: Teacher, episode: Episode, at: int, afterthought: bool) -> Weighted:
    """An example of each action at one point of the teacher's episode, weighted by the teacher's odds."""
    so_far = Episode(episode.seed, turns=episode.turns[:at], observation=episode.turns[at].observation)
    for t in range(max(at - agent.history, 0), at):  # the history shows replies as the agent would have written them
        earlier = Episode(episode.seed, observation=episode.turns[t].observation)
        so_far.turns[t] = example(agent, task, earlier, episode.turns[t].action)
    odds = teacher.odds(task, so_far.observation)
    examples = [(example(agent, task, so_far, action), weight) for action, weight in odds.items()]
    if afterthought:  # a direct reply ends at a newline, so what is taught after one is never written in play
        newline = agent.chat.encode("\n") or tuple(agent.model.stop_tokens[:1])
        for turn, _ in examples:
            turn.reply_ids = turn.reply_ids[:-1] + newline
            turn.log_probs = (0.0,) * len(turn.reply_ids)
        taken, _ = examples[list(odds).index(episode.turns[at].action)]
        thought = agent.chat.continuation(taken.prompt, task.thought(so_far.observation))
        thought += tuple(agent.model.stop_tokens[:1])
        whole = replace(taken, reply_ids=taken.reply_ids + thought, forced=tuple(range(len(taken.reply_ids))))
        examples.append((replace(whole, log_probs=(0.0,) * len(thought)), 1.0))
    return examples
