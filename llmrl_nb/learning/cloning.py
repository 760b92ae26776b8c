"""Cloning: learning from a teacher's actions, and not from rewards."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from llmrl_nb.agent import Agent
from llmrl_nb.baselines.bot import Bot
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.learning.algorithms import Algorithm, Credit
from llmrl_nb.model.chat import spaced
from llmrl_nb.rollout import Player
from llmrl_nb.runs.run import Run
from llmrl_nb.tasks.base import Task, WritingTask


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
        "reward_per_step",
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


def example(agent: Agent, task: Task, episode: Episode, action: Any) -> Turn:
    """The episode's next turn, had the agent taken `action` in a well-formed reply."""
    prompt, names = agent.prompt(task, episode), task.choices(episode.observation)
    if isinstance(task, WritingTask):
        return _written(agent, task, Turn(episode.observation, action, prompt.text, action, prompt.ids))
    name = names[0] if action is None else task.name_of(action)
    thought = f"{task.thought(episode.observation)} {agent.marker} " if agent.mode == "reason" else ""
    turn = Turn(episode.observation, action, prompt.text, spaced(prompt.text, thought + name), prompt.ids)
    if agent.mode == "choose":
        turn.candidates, turn.reply_ids = prompt.candidates, prompt.candidates[names.index(name)]
    else:
        turn.reply_ids = agent.chat.continuation(prompt.text, thought + name) + tuple(agent.model.stop_tokens[:1])
    turn.log_probs = (0.0,) * (1 if agent.mode == "choose" else len(turn.reply_ids))
    return turn


def _written(agent: Agent, task: WritingTask, turn: Turn) -> Turn:
    """Fill in the ids of a written reply, and mark those that the task's tool would have written."""
    ids, forced_until = agent.chat.encode(turn.reply), 0
    for place in range(len(ids)):
        so_far = agent.model.tokenizer.decode(ids[:place])
        forced_until = max(forced_until, len(so_far) + len(task.tool(so_far)))
        turn.forced += (place,) * (len(so_far) < forced_until)
    turn.reply_ids = ids + (() if turn.reply.endswith(tuple(task.stop)) else tuple(agent.model.stop_tokens[:1]))
    turn.log_probs = (0.0,) * (len(turn.reply_ids) - len(turn.forced))
    return turn
