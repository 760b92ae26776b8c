"""Cloning: learning from a teacher's actions, and not from rewards."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor

from llmrl_nb.agent import MARKER, Agent
from llmrl_nb.baselines import RandomAgent
from llmrl_nb.baselines.bot import Bot
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.learning.algorithms import Algorithm, Credit
from llmrl_nb.learning.optimiser import Optimiser, schedule
from llmrl_nb.learning.ranks import Ranks
from llmrl_nb.learning.update import micro_batches, sample_batches
from llmrl_nb.model.chat import spaced
from llmrl_nb.rollout import Player, play, starts
from llmrl_nb.runs.run import Run
from llmrl_nb.seeds import derive
from llmrl_nb.tasks import Task

STATES_A_STEP = 8


@dataclass(kw_only=True)
class Cloning(Algorithm):
    """Behavioural cloning. The `teacher`, "bot" or a run's folder, plays, and its actions are made likelier."""

    teacher: str = "bot"
    horizon: int | None = None
    entropy: float = 0.0
    max_kl: float | None = None
    unreported: ClassVar[tuple[str, ...]] = (
        "mean_return",
        "success_rate",
        "approx_kl",
        "clip_fraction",
    )  # the teacher's

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kl or self.max_kl:
            raise ValueError("Cloning has no kl or max_kl, since the agent did not sample its batches. Leave them out.")
        if self.teacher != "bot":
            Run(self.teacher)  # a wrong folder is refused before any training

    def player(self, agent: Agent) -> Player:
        teacher = Bot() if self.teacher == "bot" else Run(self.teacher).load_agent(str(agent.model.device))
        return Lesson(teacher, agent)

    def credit(self, episodes: list[Episode]) -> Credit:
        return Credit(np.array([float(turn.action is not None) for episode in episodes for turn in episode.turns]))

    def loss(self, log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> Tensor:
        return -log_probs * advantages.clamp(min=0)  # a teacher's invalid reply teaches nothing


@dataclass
class Lesson:
    """The teacher's actions, in the student's prompts."""

    teacher: Player
    student: Agent

    def act(self, task: Task, episodes: Sequence[Episode], greedy: bool = False) -> list[Turn]:
        taught = self.teacher.act(task, episodes, greedy)
        return [example(self.student, task, e, turn.action) for e, turn in zip(episodes, taught, strict=True)]


def example(agent: Agent, task: Task, episode: Episode, action: int | None) -> Turn:
    """The episode's next turn, had the agent taken `action` in a well-formed reply."""
    prompt = agent.prompt(task, episode)
    reply = spaced(prompt.text, _reply(agent, task, action))
    turn = Turn(episode.observation, action, prompt.text, reply, prompt.ids)
    if agent.mode == "choose":
        turn.candidates, turn.reply_ids, turn.log_probs = prompt.candidates, prompt.candidates[action or 0], (0.0,)
    else:
        turn.reply_ids = agent.chat.continuation(prompt.text, reply.lstrip()) + tuple(agent.model.stop_tokens[:1])
        turn.log_probs = (0.0,) * len(turn.reply_ids)
    return turn


def _reply(agent: Agent, task: Task, action: int | None) -> str:
    return (f"I will try something. {MARKER} " if agent.mode == "reason" else "") + task.actions[action or 0]


def teach_format(agent: Agent, task: Task, steps: int, whiten: bool, seed: int, ranks: Ranks) -> int:
    """Clone the uniformly random policy for `steps` optimiser steps, which teaches the form of a reply and nothing
    about which action is good. Returns the environment steps used."""
    episodes = play(RandomAgent(), task, starts(derive("warm start", seed), range(steps * STATES_A_STEP)))
    optimiser = Optimiser(agent, ranks, max_grad_norm=1.0)
    lr = 1e-3 if agent.settings["lora_rank"] else 2e-5
    rng = np.random.default_rng(seed)
    states = [_every_action(agent, task, episode, rng.integers(len(episode.turns))) for episode in episodes]
    if whiten and states:
        optimiser.whiten(sample_batches(agent, [turn for state in states for turn in state], rng))
    for step in range(steps):
        turns = [turn for state in states[step * STATES_A_STEP : (step + 1) * STATES_A_STEP] for turn in state]
        summed = agent.parameters()[0].new_zeros(())
        for part in micro_batches(agent, turns, ranks.share(range(len(turns)))):
            loss = -agent.score([turns[index] for index in part]).log_probs.sum() / len(turns)
            loss.backward()
            summed += loss.detach()
        optimiser.step(lr * schedule(step, steps), summed)
    return sum(len(episode.turns) for episode in episodes)


def _every_action(agent: Agent, task: Task, episode: Episode, at: int | np.integer) -> list[Turn]:
    """An example of each action, at one point of a randomly played episode."""
    for turn in episode.turns:
        turn.reply = " " * (agent.mode != "reason") + _reply(agent, task, turn.action)
    so_far = Episode(episode.seed, turns=episode.turns[:at], observation=episode.turns[at].observation)
    return [example(agent, task, so_far, action) for action in range(len(task.actions))]
