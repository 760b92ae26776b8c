"""One update: episodes -> credit -> loss -> new weights. The episodes may come from anywhere."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from llmrl_nb.agent import Agent
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.learning import losses
from llmrl_nb.learning.algorithms import Algorithm, Credit
from llmrl_nb.learning.batches import by_prompt, micro_batches, sample_batches, split_by_prompt
from llmrl_nb.learning.optimiser import Optimiser
from llmrl_nb.learning.ranks import Ranks

MEANS = ("policy_loss", "entropy", "kl", "approx_kl", "clip_fraction", "value_loss")


class Sample(NamedTuple):
    """A turn with its credit. Each list has a number for each decision."""

    turn: Turn
    advantages: list[float]
    targets: list[float]  # for the critic: none, one for the state, or one for each decision


class Learner:
    """Holds what lasts from one update to the next: the optimiser, the reference, the KL coefficient and the buffer."""

    def __init__(self, agent: Agent, algorithm: Algorithm, ranks: Ranks | None = None) -> None:
        self.agent, self.algorithm, self.ranks = agent, algorithm, ranks or Ranks(agent.model.device)
        self.optimiser = Optimiser(agent, self.ranks, algorithm.max_grad_norm)
        self.reference = agent.model.snapshot() if algorithm.kl else {}
        self.kl = algorithm.kl
        self.buffer: list[Sample] = []

    def update(self, episodes: list[Episode], lr: float, seed: int) -> dict[str, float]:
        algorithm, model, rng = self.algorithm, self.agent.model, np.random.default_rng(seed)
        fresh = [turn for episode in episodes for turn in episode.turns]
        count = min(getattr(algorithm, "replayed", None) or len(fresh), len(self.buffer))
        replayed = [self.buffer[index] for index in rng.choice(len(self.buffer), count, replace=False)] if count else []
        turns = fresh + [sample.turn for sample in replayed]
        reference = self.reference_log_probs(turns)
        samples, metrics = self.give_credit(episodes, reference)
        if size := getattr(algorithm, "replay", 0):
            self.buffer = (self.buffer + [s._replace(turn=stripped(s.turn)) for s in samples])[-size:]
        samples += replayed
        # Every decision weighs the same, whichever minibatch, micro-batch or process it lands in.
        decisions, targets = sum(len(s.advantages) for s in samples), sum(len(s.targets) for s in samples) or 1
        totals, norms = torch.zeros(len(MEANS), device=model.device), []

        def accumulate(mine: list[int], scale: int) -> tuple[Tensor, Tensor]:
            self.optimiser.adam.zero_grad()
            summed, measured = totals.new_zeros(()), torch.zeros_like(totals)
            for part in micro_batches(self.agent, turns, mine):
                actor, critic, sums = self.losses([samples[i] for i in part], [p for i in part for p in reference[i]])
                loss = (actor / decisions + critic / targets) * scale
                loss.backward()
                summed, measured = summed + loss.detach(), measured + sums
            return summed, measured

        if algorithm.whiten and not self.optimiser.whitening:
            model.within_memory(lambda: self.optimiser.whiten(sample_batches(self.agent, turns, rng)))
        start = model.snapshot() if algorithm.max_kl else {}
        for _ in range(algorithm.epochs):
            minibatches = split_by_prompt(turns, algorithm.minibatches, rng)
            for minibatch in minibatches:
                mine = [index for same_prompt in self.ranks.share(minibatch) for index in same_prompt]
                loss, sums = model.within_memory(partial(accumulate, mine, len(minibatches)))
                totals += sums
                norms.append(self.optimiser.step(lr, loss))
        means = np.array(self.ranks.sum(totals).tolist()) / ([decisions] * (len(MEANS) - 1) + [targets])
        metrics |= dict(zip(MEANS, (means / algorithm.epochs).tolist(), strict=True))
        metrics |= {"grad_norm": float(np.mean(norms)), "kl_coefficient": self.kl}
        if algorithm.max_kl:
            metrics |= self.hold_back(fresh, start, algorithm.max_kl)
        model.end_update()
        if algorithm.kl_target:  # Ziegler et al. (2019): nudge the coefficient towards the target
            self.kl *= 1 + float(np.clip(metrics["kl"] / algorithm.kl_target - 1, -0.2, 0.2))
        if not self.reference:
            del metrics["kl"], metrics["kl_coefficient"]
        if not samples[0].targets:
            del metrics["value_loss"]
        return metrics

    def give_credit(self, episodes: list[Episode], reference: list[Any]) -> tuple[list[Sample], dict[str, float]]:
        """A sample for each turn, and the metrics that follow from credit alone."""
        algorithm, turns = self.algorithm, [turn for episode in episodes for turn in episode.turns]
        given = algorithm.credit(episodes)
        advantages, targets = given if isinstance(given, Credit) else Credit(np.asarray(given, dtype=float))
        if np.shape(advantages) != (len(turns),):
            raise ValueError(
                f"credit must give an advantage for each of {len(turns)} turns, not {np.shape(advantages)}."
            )
        metrics = {"zero_advantage": float(np.mean(np.asarray(advantages) == 0))}
        if targets is not None and targets.var() > 0:
            metrics["explained_variance"] = float(1 - np.var(targets - [t.value for t in turns]) / targets.var())
        lengths = np.array([len(turn.log_probs) for turn in turns])
        ends = lengths.cumsum()[:-1]
        if algorithm.nested and targets is not None:
            costs = [
                self.kl * np.subtract(t.log_probs, q or t.log_probs) for t, q in zip(turns, reference, strict=True)
            ]
            advantages, by_token = algorithm.nest(targets, self.shared(self.agent.decision_values, turns), costs)
            wanted = [own.tolist() for own in np.split(np.asarray(by_token), ends)]
        else:
            advantages = np.repeat(advantages, lengths)
            wanted = [[] for _ in turns] if targets is None else targets[:, None].tolist()
        # A penalty joins after all credit has flowed, so it stays on its own turn.
        penalties = np.array([turn.penalty for turn in turns]) + algorithm.length_cost * (lengths - lengths.mean())
        each = np.split(advantages - np.repeat(penalties, lengths), ends)
        return [Sample(turn, own.tolist(), b) for turn, own, b in zip(turns, each, wanted, strict=True)], metrics

    def reference_log_probs(self, turns: list[Turn]) -> list[list[float]]:
        if not self.reference:
            return [[] for _ in turns]
        with self.agent.model.using(self.reference):
            return self.shared(self.log_probs, turns)

    @torch.no_grad()
    def log_probs(self, turns: Sequence[Turn]) -> list[list[float]]:
        flat = iter(self.agent.score(turns).log_probs.tolist())
        return [[next(flat) for _ in turn.log_probs] for turn in turns]

    def shared(self, work: Callable[[Sequence[Turn]], list[Any]], turns: list[Turn]) -> list[Any]:
        """`work(turns)`, a micro-batch at a time, with each process doing its part."""
        mine = [i for same in self.ranks.share(list(by_prompt(turns).values())) for i in same]

        def results() -> list[tuple[int, Any]]:
            parts = micro_batches(self.agent, turns, mine)
            return [pair for part in parts for pair in zip(part, work([turns[i] for i in part]), strict=True)]

        return [result for _, result in sorted(self.ranks.gather(self.agent.model.within_memory(results)))]

    @torch.no_grad()
    def hold_back(self, turns: list[Turn], start: dict[str, Tensor], max_kl: float) -> dict[str, float]:
        """A trust region: while the policy has moved more than `max_kl`, take back some of the update."""
        agent, kept = self.agent, 1.0
        old = torch.tensor([log_prob for turn in turns for log_prob in turn.log_probs])
        while True:
            new = torch.tensor([log_prob for own in self.shared(self.log_probs, turns) for log_prob in own])
            moved = float(losses.kl_estimate(old, new).mean())
            if moved <= max_kl or kept < 1e-4:
                return {"update_kl": moved, "update_kept": kept}
            share = min(max(0.25, (max_kl / moved) ** 0.5), 0.8)  # KL grows as the square of a small step
            kept *= share
            for name, weight in agent.model.weights.items():
                weight.lerp_(start[name], 1 - share)

    def losses(self, batch: list[Sample], reference: list[float]) -> tuple[Tensor, Tensor, Tensor]:
        """The actor's and the critic's summed loss on some samples, and the sums behind MEANS."""
        algorithm, turns = self.algorithm, [sample.turn for sample in batch]
        new, entropy, values = self.agent.score(turns)
        old = new.new_tensor([log_prob for turn in turns for log_prob in turn.log_probs])
        policy = algorithm.loss(new, old, new.new_tensor([a for sample in batch for a in sample.advantages])).sum()
        kl = losses.kl_penalty(new, old, new.new_tensor(reference)).sum() if reference else new.new_zeros(())
        judged = [place < len(sample.targets) for sample in batch for place in range(len(sample.advantages))]
        targets = new.new_tensor([target for sample in batch for target in sample.targets])
        error = losses.value_error(values[np.flatnonzero(judged)], targets).sum()
        clipped = ((new - old).expm1().abs() > algorithm.clip).sum()
        sums = torch.stack([policy, entropy.sum(), kl, losses.kl_estimate(old, new).sum(), clipped, error]).detach()
        actor = policy - algorithm.entropy * entropy.sum()
        actor = actor if algorithm.nested else actor + self.kl * kl  # nested credit has charged for it already
        return actor, getattr(algorithm, "value_weight", 0.5) * error, sums


def stripped(turn: Turn) -> Turn:
    """What training needs of a turn, for a buffer that is saved with each checkpoint."""
    return replace(turn, observation=None, prompt="", reply="", probabilities=(), thought="", pieces=())
