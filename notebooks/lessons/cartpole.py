"""Lesson 01's figures and bookkeeping: a small network as an agent, and the charts of the reader's loop."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

import llmrl_nb as rl
from lessons.shared.charts import BLUE, ORANGE, Plot, count_along, legend, line_chart
from lessons.shared.scores import saved_run
from llmrl_nb.course import home

STEPS_TO_A_FALL = 60
EPISODES_FOR_PROMPTS = 32
LAST_BATCHES = 5  # a curve's height is the mean of so many, since one batch is noisy


def draw_blame_by_discount(discounted_returns: Callable[..., Tensor], gammas: Sequence[float]) -> Plot:
    rewards = [0.0] * (STEPS_TO_A_FALL - 1) + [-1.0]
    curves = {f"gamma = {gamma:g}": discounted_returns(rewards, gamma) for gamma in gammas}
    return line_chart(curves, xlabel="step t", ylabel="discounted return $G_t$")


def draw_whitening() -> Plot:
    """Made-up inputs with two numbers each, before and after they are whitened."""
    generator = np.random.default_rng(0)
    leans = np.repeat([-1, 1], 20)
    inputs = np.array([1.0, 1.0]) + np.outer(leans, [0.03, -0.03]) + generator.normal(0, 0.015, (len(leans), 2))
    sizes, directions = np.linalg.eigh(inputs.T @ inputs / len(inputs))
    whitened = inputs @ directions @ np.diag(sizes**-0.5) @ directions.T

    figure = Plot(7.5, 3)
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, points, title in zip(
        panels, (inputs, whitened), ("Made-up inputs of a layer", "The same, whitened"), strict=True
    ):
        for lean, name, colour in ((-1, "leaning left", BLUE), (1, "leaning right", ORANGE)):
            axes.scatter(*points[leans == lean].T, s=10, color=colour, label=name)
            axes.plot(*np.transpose([[0, 0], points[leans == lean].mean(axis=0)]), color=colour, linewidth=1)
        axes.set(title=title, xlabel="first number", aspect="equal")
    panels[0].set_ylabel("second number")
    legend(panels[1])
    return figure


class NetworkAgent:
    """A network from a state's numbers to a logit for each action."""

    def __init__(self, network: torch.nn.Module) -> None:
        self.network = network

    def act(self, task: rl.Task, episodes: Sequence[rl.Episode], greedy: bool = False) -> list[rl.Turn]:
        actions = self._policy(episodes).sample().tolist()
        return [rl.Turn(episode.observation, action) for episode, action in zip(episodes, actions, strict=True)]

    def score(self, turns: Sequence[rl.Turn]) -> SimpleNamespace:
        policy, actions = self._policy(turns), torch.tensor([turn.action for turn in turns])
        return SimpleNamespace(log_probs=policy.log_prob(actions), entropy=policy.entropy())

    def _policy(self, holders: Sequence[rl.Episode | rl.Turn]) -> Any:
        states = torch.tensor(np.array([holder.observation for holder in holders]))
        return torch.distributions.Categorical(logits=self.network(states))


@torch.no_grad()
def hidden_vectors(agent: rl.Agent, task: rl.Task, seed: int) -> Tensor:
    """[prompts, width]: the last hidden vector of each different prompt that the agent meets in a few episodes."""
    episodes = rl.play(agent, task, EPISODES_FOR_PROMPTS, seed)
    prompts = list(dict.fromkeys(turn.prompt_ids for episode in episodes for turn in episode.turns))
    return agent.model.read(prompts, tails=[1] * len(prompts)).hidden.float()


def plot_loops(curves: Mapping[str, Sequence[float]]) -> Plot:
    """Each loop's mean return by update, beside the baselines that a saved run measured."""
    baselines = saved_run(home() / "data/runs/cartpole_wording/words").baselines
    from_one = {name: dict(enumerate(curve, start=1)) for name, curve in curves.items()}
    return line_chart(from_one, style=".-", baselines=baselines, xlabel="update", ylabel="mean return")


def compare_wordings(study: Path, mlp_batches: Any) -> tuple[Plot, pd.DataFrame]:
    """The saved runs beside the reader's MLP: their curves, and how each stood once all had taken equal steps."""
    runs = {f"language model, {wording}": saved_run(study / wording).metrics for wording in ("words", "numbers")}
    runs["your MLP, numbers"] = pd.DataFrame(
        {"env_steps": mlp_batches.env_steps, "mean_return": mlp_batches.mean_returns}
    )
    equal_steps = min(metrics["env_steps"].max() for metrics in runs.values())
    curves, rows = {}, {}
    for name, metrics in runs.items():
        returns = metrics.set_index("env_steps")["mean_return"].dropna()  # no episode ends in some batches
        curves[name] = returns.rolling(LAST_BATCHES, min_periods=1).mean()
        so_far = metrics[metrics["env_steps"] <= max(equal_steps, metrics["env_steps"].min())]
        last = so_far.iloc[-1]
        rows[name] = {
            "steps": f"{last['env_steps']:,.0f}",
            "seconds": f"{last['seconds']:,.0f}" if "seconds" in last else "not timed",
            f"mean return, last {LAST_BATCHES} batches": f"{curves[name].asof(last['env_steps']):.0f}",
        }
    figure = line_chart(curves, xlabel="environment steps", ylabel="mean return")
    (axes,) = figure.axes
    axes.axvline(equal_steps, color="#666666", linestyle=":", label="equal steps")
    count_along(axes)
    legend(axes)
    return figure, pd.DataFrame(rows).T
