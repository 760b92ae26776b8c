"""DRRN (He et al., 2016): Q-learning on text, with no pretraining."""

import random
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn

from llmrl_nb.baselines.small import WIDTH, Reader, SmallLearner, decide
from llmrl_nb.checks import check_count, check_number
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.tasks import Task

BATCH = 64


class QNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.state, self.action = Reader(), Reader()
        self.head = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))

    def forward(self, texts: Sequence[str], actions: Sequence[str]) -> Tensor:
        """[texts, actions]"""
        pairs = torch.broadcast_tensors(self.state(texts)[:, None], self.action(actions)[None])
        return self.head(torch.cat(pairs, dim=-1))[..., 0]


@dataclass(kw_only=True)
class DRRN(SmallLearner):
    """Samples softmax(Q), and replays `minibatches` batches of 64 steps an update. The defaults are GLAM's.

    Two GRUs read the prompt and the action. It hashes whole words into 8,192 ids, where GLAM used pieces of words.
    """

    episodes: int | None = 32
    gamma: float = 0.9
    lr: float | None = 1e-4
    minibatches: int = 20
    max_grad_norm: float = 5.0
    reward_scale: float = 20.0  # Rewards are multiplied by this, which sets how greedy the policy becomes.
    history: int = 0  # How many earlier turns it reads.

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("reward_scale", self.reward_scale, zero=False)
        check_count("history", self.history, least=0)

    def ignored_settings(self) -> tuple[str, ...]:
        return "length_cost", "clip", "entropy"

    def build(self, task: Task) -> nn.Module:
        if not task.actions or type(task).choices is not Task.choices:
            raise ValueError(f"DRRN needs the same actions in every turn, and {type(task).__name__} has not. Use PPO.")
        self.memory: deque[tuple[str, int, float, str, bool]] = deque(maxlen=500_000)
        return QNetwork()

    def text(self, task: Task, past: list[Turn], seen: Any) -> str:
        told = [
            f"{task.describe(turn.observation)} {task.actions[turn.action or 0]}" for turn in past[::-1][: self.history]
        ]
        return " ".join([task.goal(seen), *told[::-1], task.describe(seen)])

    @torch.no_grad()
    def act(self, task: Task, episodes: Sequence[Episode], greedy: bool = False) -> list[Turn]:
        q = self.network([self.text(task, e.turns, e.observation) for e in episodes], task.actions)
        return [decide(*pair, greedy) for pair in zip(episodes, q.log_softmax(-1), strict=True)]

    def learn(self, task: Task, whole: list[Episode], pieces: list[Episode], seed: int) -> dict[str, float]:
        for episode, piece in zip(whole, pieces, strict=True):
            seen = [turn.observation for turn in episode.turns] + [episode.observation]
            steps = range(len(episode.turns) - len(piece.turns), len(seen))
            texts = [self.text(task, episode.turns[:step], seen[step]) for step in steps]
            for n, (turn, reward) in enumerate(zip(piece.turns, piece.learning_rewards, strict=True)):
                over = episode.terminated and turn is piece.turns[-1]  # a time limit is not an end
                self.memory.append((texts[n], turn.action or 0, reward * self.reward_scale, texts[n + 1], over))
        rng, errors = random.Random(seed), []
        for _ in range(self.epochs * self.minibatches):
            now, actions, rewards, later, ends = zip(*rng.choices(self.memory, k=BATCH), strict=True)
            with torch.no_grad():
                best = self.network(later, task.actions).amax(dim=1)
            targets = torch.tensor(rewards) + self.gamma * best * ~torch.tensor(ends)
            q = self.network(now, task.actions)[range(BATCH), list(actions)]
            errors.append(self.descend(nn.functional.huber_loss(q, targets)))
        return {"value_loss": fmean(errors)}
