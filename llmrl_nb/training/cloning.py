"""Cloning: learning from a teacher's actions, and not from rewards."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from llmrl_nb.agent import Agent
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.learning.algorithms import Algorithm
from llmrl_nb.learning.batch import Batch
from llmrl_nb.learning.credit import Credit
from llmrl_nb.learning.optimiser import schedule
from llmrl_nb.rollout import Player
from llmrl_nb.runs.run import Run
from llmrl_nb.tasks.babyai.bot import Bot
from llmrl_nb.tasks.base import Task
from llmrl_nb.training.learner import Learner
from llmrl_nb.training.ranks import Ranks

STATES_A_STEP = 8
LORA_LR = 1e-3
ALL_WEIGHTS_LR = 2e-5
WeightedExamples = list[tuple[Turn, float]]  # the replies to imitate in one state


@dataclass(kw_only=True)
class Cloning(Algorithm):
    """Behavioural cloning: maximise log pi of the teacher's actions. The `teacher` is "bot", or a run's folder."""

    teacher: str = "bot"
    horizon: int | None = None
    entropy: float = 0.0
    max_kl: float | None = None
    # These would describe the teacher's play, and not the agent's.
    unreported: ClassVar = ("mean_return", "success_rate", "reward_per_step", "approx_kl", "clip_fraction")

    def player(self, agent: Agent) -> Player:
        teacher = Bot() if self.teacher == "bot" else Run(self.teacher).load_agent(str(agent.model.device))
        return Lesson(teacher, agent)

    def credit(self, episodes: list[Episode]) -> Credit:
        """Each example's weight takes the place of an advantage. A teacher's invalid reply teaches nothing."""
        return Credit(np.array([float(turn.action is not None) for episode in episodes for turn in episode.turns]))

    def loss(self, log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> Tensor:
        return -log_probs * advantages.clamp(min=0)

    def ignored_settings(self) -> tuple[str, ...]:
        return "gamma", "clip"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kl or self.max_kl:
            raise ValueError("Cloning has no kl or max_kl, since the agent did not sample its batches. Leave them out.")
        if self.teacher != "bot":
            Run(self.teacher)  # a wrong folder is refused before any training


@dataclass
class Lesson:
    """The teacher's actions, in the student's prompts."""

    teacher: Player
    student: Agent

    def act(self, task: Task, episodes: Sequence[Episode], greedy: bool = False) -> list[Turn]:
        taught = self.teacher.act(task, episodes, greedy)
        pairs = zip(episodes, taught, strict=True)
        return [example(self.student, task, episode, turn.action) for episode, turn in pairs]


def example(agent: Agent, task: Task, episode: Episode, action: Any) -> Turn:
    """The episode's next turn, had the agent taken `action` in a well-formed reply."""
    prompts = agent.prompts_that_fit(task, [episode])
    if not prompts:
        return Turn(episode.observation, None, cut_off=True)
    return agent.mode_for(task).example(task, episode.observation, prompts[0], action)


def clone(
    agent: Agent, states: Sequence[WeightedExamples], whiten: bool, ranks: Ranks, lr: float | None = None
) -> list[float]:
    """One pass over examples that are given beforehand, with the loss and the update of `Cloning`.

    Returns each step's loss, in nats a decision.
    """
    learner = Learner(agent, Cloning(minibatches=1, whiten=False), ranks)
    rng = np.random.default_rng(0)
    if whiten and states:
        learner.whiten([turn for state in states for turn, _ in state], rng)
    if lr is None:
        lr = LORA_LR if any("lora_" in name for name in agent.model.weights) else ALL_WEIGHTS_LR
    step_losses = []
    steps = math.ceil(len(states) / STATES_A_STEP)
    for step in range(steps):
        examples = [each for state in states[step * STATES_A_STEP : (step + 1) * STATES_A_STEP] for each in state]
        batch = Batch.without_credit([turn for turn, _ in examples], agent.model.device)
        batch.credit = batch.tensor([weight for _, weight in examples])[:, None] * batch.mask
        batch.counts = batch.counts._replace(tokens=STATES_A_STEP)  # so that the loss is a mean over states
        loss_a_state = learner.learn_from(batch, lr * schedule(step, steps), rng)["policy_loss"]
        step_losses.append(loss_a_state * STATES_A_STEP / int(batch.mask.sum()))
    agent.model.end_update()
    return step_losses
