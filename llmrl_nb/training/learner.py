"""The plain update of learning/update.py, wrapped in what a real run needs."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from llmrl_nb.agent import Agent
from llmrl_nb.episodes import Turn
from llmrl_nb.learning import metrics
from llmrl_nb.learning.algorithms import Algorithm
from llmrl_nb.learning.batch import Batch, rows_by_prompt
from llmrl_nb.learning.update import PerDecision, PlainLearner, with_old_log_probs
from llmrl_nb.training import replay, trust_region
from llmrl_nb.training.micro_batches import micro_batches, sample_batches
from llmrl_nb.training.optimiser import Optimiser
from llmrl_nb.training.ranks import Ranks

MOST_KL_ADJUSTMENT = 0.2  # of the KL coefficient, in one update


class Learner(PlainLearner):
    """Adds replay, whitening, the trust region, an adaptive KL coefficient, several processes and micro-batches."""

    optimiser: Optimiser

    def __init__(self, agent: Agent, algorithm: Algorithm, ranks: Ranks | None = None) -> None:
        super().__init__(agent, algorithm)
        self.ranks = ranks or Ranks(agent.model.device)
        self.optimiser = Optimiser(agent, self.ranks, algorithm.max_grad_norm)
        self.buffer: list[replay.Sample] = []

    def learn_from(self, batch: Batch, lr: float, rng: np.random.Generator) -> dict[str, float]:
        algorithm = self.algorithm
        with_replay = self.add_replayed_turns(batch, rng) if algorithm.replay else batch
        if algorithm.whiten and not self.optimiser.whitening:
            self.whiten(with_replay.turns, rng)
        before = self.agent.model.snapshot() if algorithm.max_kl else {}

        report = super().learn_from(with_replay, lr, rng)

        if self.reference:
            report["kl_coefficient"] = algorithm.kl
        if algorithm.kl_target:  # Ziegler et al. (2019): nudge the coefficient towards the target
            excess = report["kl"] / algorithm.kl_target - 1
            algorithm.kl *= 1 + float(np.clip(excess, -MOST_KL_ADJUSTMENT, MOST_KL_ADJUSTMENT))
        if algorithm.max_kl:
            report |= self.hold_back(batch, before, algorithm.max_kl)
        return report

    def add_replayed_turns(self, batch: Batch, rng: np.random.Generator) -> Batch:
        fresh = replay.samples_of(batch)
        replayed = replay.draw(self.buffer, self.algorithm.replayed or len(fresh), rng)
        self.buffer = (self.buffer + fresh)[-self.algorithm.replay :]
        joined = replay.batch_of(fresh, replayed, self.agent.model.device)
        joined.on_policy[: len(fresh)] = batch.on_policy
        if batch.reference_log_probs is not None:
            reference = [batch.reference_log_probs[batch.mask]]
            if replayed:
                earlier = joined.take(range(len(fresh), len(joined.turns)))
                reference.append(self.log_probs_under(self.reference, earlier)[earlier.mask])
            joined.reference_log_probs = joined.padded(torch.cat(reference))
        return joined

    def whiten(self, turns: Sequence[Turn], rng: np.random.Generator) -> None:
        self.agent.model.within_memory(lambda: self.optimiser.whiten(sample_batches(self.agent, turns, rng)))

    def hold_back(self, batch: Batch, before: dict[str, Tensor], max_kl: float) -> dict[str, float]:
        def present_log_probs() -> Tensor:
            return batch.tensor(self.for_each_decision(self.log_probs, batch.turns))

        old_log_probs = batch.sampler_log_probs[batch.mask]
        return trust_region.hold_back(self.agent.model.weights, before, old_log_probs, present_log_probs, max_kl)

    def backward(self, minibatch: Batch, is_first_step: bool) -> tuple[Tensor, Tensor]:
        """This process's share of the minibatch, a micro-batch at a time. The optimiser adds up the processes."""
        rows = self.share_of(minibatch.turns)
        has_gradient = self.algorithm.has_gradient(minibatch).tolist()
        idle_rows = [row for row in rows if not has_gradient[row]]
        rows = [row for row in rows if has_gradient[row]]

        def accumulate() -> tuple[Tensor, Tensor]:
            self.optimiser.adam.zero_grad()  # an earlier try may have run out of memory half way
            total_loss = minibatch.credit.new_zeros(())
            total_sums = minibatch.credit.new_zeros(metrics.SUMS)
            for part in micro_batches(self.agent, minibatch.turns, rows):
                loss, sums = PlainLearner.backward(self, minibatch.take(part), is_first_step)
                total_loss += loss
                total_sums += sums
            for part in micro_batches(self.agent, minibatch.turns, idle_rows):
                total_sums += self.measure(minibatch.take(part), is_first_step)
            return total_loss, total_sums

        loss, sums = self.agent.model.within_memory(accumulate)
        return loss, self.ranks.sum(sums)

    def measure(self, batch: Batch, is_first_step: bool) -> Tensor:
        """The sums for the metrics alone, with no backward pass."""
        with self.agent.model.using(self.agent.model.weights):
            scores = self.agent.score_batch(batch)
        if is_first_step:
            batch = with_old_log_probs(batch, scores.log_probs)
        return metrics.sums_of(self.algorithm, scores, batch)

    def for_each_turn(self, work: Callable[[Sequence[Turn]], PerDecision], turns: list[Turn]) -> PerDecision:
        """`work(turns)`, a micro-batch at a time, with each process doing its share."""
        rows = self.share_of(turns)

        def work_on_share() -> list[tuple[int, list[float]]]:
            results: list[tuple[int, list[float]]] = []
            for part in micro_batches(self.agent, turns, rows):
                results += zip(part, work([turns[row] for row in part]), strict=True)
            return results

        by_row = dict(self.ranks.gather(self.agent.model.within_memory(work_on_share)))
        return [by_row[row] for row in range(len(turns))]

    def share_of(self, turns: Sequence[Turn]) -> list[int]:
        """The rows that this process works on. A prompt's turns stay together."""
        return [row for same_prompt in self.ranks.share(rows_by_prompt(turns)) for row in same_prompt]
