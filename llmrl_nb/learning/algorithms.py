"""An algorithm is a way of giving credit, plus a loss."""

from collections.abc import Sequence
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
    lr: float | None = None  # None is 5e-4 for LoRA and 1e-5 for all weights
    epochs: int = 1
    minibatches: int = 4
    clip: float = 0.2
    entropy: float = 0.02
    kl: float = 0.0
    kl_target: float | None = None
    refresh: int | None = None
    length_cost: float = 0.0
    max_kl: float | None = 0.03
    max_grad_norm: float = 1.0
    whiten: bool = True
    unreported: ClassVar[tuple[str, ...]] = ()  # metrics that would mislead

    def player(self, agent: Agent) -> Player:
        """Who plays the training episodes."""
        return agent

    def credit(self, episodes: list[Episode]) -> Credit | Sequence[float]:
        """An advantage for each turn, episode after episode. With a critic, a Credit that holds its targets too."""
        raise NotImplementedError

    @property
    def nested(self) -> bool:
        """Whether `nest` gives each token credit of its own. If not, a reply's tokens share their turn's."""
        return False

    def nest(self, returns: Array, values: Sequence[Sequence[float]], costs: Sequence[Any]) -> Credit:
        raise NotImplementedError

    def loss(self, log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> Tensor:
        return losses.clipped(log_probs, old_log_probs, advantages, self.clip)

    def __new__(cls, **settings: Any) -> Self:
        for name in settings:
            check_name(f"{cls.__name__} setting", name, [field.name for field in fields(cls)])
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is None and name in ("episodes", "horizon", "lr", "kl_target", "max_kl", "refresh", "replayed"):
                continue
            if name in ("episodes", "epochs", "minibatches", "horizon", "refresh", "replayed"):
                check_count(name, value)
            elif name in ("gamma", "lam", "token_lam"):
                check_number(name, value, most=1)
            elif name in ("lr", "clip", "entropy", "kl", "kl_target", "max_kl", "max_grad_norm", "value_weight"):
                check_number(name, value)
        check_number("length_cost", self.length_cost)
        if self.refresh and not self.kl:
            raise ValueError("refresh renews the reference of the KL penalty. Set kl above 0 too.")
        if self.kl_target is not None and not (self.kl and self.kl_target):
            raise ValueError("kl_target adapts the KL coefficient from its first value. Set both kl and it above 0.")


@dataclass(kw_only=True)
class REINFORCE(Algorithm):
    """A turn's credit is the return that followed it, standardised over the batch, whose mean is the baseline.

    With `replay`, so many earlier turns are kept, and `replayed` of them (None: as many as are new) join each update.
    """

    replay: int = 0
    replayed: int | None = None
    max_ratio: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("replay", self.replay, least=0)
        check_number("max_ratio", self.max_ratio, zero=False)

    def credit(self, episodes: list[Episode]) -> Credit:
        returns = [credit.returns(episode.learning_rewards, self.gamma) for episode in episodes]
        return Credit(credit.standardise(np.concatenate(returns)))

    def loss(self, log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> Tensor:
        if self.replay:
            return losses.corrected(log_probs, old_log_probs, advantages, self.max_ratio)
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
    """A critic says what was expected. With a `horizon`, an update plays so many steps in each of `episodes` games.

    `per`: a reply's tokens share the credit of their "step", or each "token" gets its own by nested GAE.
    "bandit" is nested too, but every step is paid its episode's whole return.
    """

    lam: float = 0.95
    value_weight: float = 0.1
    horizon: int | None = None
    per: str = "step"
    token_lam: float = 0.98

    def credit(self, episodes: list[Episode]) -> Credit:
        advantages, values = [], []
        for episode in episodes:
            values.append([turn.value for turn in episode.turns])
            last_value = 0.0 if episode.terminated else episode.last_value
            if self.per == "bandit":
                advantages.append(sum(episode.learning_rewards) - np.array(values[-1]))
            else:
                advantages.append(credit.gae(episode.learning_rewards, values[-1], last_value, self.gamma, self.lam))
        flat = np.concatenate(advantages)
        return Credit(credit.standardise(flat), targets=flat + np.concatenate(values))

    @property
    def nested(self) -> bool:
        return self.per != "step"

    def nest(self, returns: Array, values: Sequence[Sequence[float]], costs: Sequence[Any]) -> Credit:
        """returns [turns], and values and costs [turns][tokens] -> credit for each token [decisions]"""
        each = zip(returns, values, costs, strict=True)
        flat = np.concatenate([credit.token_credit(*turn, self.token_lam) for turn in each])
        return Credit(credit.standardise(flat), targets=flat + np.concatenate(values))

    def __post_init__(self) -> None:
        super().__post_init__()
        check_name("kind of PPO credit", self.per, ("step", "token", "bandit"))
        if self.per == "bandit" and self.horizon:
            raise ValueError("Bandit credit needs whole episodes. Set horizon to None.")


ALGORITHMS: dict[str, type[Algorithm]] = {"ppo": PPO, "grpo": GRPO, "reinforce": REINFORCE}
