"""Scoring an agent on seeds that training never uses."""

from copy import copy
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from llmrl_nb.analysis.intervals import mean_interval, rate_interval
from llmrl_nb.baselines import ConstantAgent, RandomAgent
from llmrl_nb.checks import check_count
from llmrl_nb.episodes import Episode
from llmrl_nb.rollout import Game, Player, evaluation_starts, play
from llmrl_nb.tasks import Task

SHORTLIST = 30  # episodes on which the best constant action is picked


@dataclass(repr=False)
class Evaluation:
    """Whole episodes, and the figures that follow from them."""

    episodes: list[Episode]

    @property
    def returns(self) -> list[float]:
        return [episode.total_reward for episode in self.episodes]

    @property
    def mean_return(self) -> float:
        return fmean(self.returns)

    @property
    def interval(self) -> tuple[float, float]:
        return mean_interval(self.returns)

    @property
    def success_rate(self) -> float:
        return fmean(episode.success for episode in self.episodes)

    @property
    def success_interval(self) -> tuple[float, float]:
        return rate_interval(sum(episode.success for episode in self.episodes), len(self.episodes))

    @property
    def invalid_rate(self) -> float:
        """The share of turns whose reply named no action."""
        return fmean(turn.action is None for episode in self.episodes for turn in episode.turns)

    def summary(self) -> dict[str, Any]:
        names = ("mean_return", "interval", "success_rate", "success_interval", "invalid_rate")
        summary = {name: getattr(self, name) for name in names} | {"episodes": len(self.episodes)}
        task = self.episodes[0].task
        return summary | (task.breakdown(self.episodes) if task else {})

    def __repr__(self) -> str:
        low, high = self.interval
        return (
            f"mean return {self.mean_return:.4g} (95% interval {low:.4g} to {high:.4g}), success "
            f"{self.success_rate:.0%}, invalid replies {self.invalid_rate:.0%}, over {len(self.episodes)} episodes"
        )


def evaluate(
    agent: Player,
    task: Task,
    episodes: int = 200,
    seed: int = 1,
    greedy: bool = False,
    *,
    top_k: int = 0,
    top_p: float = 1.0,
) -> Evaluation:
    """Play `episodes` fresh episodes, each to its end. The same seed gives every agent the same starts."""
    check_count("episodes", episodes)
    check_count("seed", seed, least=0)
    if top_k or top_p != 1:
        if getattr(agent, "mode", "choose") == "choose":
            raise ValueError("top_k and top_p narrow the tokens of a written reply. Use mode='direct' or 'reason'.")
        agent = copy(agent)
        vars(agent)["narrowing"] = {"top_k": top_k, "top_p": top_p}
    return Evaluation(play(agent, task, evaluation_starts(task, seed, range(episodes)), greedy))


def baseline_returns(task: Task, episodes: int, seed: int) -> dict[str, float]:
    """The mean returns that a curve is judged against: exact where the task can work them out, else played."""
    count, scores = len(task.actions), {}

    def score(agent: Player, odds: Any, episodes: int = episodes) -> float:
        exact = task.exact_scores(lambda observations: np.tile(odds, (len(observations), 1)))
        if "exact_sampled_return" in exact:
            return exact["exact_sampled_return"]
        return evaluate(agent, task, episodes, seed).mean_return

    if names := task.choices(Game(task, evaluation_starts(task, seed, [0])[0]).episode.observation):
        scores["random"] = score(RandomAgent(), np.ones(count) / max(count, 1))
    if count and names is task.actions:
        best = max(range(count), key=lambda i: score(ConstantAgent(i), np.eye(count)[i], min(episodes, SHORTLIST)))
        scores[f"always {task.actions[best]}"] = score(ConstantAgent(best), np.eye(count)[best])
    scores |= {name: evaluate(expert, task, episodes, seed).mean_return for name, expert in task.experts().items()}
    return scores if task.optimum is None else scores | {"optimum": task.optimum}
