"""One update: episodes -> credit -> batch -> objective -> new weights.

`update`, `learn_from` and `backward` are the textbook's steps. Each departure from the textbook is one call inside
them, behind the setting that switches it on: `replay`, `whiten`, `kl_target` and `max_kl`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from llmrl_nb.agent import Agent
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.learning import metrics, replay, trust_region
from llmrl_nb.learning.algorithms import Algorithm, check_shape
from llmrl_nb.learning.batch import Batch
from llmrl_nb.learning.micro_batches import micro_batches, sample_batches
from llmrl_nb.learning.optimiser import Optimiser
from llmrl_nb.learning.settings import attributes_as_json

MOST_KL_ADJUSTMENT = 0.2  # of the KL coefficient, in one update


class Learner:
    """Holds what lasts from one update to the next: the optimiser, the reference policy and the replay buffer."""

    def __init__(self, agent: Agent, algorithm: Algorithm, optimiser: Optimiser | None = None) -> None:
        self.agent = agent
        self.algorithm = algorithm.with_defaults(agent)
        self.optimiser = optimiser or Optimiser(agent, max_grad_norm=algorithm.max_grad_norm)
        self.ranks = self.optimiser.ranks
        self.reference = agent.model.snapshot() if algorithm.kl else {}
        self.teacher = self.algorithm.freeze_teacher(agent)
        self.first_attributes = attributes_as_json(self.algorithm)
        self.buffer: list[replay.Sample] = []

    def update(self, episodes: list[Episode], lr: float, seed: int, on_policy: bool = True) -> dict[str, float]:
        """Learn from `episodes`, and return metrics. They are `on_policy` if the present weights played them."""
        episodes = [episode for episode in episodes if episode.scored or self.algorithm.has_teacher]
        if not episodes:
            return {}
        batch = Batch.of(episodes, self.algorithm.credit(episodes), self.agent.model.device)
        batch.on_policy &= on_policy
        if task := batch.task:
            batch.reply_limit = self.agent.mode_for(task).most_decisions(task)
        report = metrics.describe_credit(batch)
        if batch.turns:  # there are none if every prompt was too long
            batch = self.prepare(batch)
        if batch.turns:  # or if every reply was masked
            report |= self.learn_from(batch, lr, np.random.default_rng(seed))
        self.agent.model.end_update()
        return report

    def prepare(self, batch: Batch) -> Batch:
        if self.algorithm.nested and batch.counts.targets:
            self.give_each_token_its_own_credit(batch)
        return self.algorithm.adjust(batch)

    def learn_from(self, fresh: Batch, lr: float, rng: np.random.Generator) -> dict[str, float]:
        """Take an optimiser step on each minibatch."""
        algorithm, model = self.algorithm, self.agent.model
        batch = self.with_replayed_turns(fresh, rng) if algorithm.replay else fresh
        self.add_reference_log_probs(batch)
        if algorithm.whiten and not self.optimiser.whitening:
            self.whiten(batch.turns, rng)
        weights_before = model.snapshot() if algorithm.max_kl else {}

        self.optimiser.lr = lr
        all_sums, gradient_norms = [], []
        for step, minibatch in enumerate(self.minibatches(batch, rng)):
            loss, sums = model.within_memory(partial(self.backward, minibatch, is_first_step=step == 0))
            gradient_norms.append(self.optimiser.step(loss))
            all_sums.append(sums)

        report = metrics.means_of(algorithm, self.ranks.sum(torch.stack(all_sums).sum(dim=0)), batch)
        report["grad_norm"] = fmean(gradient_norms)
        if self.reference:
            report["kl_coefficient"] = algorithm.kl
        if algorithm.kl_target:
            self.adapt_kl_coefficient(report["kl"] / algorithm.kl_target)
        if algorithm.max_kl:
            report |= self.hold_back(fresh, weights_before, float(algorithm.max_kl))
        return report

    def backward(self, minibatch: Batch, is_first_step: bool) -> tuple[Tensor, Tensor]:
        """Put the objective's gradient in the weights' `.grad`. Returns the objective, and sums for the metrics."""
        self.optimiser.zero_grad()
        total_loss = minibatch.credit.new_zeros(())
        total_sums = minibatch.credit.new_zeros(metrics.SUMS)
        for rows in self.parts_of(minibatch, as_in_training=True):  # as many as memory calls for
            part = minibatch.take(rows)
            scores = self.algorithm.score(self.agent, part)
            if is_first_step:  # the policy has not moved yet, so it is its own old policy, and every ratio is 1
                part = with_old_log_probs(part, scores.log_probs.detach())
            loss = self.algorithm.objective(scores, part)
            check_shape(f"{type(self.algorithm).__name__}.objective", loss, (), "one number")
            total_sums += metrics.sums_of(self.algorithm, scores, part, loss)
            loss.backward()
            total_loss += loss.detach()
        return total_loss, total_sums

    def minibatches(self, batch: Batch, rng: np.random.Generator) -> Iterable[Batch]:
        """In bfloat16, a log-probability depends on what else is in its pass, by more than some clips allow.

        There each minibatch gets its old log-probabilities from the very passes that will train on it.
        """
        epochs, count = self.algorithm.epochs, self.algorithm.minibatches
        if not (self.agent.model.rounds_coarsely and self.algorithm.has_ratio):
            return batch.split(epochs, count, rng)
        one_epoch = list(batch.split(1, count, rng))
        first = 0 if epochs > 1 else 1  # the very first step scores its own
        for index, minibatch in list(enumerate(one_epoch))[first:]:
            log_probs = self.log_probs_under(self.agent.model.weights, minibatch, as_in_training=True)
            one_epoch[index] = with_old_log_probs(minibatch, log_probs)
        return one_epoch * epochs

    # The additions to the textbook's update.

    def give_each_token_its_own_credit(self, batch: Batch) -> None:
        """Nested credit: each turn's target is paid to its last token, and every token pays for its own KL."""
        self.add_reference_log_probs(batch)
        values = self.in_parts(lambda part: part.padded(np.concatenate(self.agent.decision_values(part.turns))), batch)
        costs = torch.zeros_like(values)
        if batch.reference_log_probs is not None:
            costs = self.algorithm.kl * (batch.sampler_log_probs - batch.reference_log_probs)
        turn_returns = batch.targets[batch.target_mask].cpu().numpy()
        advantages, targets = self.algorithm.nest(turn_returns, batch.rows_of(values), batch.rows_of(costs))
        batch.credit = batch.padded(advantages)
        batch.set_targets(np.asarray(targets), where=batch.mask)

    def add_reference_log_probs(self, batch: Batch) -> None:
        if self.reference and batch.reference_log_probs is None:
            batch.reference_log_probs = self.log_probs_under(self.reference, batch)

    def with_replayed_turns(self, batch: Batch, rng: np.random.Generator) -> Batch:
        fresh = replay.samples_of(batch)
        replayed = replay.draw(self.buffer, self.algorithm.replayed or len(fresh), rng)
        self.buffer = (self.buffer + fresh)[-self.algorithm.replay :]
        joined = replay.batch_of(fresh + replayed, self.agent.model.device)
        joined.on_policy[: len(fresh)] = batch.on_policy
        return joined

    def whiten(self, turns: Sequence[Turn], rng: np.random.Generator) -> None:
        self.agent.model.within_memory(lambda: self.optimiser.whiten(sample_batches(self.agent, turns, rng)))

    def adapt_kl_coefficient(self, kl_over_target: float) -> None:
        """Ziegler et al. (2019): nudge the coefficient, so that the KL moves towards its target."""
        self.algorithm.kl *= 1 + float(np.clip(kl_over_target - 1, -MOST_KL_ADJUSTMENT, MOST_KL_ADJUSTMENT))

    def hold_back(self, batch: Batch, weights_before: dict[str, Tensor], max_kl: float) -> dict[str, float]:
        def present_log_probs() -> Tensor:
            return self.in_parts(self.log_probs, batch)[batch.mask]

        old_log_probs = batch.sampler_log_probs[batch.mask]
        if not batch.on_policy.all():  # what earlier updates have moved since then does not count against this one
            old_log_probs = self.log_probs_under(weights_before, batch)[batch.mask]
        return trust_region.hold_back(
            self.agent.model.weights, weights_before, old_log_probs, present_log_probs, max_kl
        )

    # Passes through the model: each process takes its share of the rows, a micro-batch at a time.

    def parts_of(self, batch: Batch, as_in_training: bool) -> Iterator[list[int]]:
        """The rows of each micro-batch. Training leaves out those that add nothing to the objective."""
        rows = [row for family in self.ranks.share(batch.rows_by_family()) for row in family]
        if as_in_training:
            has_gradient = self.algorithm.has_gradient(batch).tolist()
            rows = [row for row in rows if has_gradient[row]]
        return micro_batches(self.agent, batch.turns, rows)

    @torch.no_grad()
    def in_parts(self, score: Callable[[Batch], Tensor], batch: Batch, as_in_training: bool = False) -> Tensor:
        """[turns, tokens]: `score(batch)`, without gradients."""

        def score_share() -> Tensor:
            scores = torch.zeros_like(batch.credit)
            for rows in self.parts_of(batch, as_in_training):
                scores[rows] = score(batch.take(rows))
            return scores

        return self.ranks.sum(self.agent.model.within_memory(score_share))

    def log_probs(self, batch: Batch) -> Tensor:
        return self.agent.score_batch(batch).log_probs

    def log_probs_under(self, weights: dict[str, Tensor], batch: Batch, as_in_training: bool = False) -> Tensor:
        with self.agent.model.using(weights):
            return self.in_parts(self.log_probs, batch, as_in_training)


def with_old_log_probs(batch: Batch, learners_log_probs: Tensor) -> Batch:
    """Turns that other weights played keep the sampler's log-probabilities, which are all that is known of those."""
    return replace(batch, old_log_probs=torch.where(batch.on_policy[:, None], learners_log_probs, batch.old_log_probs))
