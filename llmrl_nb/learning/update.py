"""One update, as a textbook gives it: episodes -> credit -> batch -> objective -> new weights.

training/learner.py wraps this class to add what a real run needs. Nothing here knows of those additions.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from llmrl_nb.agent import Agent
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.learning import metrics
from llmrl_nb.learning.algorithms import Algorithm, check_shape
from llmrl_nb.learning.batch import Batch
from llmrl_nb.learning.optimiser import ClippedAdam

PerDecision = list[list[float]]  # for each turn, a number for each of its decisions


class PlainLearner:
    """Holds what lasts from one update to the next: the optimiser, and the reference policy of the KL penalty."""

    def __init__(self, agent: Agent, algorithm: Algorithm) -> None:
        self.agent = agent
        self.algorithm = copy(algorithm)
        self.optimiser = ClippedAdam(agent, algorithm.max_grad_norm)
        self.reference = agent.model.snapshot() if algorithm.kl else {}

    def update(self, episodes: list[Episode], lr: float, seed: int, on_policy: bool = True) -> dict[str, float]:
        """Learn from `episodes`, and return metrics. They are `on_policy` if the present weights played them."""
        batch = Batch.of(episodes, self.algorithm.credit(episodes), self.agent.model.device)
        batch.on_policy &= on_policy
        if episodes[0].task is not None:
            batch.reply_limit = self.agent.mode_for(episodes[0].task).most_decisions(episodes[0].task)
        report = metrics.describe_credit(batch)
        if batch.turns:  # there are none if every prompt was too long
            batch = self.prepare(batch)
        if batch.turns:  # or if every reply was masked
            report |= self.learn_from(batch, lr, np.random.default_rng(seed))
        self.agent.model.end_update()
        return report

    def prepare(self, batch: Batch) -> Batch:
        """Add what takes a pass through the model, and then the algorithm's own adjustments."""
        if self.reference:
            batch.reference_log_probs = self.log_probs_under(self.reference, batch)
        if self.algorithm.nested and batch.counts.targets:
            self.give_each_token_its_own_credit(batch)
        return self.algorithm.adjust(batch)

    def learn_from(self, batch: Batch, lr: float, rng: np.random.Generator) -> dict[str, float]:
        """Take an optimiser step on each minibatch."""
        algorithm = self.algorithm
        if algorithm.epochs * algorithm.minibatches > 1 and self.agent.model.rounds_coarsely:
            # In bfloat16, the sampler's log-probabilities differ from the learner's by more than some clips allow.
            batch = with_old_log_probs(batch, self.log_probs_under(self.agent.model.weights, batch))

        all_sums, gradient_norms = [], []
        for step, minibatch in enumerate(batch.split(algorithm.epochs, algorithm.minibatches, rng)):
            loss, sums = self.backward(minibatch, is_first_step=step == 0)
            gradient_norms.append(self.optimiser.step(lr, loss))
            all_sums.append(sums)
        means = metrics.means_of(torch.stack(all_sums).sum(dim=0), batch, algorithm.epochs)
        return means | {"grad_norm": fmean(gradient_norms)}

    def backward(self, minibatch: Batch, is_first_step: bool) -> tuple[Tensor, Tensor]:
        """Add the objective's gradient to the weights' `.grad`. Returns the objective, and sums for the metrics."""
        scores = self.agent.score_batch(minibatch)
        if is_first_step:  # the policy has not moved yet, so it is its own old policy, and every ratio is exactly 1
            minibatch = with_old_log_probs(minibatch, scores.log_probs.detach())
        loss = self.algorithm.objective(scores, minibatch)
        check_shape(f"{type(self.algorithm).__name__}.objective", loss, (), "one number")
        sums = metrics.sums_of(self.algorithm, scores, minibatch)
        loss.backward()
        return loss.detach(), sums

    def give_each_token_its_own_credit(self, batch: Batch) -> None:
        """Nested credit: each turn's target is paid to its last token, and every token pays for its own KL."""
        turn_returns = batch.targets[batch.target_mask].cpu().numpy()
        values = self.for_each_turn(self.agent.decision_values, batch.turns)
        costs = torch.zeros_like(batch.credit)
        if batch.reference_log_probs is not None:
            costs = self.algorithm.kl * (batch.sampler_log_probs - batch.reference_log_probs)
        advantages, targets = self.algorithm.nest(turn_returns, values, by_turn(costs[batch.mask], batch.turns))
        batch.credit = batch.padded(advantages)
        batch.set_targets(np.asarray(targets), where=batch.mask)

    def log_probs_under(self, weights: dict[str, Tensor], batch: Batch) -> Tensor:
        """[turns, tokens], without gradients."""
        with self.agent.model.using(weights):
            return batch.padded(self.for_each_decision(self.log_probs, batch.turns))

    @torch.no_grad()
    def log_probs(self, turns: Sequence[Turn]) -> PerDecision:
        return by_turn(self.agent.score(turns).log_probs, turns)

    def for_each_turn(self, work: Callable[[Sequence[Turn]], PerDecision], turns: list[Turn]) -> PerDecision:
        return work(turns)

    def for_each_decision(self, work: Callable[[Sequence[Turn]], PerDecision], turns: list[Turn]) -> list[float]:
        return [number for numbers in self.for_each_turn(work, turns) for number in numbers]


def with_old_log_probs(batch: Batch, learners_log_probs: Tensor) -> Batch:
    """Turns that other weights played keep the sampler's log-probabilities, which are all that is known of those."""
    return replace(batch, old_log_probs=torch.where(batch.on_policy[:, None], learners_log_probs, batch.old_log_probs))


def by_turn(per_decision: Tensor, turns: Sequence[Turn]) -> PerDecision:
    """[decisions] -> a list for each turn."""
    numbers = iter(per_decision.tolist())
    return [[next(numbers) for _ in turn.log_probs] for turn in turns]
