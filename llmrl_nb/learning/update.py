"""One update: episodes -> credit -> loss -> new weights. The episodes may come from anywhere."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from llmrl_nb.agent import Agent
from llmrl_nb.episodes import Episode, Tokens, Turn
from llmrl_nb.learning import losses
from llmrl_nb.learning.algorithms import Algorithm, Credit
from llmrl_nb.learning.optimiser import Optimiser
from llmrl_nb.learning.ranks import Ranks

MEANS = ("policy_loss", "entropy", "kl", "approx_kl", "clip_fraction", "value_loss")


class Learner:
    """Holds what lasts from one update to the next: the optimiser, the reference and the KL coefficient."""

    def __init__(self, agent: Agent, algorithm: Algorithm, ranks: Ranks | None = None) -> None:
        self.agent, self.algorithm, self.ranks = agent, algorithm, ranks or Ranks(agent.model.device)
        self.optimiser = Optimiser(agent, self.ranks, algorithm.max_grad_norm)
        self.reference = agent.model.snapshot() if algorithm.kl else {}
        self.kl = algorithm.kl

    def update(self, episodes: list[Episode], lr: float, seed: int) -> dict[str, float]:
        algorithm = self.algorithm
        turns = [turn for episode in episodes for turn in episode.turns]
        advantages, targets = algorithm.credit(episodes)
        tied = float(np.mean(advantages == 0))
        credit = Credit(advantages - np.array([turn.penalty for turn in turns]), targets)
        # Every sample weighs the same, whichever minibatch, micro-batch or process it lands in.
        counts = np.array([sum(len(turn.log_probs) for turn in turns)] * (len(MEANS) - 1) + [len(turns)])
        totals, norms = torch.zeros(len(MEANS), device=self.agent.model.device), []
        rng = np.random.default_rng(seed)
        if algorithm.whiten and not self.optimiser.whitening:
            self.optimiser.whiten(sample_batches(self.agent, turns, rng))
        start = self.agent.model.snapshot() if algorithm.max_kl else {}
        for _ in range(algorithm.epochs):
            minibatches = split_by_prompt(turns, algorithm.minibatches, rng)
            for minibatch in minibatches:
                summed = totals.new_zeros(())
                mine = [index for same_prompt in self.ranks.share(minibatch) for index in same_prompt]
                for part in micro_batches(self.agent, turns, mine):
                    actor, critic, sums = self.losses(turns, credit, part)
                    loss = (actor / counts[0] + critic / counts[-1]) * len(minibatches)
                    loss.backward()
                    summed, totals = summed + loss.detach(), totals + sums
                norms.append(self.optimiser.step(lr, summed))
        means = np.array(self.ranks.sum(totals).tolist()) / counts / algorithm.epochs
        metrics = dict(zip(MEANS, means.tolist(), strict=True))
        metrics |= {"grad_norm": float(np.mean(norms)), "zero_advantage": tied, "kl_coefficient": self.kl}
        if algorithm.max_kl:
            metrics |= self.hold_back(turns, start, algorithm.max_kl)
        self.agent.model.end_update()
        if algorithm.kl_target:  # Ziegler et al. (2019): nudge the coefficient towards the target
            self.kl *= 1 + float(np.clip(metrics["kl"] / algorithm.kl_target - 1, -0.2, 0.2))
        if not self.reference:
            del metrics["kl"], metrics["kl_coefficient"]
        if targets is None:
            del metrics["value_loss"]
        elif targets.var() > 0:
            metrics["explained_variance"] = float(1 - np.var(targets - [t.value for t in turns]) / targets.var())
        return metrics

    @torch.no_grad()
    def hold_back(self, turns: list[Turn], start: dict[str, Tensor], max_kl: float) -> dict[str, float]:
        """A trust region: while the policy has moved more than `max_kl`, take back some of the update."""
        agent, kept = self.agent, 1.0
        parts = [
            [turns[i] for i in part] for part in self.ranks.share(list(micro_batches(agent, turns, range(len(turns)))))
        ]
        while True:
            total = torch.zeros((), device=agent.model.device)
            for batch in parts:
                new = agent.score(batch).log_probs
                total += losses.kl_estimate(new.new_tensor([p for turn in batch for p in turn.log_probs]), new).sum()
            moved = float(self.ranks.sum(total)) / sum(len(turn.log_probs) for turn in turns)
            if moved <= max_kl or kept < 1e-4:
                return {"update_kl": moved, "update_kept": kept}
            share = min(max(0.25, (max_kl / moved) ** 0.5), 0.8)  # KL grows as the square of a small step
            kept *= share
            for name, weight in agent.model.weights.items():
                weight.lerp_(start[name], 1 - share)

    def losses(self, turns: list[Turn], credit: Credit, part: list[int]) -> tuple[Tensor, Tensor, Tensor]:
        """The actor's and the critic's summed loss on some turns, and the sums behind MEANS."""
        algorithm, batch = self.algorithm, [turns[index] for index in part]
        if self.reference:
            with self.agent.model.using(self.reference):
                reference = self.agent.score(batch).log_probs
        new, entropy, values = self.agent.score(batch)
        old = new.new_tensor([log_prob for turn in batch for log_prob in turn.log_probs])
        advantages = new.new_tensor(np.repeat(credit.advantages[part], [len(turn.log_probs) for turn in batch]))
        values = values[np.cumsum([0] + [len(turn.log_probs) for turn in batch[:-1]])]
        zero = new.new_zeros(())
        policy = algorithm.loss(new, old, advantages).sum()
        kl = losses.kl_penalty(new, old, reference).sum() if self.reference else zero
        error = (
            zero if credit.targets is None else losses.value_error(values, new.new_tensor(credit.targets[part])).sum()
        )
        clipped = ((new - old).expm1().abs() > algorithm.clip).sum()
        sums = torch.stack([policy, entropy.sum(), kl, losses.kl_estimate(old, new).sum(), clipped, error]).detach()
        actor = policy + self.kl * kl - algorithm.entropy * entropy.sum()
        return actor, getattr(algorithm, "value_weight", 0.5) * error, sums


def split_by_prompt(turns: Sequence[Turn], parts: int, rng: np.random.Generator) -> list[list[list[int]]]:
    """Minibatches, each a list of prompts, each a list of turn indices. A prompt's turns share a forward pass."""
    by_prompt: dict[Tokens, list[int]] = {}
    for index, turn in enumerate(turns):
        by_prompt.setdefault(turn.prompt_ids, []).append(index)
    groups = list(by_prompt.values())
    order = rng.permutation(len(groups))
    return [[groups[index] for index in part] for part in np.array_split(order, min(parts, len(groups)))]


def micro_batches(agent: Agent, turns: Sequence[Turn], indices: Sequence[int]) -> Iterator[list[int]]:
    """Split `indices` into parts that fit the model's token budget."""
    by_tokens: dict[Tokens, list[int]] = {}
    for index in indices:
        turn = turns[index]
        by_tokens.setdefault(turn.prompt_ids + (sum(turn.candidates, ()) or turn.reply_ids), []).append(index)
    groups = list(by_tokens.values())
    for batch in agent.model.micro_batches(list(by_tokens)):
        yield [index for group in batch for index in groups[group]]


def sample_batches(agent: Agent, turns: Sequence[Turn], rng: np.random.Generator) -> Iterator[list[Turn]]:
    """Micro-batches of distinct turns, in random order."""
    distinct = list({(turn.prompt_ids, turn.reply_ids): index for index, turn in enumerate(turns)}.values())
    parts = list(micro_batches(agent, turns, distinct))
    return ([turns[index] for index in parts[part]] for part in rng.permutation(len(parts)))
