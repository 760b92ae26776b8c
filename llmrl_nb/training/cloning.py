"""Cloning: learning from a teacher's actions, and not from rewards."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from llmrl_nb.agent import Agent
from llmrl_nb.checks import check_number
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.learning.credit import Credit
from llmrl_nb.learning.supervised import Imitation
from llmrl_nb.rollout import Player
from llmrl_nb.runs.run import Run
from llmrl_nb.seeds import uniform
from llmrl_nb.tasks.babyai.bot import Bot
from llmrl_nb.tasks.base import Task


@dataclass(kw_only=True)
class Cloning(Imitation):
    """Behavioural cloning: maximise log pi of the teacher's actions. The `teacher` is "bot", or a run's folder."""

    teacher: str = "bot"  # Whose actions are imitated: `bot`, or a run's folder.
    horizon: int | None = None  # As in PPO.
    # The share of steps that the teacher takes. The agent takes the rest, and so learns to mend its mistakes (DAgger).
    teacher_share: float = 1.0
    # These would describe the teacher's play, and not the agent's.
    unreported: ClassVar = ("mean_return", "success_rate", "reward_per_step", "approx_kl", "clip_fraction")

    def player(self, agent: Agent) -> Player:
        if agent.history and self.teacher_share < 1:
            raise ValueError("A history would show the teacher's actions, and not those played. Set teacher_share=1.")
        teacher = Bot() if self.teacher == "bot" else Run(self.teacher).load_agent(str(agent.model.device))
        return Demonstrator(teacher, agent, self.teacher_share)

    def credit(self, episodes: list[Episode]) -> Credit:
        """Every example weighs the same, but a teacher's invalid reply teaches nothing."""
        return Credit(np.array([float(turn.action is not None) for episode in episodes for turn in episode.turns]))

    def ignored_settings(self) -> tuple[str, ...]:
        return "gamma", "clip"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("teacher_share", self.teacher_share, most=1)
        if self.kl or self.max_kl:
            raise ValueError("Cloning has no kl or max_kl, since the agent did not sample its batches. Leave them out.")
        if self.teacher != "bot":
            Run(self.teacher)  # a wrong folder is refused before any training


@dataclass
class Demonstrator:
    """A turn's reply is the teacher's, in the student's prompt. Its action, which is played, may be the student's."""

    teacher: Player
    student: Agent
    teacher_share: float = 1.0

    def act(self, task: Task, episodes: Sequence[Episode], greedy: bool = False) -> list[Turn]:
        taught = self.teacher.act(task, episodes, greedy)
        pairs = zip(episodes, taught, strict=True)
        turns = [example(self.student, task, episode, turn.action) for episode, turn in pairs]
        students = [index for index, episode in enumerate(episodes) if self._is_students_step(episode)]
        students_turns = self.student.act(task, [episodes[index] for index in students])
        for index, students_turn in zip(students, students_turns, strict=True):
            if students_turn.action is not None and turns[index].action is not None:
                turns[index].action = students_turn.action
        return turns

    def _is_students_step(self, episode: Episode) -> bool:
        return uniform("who plays", episode.seed, episode.number, len(episode.turns)) >= self.teacher_share


def example(agent: Agent, task: Task, episode: Episode, action: Any) -> Turn:
    """The episode's next turn, had the agent taken `action` in a well-formed reply."""
    prompts = agent.prompts_that_fit(task, [episode])
    if not prompts:
        return Turn(episode.observation, None, cut_off=True)
    return agent.mode_for(task).example(task, episode.observation, prompts[0], action)
