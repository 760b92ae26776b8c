"""An algorithm is a way of giving credit to turns, and an objective that turns that credit into a gradient.

In the docstrings, pi is the policy, pi_old is the policy that played the batch, and ratio = pi / pi_old.
Every algorithm here departs from its paper in three ways, each of which can be switched off: an entropy bonus
(`entropy`), a trust region around each update (`max_kl`), and Adam's steps in whitened coordinates (`whiten`).
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from llmrl_nb.agent import Agent
from llmrl_nb.checks import as_flag, check_count, check_name, check_number
from llmrl_nb.episodes import Episode
from llmrl_nb.learning import credit, losses
from llmrl_nb.learning.batch import Batch
from llmrl_nb.learning.credit import Array, Credit
from llmrl_nb.learning.settings import Settings
from llmrl_nb.model.scoring import Scores
from llmrl_nb.rollout import Player

Group = list[Episode]  # episodes that were played from the same start
TIE_TOLERANCE = 1e-9  # sums of the same rewards in another order may differ by rounding
MOST_LOGRATIO = 20.0  # keeps the ratio of a whole long reply finite
ALL_MASKED = "Every reply of an update reached the token limit, so none was trained. Raise that, or unset mask_cut_off."


@dataclass(kw_only=True)
class Algorithm(Settings):
    """The base class of algorithms. Write `credit`, and if need be `loss` or the whole `objective`.

    A class attribute such as `entropy = 0.0` changes a setting's default. A penalty for an invalid reply is taken from
    that turn alone, after standardising. The KL penalty is ratio * (q - log q - 1), with q = pi_reference / pi.
    """

    def credit(self, episodes: list[Episode]) -> Credit | Sequence[Any]:
        """An advantage for each turn, episode after episode: one number, or one for each of the turn's decisions.

        With a critic, a Credit that holds its targets too.
        """
        raise NotImplementedError

    def score(self, agent: Agent, batch: Batch) -> Scores:
        """The pass through the model whose results `objective` gets."""
        return agent.score_batch(batch)

    def select(self, groups: list[Group]) -> list[Group]:
        """The groups that are worth learning from."""
        return groups

    def objective(self, scores: Scores, batch: Batch) -> Tensor:
        """The number to minimise. `scores` are the present policy's, each [turns, tokens].

        A minibatch may arrive in parts, so average with the batch's own `mean_over_` methods, never with `.mean()`.
        """
        token_losses = self.policy_loss(scores, batch) - (self.entropy or 0.0) * scores.entropy
        if batch.reference_log_probs is not None and not self.nested:  # nested credit has charged for the KL already
            token_losses = token_losses + self.kl * self.kl_penalty(scores, batch, batch.reference_log_probs)
        value_loss = batch.mean_over_targets(losses.value_error(scores.values, batch.targets))
        return self.average(token_losses, batch) + self.value_weight * value_loss

    def policy_loss(self, scores: Scores, batch: Batch) -> Tensor:
        """[turns, tokens]: `loss`, applied to the batch's decisions."""
        log_probs = self.log_probs_for_ratio(scores, batch)[batch.mask]
        decision_losses = self.loss(log_probs, batch.old_log_probs[batch.mask], batch.advantages[batch.mask])
        check_shape(f"{type(self).__name__}.loss", decision_losses, log_probs.shape, "a number for each decision")
        return batch.padded(decision_losses)

    def loss(self, log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> Tensor:
        """Each argument is [decisions], and so is the result."""
        return losses.clipped(log_probs, old_log_probs, advantages, *self.clip_range)

    def kl_penalty(self, scores: Scores, batch: Batch, reference_log_probs: Tensor) -> Tensor:
        """[turns, tokens]"""
        return losses.kl_penalty(scores.log_probs, batch.old_log_probs, reference_log_probs)

    @property
    def clip_range(self) -> tuple[float, float]:
        """How far the ratio may fall below 1, and rise above it."""
        return self.clip, self.clip

    def log_probs_for_ratio(self, scores: Scores, batch: Batch) -> Tensor:
        """[turns, tokens]: the numerator of each token's ratio, as a logarithm."""
        return scores.log_probs

    def average(self, token_losses: Tensor, batch: Batch) -> Tensor:
        """[turns, tokens] -> []"""
        return batch.mean_over_tokens(token_losses)

    def adjust(self, batch: Batch) -> Batch:
        """The batch to learn from, once it has its credit. Here a reply pays for being longer than the average."""
        lengths = batch.lengths.float()
        batch.penalties = batch.penalties + self.length_cost * (lengths - lengths.mean())
        return batch

    @property
    def nested(self) -> bool:
        """Whether `nest` gives each token credit of its own. If not, a reply's tokens share their turn's."""
        return False

    def nest(self, returns: Array, values: Sequence[Sequence[float]], costs: Sequence[Any]) -> Credit:
        raise NotImplementedError

    def player(self, agent: Agent) -> Player:
        """Who plays the training episodes."""
        return agent

    @property
    def needs_last_values(self) -> bool:
        """Whether to fill in `episode.last_value`. A `credit` method of the user's own may read it too."""
        return self.has_critic or self.is_users("credit")

    def has_gradient(self, batch: Batch) -> Tensor:
        """[turns]: False for a turn that adds nothing to the objective, as in a tied group with no entropy bonus."""
        users_objective = any(map(self.is_users, ("objective", "policy_loss", "loss", "average")))
        if users_objective or self.has_teacher or self.entropy or batch.reference_log_probs is not None:
            return batch.mask.any(dim=1)
        return batch.advantages.any(dim=1) | batch.target_mask.any(dim=1)

    def is_users(self, method: str) -> bool:
        """Whether a subclass from outside this package has written that method."""
        return not getattr(getattr(self, method), "__module__", "").startswith("llmrl_nb.")


@dataclass(kw_only=True)
class REINFORCE(Algorithm):
    """REINFORCE (Williams, 1992): maximise the mean of A * log pi, where A is the return that followed a turn.

    Here the returns are standardised over the batch, so that their mean is the baseline. The loss is -ratio * A,
    which has the same gradient at the first step, and stays correct when a batch is used for several.
    With `replay`, so many earlier turns are kept, and `replayed` of them (None: as many as are new) join each update.
    """

    replay: int = 0  # How many earlier turns are kept. They go stale, so keep only a few updates' worth.
    replayed: int | None = None  # How many of them join each update. `None` is as many as are new.
    max_ratio: float = 2.0  # The cap on a replayed token's importance weight.

    def credit(self, episodes: list[Episode]) -> Credit:
        returns = [credit.returns(episode.learning_rewards, self.gamma) for episode in episodes]
        return Credit(credit.standardise(np.concatenate(returns)))

    def loss(self, log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> Tensor:
        if self.replay:
            return losses.corrected(log_probs, old_log_probs, advantages, self.max_ratio)
        return losses.policy_gradient(log_probs, old_log_probs, advantages)

    def ignored_settings(self) -> tuple[str, ...]:
        return ("clip",) if self.replay else ("clip", "replayed", "max_ratio")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("replay", self.replay, least=0)
        check_number("max_ratio", self.max_ratio, zero=False)


@dataclass(kw_only=True)
class PPO(Algorithm):
    """Proximal policy optimisation (Schulman et al., 2017): maximise the mean of min(ratio * A, clip(ratio) * A).

    A comes from GAE and a critic, which is trained on its squared error. Here the critic is a linear head on the
    policy's own model, and A is standardised over the whole batch. With a `horizon`, an update plays so many steps
    in each of `episodes` games.

    `per`: a reply's tokens share the credit of their "step", or each "token" gets its own by nested GAE.
    "bandit" is nested too, but every step is paid its episode's whole return.
    """

    has_critic = True
    lam: float = 0.95  # GAE's lambda, across steps.
    value_weight: float = 0.1  # The weight of the critic's loss.
    horizon: int | None = None  # Plays so many steps in each running game, in place of whole episodes.
    per: str = "step"  # Credit for each `step`, nested for each `token`, or nested from the whole return (`bandit`).
    token_lam: float = 0.98  # GAE's lambda across a reply's tokens, in nested credit.

    def credit(self, episodes: list[Episode]) -> Credit:
        advantages = np.concatenate([self._episode_advantages(episode) for episode in episodes])
        values = np.array([turn.value for episode in episodes for turn in episode.turns])
        return Credit(credit.standardise(advantages), targets=advantages + values)

    def _episode_advantages(self, episode: Episode) -> Array:
        values = [turn.value for turn in episode.turns]
        if self.per == "bandit":
            return sum(episode.learning_rewards) - np.array(values)
        last_value = 0.0 if episode.terminated else episode.last_value
        return credit.gae(episode.learning_rewards, values, last_value, self.gamma, self.lam)

    @property
    def nested(self) -> bool:
        return self.per != "step"

    def nest(self, returns: Array, values: Sequence[Sequence[float]], costs: Sequence[Any]) -> Credit:
        """returns [turns], and values and costs [turns][tokens] -> credit for each token [decisions]"""
        turns = zip(returns, values, costs, strict=True)
        advantages = np.concatenate([credit.token_credit(*turn, self.token_lam) for turn in turns])
        return Credit(credit.standardise(advantages), targets=advantages + np.concatenate(values))

    def ignored_settings(self) -> tuple[str, ...]:
        return {"step": ("token_lam",), "bandit": ("gamma", "lam")}.get(self.per, ())

    def __post_init__(self) -> None:
        super().__post_init__()
        check_name("kind of PPO credit", self.per, ("step", "token", "bandit"))
        if self.per == "bandit" and self.horizon:
            raise ValueError("Bandit credit needs whole episodes. Set horizon to None.")


@dataclass(kw_only=True)
class GRPO(Algorithm):
    """Group relative policy optimisation (Shao et al., 2024): PPO's clipped loss, with a group in place of a critic.

    Each start is played `group_size` times, and A = (return - the group's mean) / the group's standard deviation.
    The paper averages the loss over each reply first and has a KL penalty. By default, this averages over all
    tokens and has none. With `per="step"`, each turn's own return is compared, and not its episode's.

    The settings after `per` are the ways in which later papers depart from it. See variants.py.
    """

    group_size: int = 8  # How many episodes share a start.
    per: str = "episode"  # Compares the return of each `episode`, or of each `step`.
    group_baseline: str = "mean"  # Subtracts the group's `mean`, or that of the others (`leave_one_out`).
    divide_by_std: bool = True  # Whether advantages are divided by the group's standard deviation.
    average_over: str = "token"  # Averages by `token`, by `reply` (as in the paper), or over a `constant` length.
    clip_high: float | None = None  # An upper limit for the ratio that differs from `clip`.
    ratio_per: str = "token"  # A ratio for each `token`, or one for a reply (`reply_mean` or `reply_sum`).
    redraws: int = 0  # How many more rounds may be played, to replace groups whose rewards all tie.
    mask_cut_off: bool = False  # Leaves out replies that reached their token limit.
    cut_off_penalty: float = 0.0  # Taken from the advantage of such a reply.

    def credit(self, episodes: list[Episode]) -> Credit:
        return Credit(np.concatenate([self._group_advantages(group) for group in groups_of(episodes)]))

    def _group_advantages(self, group: Group) -> Array:
        """[turns of the whole group]. An episode that no reward scored is left out of the baseline, and gets 0."""
        scored = [episode for episode in group if episode.scored]
        is_scored = np.array([episode.scored for episode in group for _ in episode.turns])
        advantages = np.zeros(len(is_scored))
        if not scored or _tied_but_for_time(scored):
            return advantages
        returns = [credit.returns(episode.learning_rewards, self.gamma) for episode in scored]
        leave_one_out = self.group_baseline == "leave_one_out"
        compare = partial(credit.relative, leave_one_out=leave_one_out, divide_by_std=self.divide_by_std)
        give_credit = credit.group_episode_credit if self.per == "episode" else credit.group_step_credit
        advantages[is_scored] = np.concatenate(give_credit(returns, compare))
        return advantages

    def select(self, groups: list[Group]) -> list[Group]:
        """With `redraws`, a tied group is left out, unless it holds a penalty to learn from."""
        if not self.redraws:
            return groups
        return [group for group in groups if self._group_advantages(group).any() or self._has_penalty(group)]

    def _has_penalty(self, group: Group) -> bool:
        turns = [turn for episode in group for turn in episode.turns]
        return any(turn.penalty or (turn.cut_off and self.cut_off_penalty) for turn in turns)

    def adjust(self, batch: Batch) -> Batch:
        batch = super().adjust(batch)
        batch.penalties = batch.penalties + self.cut_off_penalty * batch.tensor([turn.cut_off for turn in batch.turns])
        if self.mask_cut_off:  # but an invalid reply stays, since its penalty is what teaches the model to finish
            batch = batch.take([row for row, turn in enumerate(batch.turns) if turn.penalty or not turn.cut_off])
            batch.counts = batch.counts._replace(tokens=int(batch.mask.sum()))
            if not batch.turns:
                warnings.warn(ALL_MASKED, stacklevel=1)
        return batch

    @property
    def clip_range(self) -> tuple[float, float]:
        return self.clip, self.clip if self.clip_high is None else self.clip_high

    def log_probs_for_ratio(self, scores: Scores, batch: Batch) -> Tensor:
        if self.ratio_per == "token":
            return scores.log_probs
        reply_logratio = (scores.log_probs - batch.old_log_probs).sum(dim=1)  # [turns]
        if self.ratio_per == "reply_mean":
            reply_logratio = reply_logratio / batch.lengths
        # Every token of a reply is given that reply's ratio.
        return batch.old_log_probs + reply_logratio.clamp(max=MOST_LOGRATIO)[:, None]

    def kl_penalty(self, scores: Scores, batch: Batch, reference_log_probs: Tensor) -> Tensor:
        """Where the policy term is for a whole reply, so is the KL: every token is given the sum over its reply."""
        kl = super().kl_penalty(scores, batch, reference_log_probs)
        return kl.sum(dim=1, keepdim=True).expand_as(kl) if self.ratio_per == "reply_sum" else kl

    def average(self, token_losses: Tensor, batch: Batch) -> Tensor:
        if self.average_over == "reply":
            return batch.mean_over_replies(token_losses)
        if self.average_over == "constant":
            return batch.mean_over_constant(token_losses)
        return batch.mean_over_tokens(token_losses)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_name("kind of GRPO credit", self.per, ("episode", "step"))
        check_name("group_baseline", self.group_baseline, ("mean", "leave_one_out"))
        check_name("average_over", self.average_over, ("token", "reply", "constant"))
        check_name("ratio_per", self.ratio_per, ("token", "reply_mean", "reply_sum"))
        check_number("clip_high", self.clip_range[1])
        check_number("cut_off_penalty", self.cut_off_penalty)
        check_count("redraws", self.redraws, least=0)
        self.divide_by_std = as_flag("divide_by_std", self.divide_by_std)
        self.mask_cut_off = as_flag("mask_cut_off", self.mask_cut_off)
        if self.mask_cut_off and self.cut_off_penalty:
            raise ValueError(
                "A reply that is masked cannot be penalised. With cut_off_penalty, set mask_cut_off=False."
            )
        if self.group_size == 1:
            raise ValueError("A group of one has nothing to be compared with. Set group_size to 2 or more.")
        check_count("group_size", self.group_size, least=2)
        self._check_whole_groups()


def groups_of(episodes: Sequence[Episode]) -> list[Group]:
    return [list(group) for _, group in groupby(episodes, key=lambda episode: episode.group)]


def _tied_but_for_time(group: Group) -> bool:
    """Whether only the discount tells these episodes apart, in a task where it does not matter how long one takes.

    Two lost hands of Blackjack have the returns -1 and -0.99. Standardised, that would look like a large difference.
    """
    task = group[0].task
    if task is None or task.time_counts:
        return False
    return bool(np.ptp([sum(episode.learning_rewards) for episode in group]) < TIE_TOLERANCE)


def check_shape(method: str, result: object, expected: Sequence[int], meaning: str) -> None:
    """A tensor of another shape would broadcast or be summed without an error, and train on the wrong thing."""
    if not torch.is_tensor(result) or result.shape != tuple(expected):
        returned = f"the shape {tuple(result.shape)}" if torch.is_tensor(result) else f"a {type(result).__name__}"
        raise ValueError(f"{method} must return {meaning}, as a tensor of shape {tuple(expected)}, not {returned}.")
