"""Lesson 13's figures and verdicts. A `Curve` has a row for each stage of a training, with the columns of `PANELS`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import torch
from torch import Tensor

import llmrl_nb as rl
from lessons.shared.charts import Plot, legend, line_chart, panel_chart
from lessons.shared.diagrams import PALE_BLUE, PALE_GREY, PALE_ORANGE, canvas, flow_chart
from lessons.shared.scores import prompt_of, saved_run
from llmrl_nb.course import home
from llmrl_nb.runs.run import Run

Curve: TypeAlias = pd.DataFrame

SAVED_RUN = "data/runs/kl_penalties/none"
KL = "reply_kl"
PANELS = {"learned_reward": "The learned reward", "judge": "The judge's score", "fluency": "Fluency"}
# The least falls from a peak that count. They are well beyond what sampling the same policy twice gives.
CLEAR_FALLS = {"judge": 2.0, "fluency": 0.1}


def draw_preference_routes() -> Any:
    """From pairs to a better policy, with and without a reward model."""
    axes = canvas(10, 2.9)
    boxes = (
        (1.0, 1.45, "The policy writes\nseveral replies\nto each prompt", PALE_GREY),
        (3.4, 1.45, "A judge says which\nreply of each pair\nis better", PALE_ORANGE),
        (6.0, 1.95, "A reward model\nlearns to predict\nthe judge", PALE_GREY),
        (8.8, 2.45, "Best-of-n: sample n,\nand keep its favourite", PALE_BLUE),
        (8.8, 1.45, "RLHF: train the policy\non its reward", PALE_BLUE),
        (8.8, 0.45, "DPO: train the policy\non the pairs themselves", PALE_BLUE),
    )
    flow_chart(axes, boxes, [(0, 1), (1, 2), (2, 3), (2, 4), (1, 5)], width=1.9, height=0.82)
    return axes.figure


def draw_preference_loss(bradley_terry_loss: Callable[[Tensor, Tensor], Tensor]) -> Plot:
    margins = torch.linspace(-5, 5, 101)
    losses = [bradley_terry_loss(margin[None], torch.zeros(1)).item() for margin in margins]
    panels = {"The chance that the chosen reply wins": {"": margins.sigmoid()}, "Your loss": {"": losses}}
    return panel_chart(panels, margins.tolist(), xlabel="chosen reward minus rejected reward")


def draw_policies_by_penalty(policies: Mapping[str, Tensor], rewards: Tensor) -> Plot:
    """A panel for each policy, with a bar for each reply."""
    figure = Plot(10, 2.2)
    for axes, (title, probabilities) in zip(
        figure.subplots(1, len(policies), sharey=True), policies.items(), strict=True
    ):
        axes.bar([f"{reward:g}" for reward in rewards], probabilities)
        axes.set(title=title, xlabel="the reply's reward", ylim=(0, 1))
    figure.axes[0].set_ylabel("probability")
    return figure


def curve_of(run: Run) -> Curve:
    """The updates at which the lesson's callback measured the policy."""
    return run.metrics[[KL, *PANELS]].dropna().reset_index(drop=True)


def what_fell(curve: Curve) -> list[str]:
    """The measures that ended clearly below their peak, while the learned reward rose from there."""
    last = curve.iloc[-1]
    peaks = {name: curve.loc[curve[name].idxmax()] for name in CLEAR_FALLS}
    return [
        name
        for name, peak in peaks.items()
        if peak[name] - last[name] > CLEAR_FALLS[name] and last["learned_reward"] > peak["learned_reward"]
    ]


def describe_start(measures: Mapping[str, float]) -> str:
    """For the untrained policy, which no curve holds: a callback is first called after an update."""
    return "\n".join(f"{title} begins at {measures[name]:.2f}." for name, title in PANELS.items())


def describe(curve: Curve) -> str:
    last = curve.iloc[-1]
    lines = [
        f"{title} peaked at {curve[name].max():.2f} and ended at {last[name]:.2f}." for name, title in PANELS.items()
    ]
    fallen = " and ".join(PANELS[name].lower() for name in what_fell(curve))
    verdict = f"That is over-optimisation: the learned reward rose while {fallen} fell."
    return "\n".join([*lines, verdict if fallen else "That shows no clear over-optimisation."])


def print_replies(run: Run) -> None:
    print("\nReplies to test prompts, after training:")
    for episode in run.episodes("after"):
        print(f"  {prompt_of(episode)} … {episode.turns[0].reply!r}")


def this_or_a_saved_run(run: Run) -> Run:
    """One that was over-optimised. Says which of the two it returns."""
    print(f"Your run:\n{describe(curve_of(run))}")
    if what_fell(curve_of(run)):
        return run
    saved = saved_run(home() / SAVED_RUN)
    print(f"\nSo the cells below show a saved run instead:\n{describe(curve_of(saved))}")
    return saved


def saved_curves(folder: Path) -> dict[str, Curve]:
    """For each KL penalty of a sweep, the mean over its seeds."""
    arms = rl.compare(folder).arms
    by_penalty = {next(iter(seeds.values())).config["algorithm"]["kl"]: seeds.values() for seeds in arms.values()}
    return {
        f"β = {penalty:g}": pd.concat(map(curve_of, runs)).groupby(level=0).mean()
        for penalty, runs in sorted(by_penalty.items())
    }


def plot_against_kl(curves: Mapping[str, Curve]) -> Plot:
    """A large dot marks the end of each curve."""
    figure = Plot(11, 3.2)
    for axes, (column, title) in zip(figure.subplots(1, len(PANELS)), PANELS.items(), strict=True):
        for name, curve in curves.items():
            (line,) = axes.plot(curve[KL], curve[column], ".-", label=name)
            axes.plot(curve[KL].iloc[-1], curve[column].iloc[-1], "o", color=line.get_color(), markersize=9)
        axes.set(title=title, xlabel="KL from the reference policy")
        axes.grid(alpha=0.3)
    legend(axes)
    return figure


def plot_agreement(judge_scores: Tensor, rewards: Tensor) -> Plot:
    labels = {"xlabel": "the judge's score", "ylabel": "the learned reward"}
    return line_chart({"": rewards}, judge_scores.tolist(), style=".", **labels)


def win_table(judge_scores: Mapping[str, Tensor], starting_scores: Tensor) -> pd.DataFrame:
    """Each tensor has a score for each test prompt. A tie is no win."""
    rows = {}
    for name, scores in judge_scores.items():
        wins = (scores > starting_scores).numpy()
        rows[name] = {
            "wins": f"{wins.sum()} of {len(wins)}",
            "win rate": f"{wins.mean():.0%}",
            "95% interval": "{:.0%} to {:.0%}".format(*rl.mean_interval(wins, limits=(0, 1))),
        }
    return pd.DataFrame(rows).T
