"""A warm start: brief cloning of a weak teacher, for models that give no valid replies untrained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from llmrl_nb.agent import Agent
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.learning.algorithms import Algorithm
from llmrl_nb.learning.supervised import STATES_A_STEP, WeightedExamples, imitate
from llmrl_nb.rollout import play, starts
from llmrl_nb.seeds import derive, draw
from llmrl_nb.tasks import Task
from llmrl_nb.training.cloning import example


@dataclass
class Teacher:
    """Follows the task's rule with probability `skill`, and else acts at random. At 0 it teaches form alone."""

    skill: float

    def odds(self, task: Task, observation: Any) -> dict[Any, float]:
        """The probability of each action."""
        actions = [task.action_of(name) for name in task.choices(observation)]
        if not actions:  # there is nothing to draw from, so the rule is all that can be shown
            return {task.rule(observation): 1.0}
        best = task.rule(observation) if self.skill else None
        if isinstance(best, str):
            best = task.action_of(best)
        by_chance = (1 - self.skill) / len(actions)
        return {action: by_chance + (self.skill if action == best else 0) for action in actions}

    def act(self, task: Task, episodes: Sequence[Episode], greedy: bool = False) -> list[Turn]:
        turns = []
        for episode in episodes:
            odds = self.odds(task, episode.observation)
            index = draw(list(odds.values()), derive(episode.seed, episode.number, len(episode.turns)))
            turns.append(Turn(episode.observation, list(odds)[index]))
        return turns


def warm_up(agent: Agent, task: Task, algorithm: Algorithm, settings: Mapping[str, Any]) -> int:
    """Clone a teacher for `warm_start` optimiser steps, and return the environment steps used.

    The states and actions follow from the seed alone, so agents in any mode are taught the same ones.
    """
    teacher, seed = Teacher(settings["teacher_skill"]), settings["seed"]
    episodes = play(teacher, task, starts(derive("warm start", seed), range(settings["warm_start"] * STATES_A_STEP)))
    rng = np.random.default_rng(seed)
    states = []
    for episode in episodes:
        step = int(rng.integers(len(episode.turns)))
        states.append(lesson(agent, task, teacher, episode, step, settings["afterthought"]))
    whiten = bool(algorithm.whiten) and not settings["rl_layers"]  # it is for a shallow adapter, and slows a deep one
    imitate(agent, [state for state in states if state], whiten)
    return sum(len(episode.turns) for episode in episodes)


def lesson(
    agent: Agent, task: Task, teacher: Teacher, episode: Episode, at: int, afterthought: bool
) -> WeightedExamples:
    """An example of each action at one step of the teacher's episode, weighted by the teacher's odds.

    There are none if the prompt is too long for the model.
    """
    so_far = Episode(episode.seed, turns=episode.turns[:at], observation=episode.turns[at].observation)
    for step in range(max(at - agent.history, 0), at):  # the history shows replies as the agent would write them
        earlier = Episode(episode.seed, observation=episode.turns[step].observation)
        so_far.turns[step] = example(agent, task, earlier, episode.turns[step].action)
    odds = teacher.odds(task, so_far.observation)
    examples = [(example(agent, task, so_far, action), weight) for action, weight in odds.items()]
    if any(turn.unanswered for turn, _ in examples):
        return []
    if afterthought:
        examples = [(_ending_in_newline(agent, turn), weight) for turn, weight in examples]
        taken, _ = examples[list(odds).index(episode.turns[at].action)]
        examples.append((_with_thought_after(agent, taken, task.thought(so_far.observation)), 1.0))
    return examples


def _ending_in_newline(agent: Agent, turn: Turn) -> Turn:
    """A direct reply ends at a newline, so what is taught after one is never written in play."""
    newline = agent.chat.encode("\n") or agent.model.end_of_reply
    reply_ids = turn.reply_ids[:-1] + newline
    return replace(turn, reply_ids=reply_ids, log_probs=(0.0,) * len(reply_ids))


def _with_thought_after(agent: Agent, turn: Turn, thought: str) -> Turn:
    """The action is context here, and the thought alone is taught."""
    thought_ids = agent.chat.continuation(turn.prompt, thought) + agent.model.end_of_reply
    action_places = tuple(range(len(turn.reply_ids)))
    log_probs = (0.0,) * len(thought_ids)
    return replace(turn, reply_ids=turn.reply_ids + thought_ids, forced=action_places, log_probs=log_probs)
