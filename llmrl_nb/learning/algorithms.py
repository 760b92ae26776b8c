"""An algorithm is a way of giving credit, plus a loss."""

from dataclasses import dataclass, fields
from itertools import groupby
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from torch import Tensor

from llmrl_nb.agent import Agent
from llmrl_nb.checks import check_count, check_name, check_number
from llmrl_nb.episodes import Episode
from llmrl_nb.learning import credit, losses
from llmrl_nb.learning.credit import Array
from llmrl_nb.rollout import Player


class Credit(NamedTuple):
    advantages: Array  # [turns], episode after episode
    targets: Array | None = None  # [turns], for the critic, if there is one


@dataclass(kw_only=True)
class Algorithm:
    """The settings that every algorithm has. docs/parameters.md explains each."""

    episodes: int | None = None  # an update; None is the task's own figure
    gamma: float = 0.99
    lr: float | None = None  # None is 3e-3 for LoRA and 1e-5 for all weights
    epochs: int = 1
    minibatches: int = 4
    clip: float = 0.2
    entropy: float = 0.02
    kl: float = 0.0
    kl_target: float | None = None
    max_kl: float | None = 0.03
    max_grad_norm: float = 1.0
    whiten: bool = True
    unreported: ClassVar[tuple[str, ...]] = ()  # metrics that would mislead

    def player(self, agent: Agent) -> Player:
        """Who plays the training episodes."""
        return agent

    def credit(self, episodes: list[Episode]) -> Credit:
        raise NotImplementedError

    def loss(self, log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> Tensor:
        return losses.clipped(log_probs, old_log_probs, advantages, self.clip)

    def __new__(cls, **settings: Any) -> Self:
        for name in settings:
            check_name(f"{cls.__name__} setting", name, [field.name for field in fields(cls)])
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is None and name in ("episodes", "horizon", "lr", "kl_target", "max_kl"):
                continue
            if name in ("episodes", "epochs", "minibatches", "horizon"):
                check_count(name, value)
            elif name in ("gamma", "lam"):
                check_number(name, value, most=1)
            elif name in ("lr", "clip", "entropy", "kl", "kl_target", "max_kl", "max_grad_norm", "value_weight"):
                check_number(name, value)
        if self.kl_target is not None and not (self.kl and self.kl_target):
            raise ValueError("kl_target adapts the KL coefficient from its first value. Set both kl and it above 0.")


@dataclass(kw_only=True)
class REINFORCE(Algorithm):
    """A turn's credit is the return that followed it, standardised over the batch."""

    def credit(self, episodes: list[Episode]) -> Credit:
        returns = [credit.returns(episode.learning_rewards, self.gamma) for episode in episodes]
        return Credit(credit.standardise(np.concatenate(returns)))

    def loss(self, log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> Tensor:
        return losses.policy_gradient(log_probs, old_log_probs, advantages)


@dataclass(kw_only=True)
class GRPO(Algorithm):
    """Play each start `group_size` times, and compare within the group, `per` "episode" or "step"."""

    group_size: int = 8
    per: str = "episode"

    def credit(self, episodes: list[Episode]) -> Credit:
        compare = credit.group_episode_credit if self.per == "episode" else credit.group_step_credit
        advantages = []
        for _, group in groupby(episodes, key=lambda episode: episode.group):
            advantages += compare([credit.returns(episode.learning_rewards, self.gamma) for episode in group])
        return Credit(np.concatenate(advantages))

    def __post_init__(self) -> None:
        super().__post_init__()
        check_name("kind of GRPO credit", self.per, ("episode", "step"))
        if self.group_size == 1:
            raise ValueError("A group of one has nothing to be compared with. Set group_size to 2 or more.")
        check_count("group_size", self.group_size, least=2)
        if self.episodes and self.episodes % self.group_size:
            raise ValueError(f"Make episodes ({self.episodes}) a multiple of group_size ({self.group_size}).")


@dataclass(kw_only=True)
class PPO(Algorithm):
    """A critic says what was expected. With a `horizon`, an update plays so many steps in each of `episodes` games."""

    lam: float = 0.95
    value_weight: float = 0.1
    horizon: int | None = None

    def credit(self, episodes: list[Episode]) -> Credit:
        advantages, values = [], []
        for episode in episodes:
            values.append([turn.value for turn in episode.turns])
            last_value = 0.0 if episode.terminated else episode.last_value
            advantages.append(credit.gae(episode.learning_rewards, values[-1], last_value, self.gamma, self.lam))
        flat = np.concatenate(advantages)
        return Credit(credit.standardise(flat), targets=flat + np.concatenate(values))


ALGORITHMS: dict[str, type[Algorithm]] = {"ppo": PPO, "grpo": GRPO, "reinforce": REINFORCE}
