"""Lesson 06's saved study: a long training and the untrained model, on GSM8K's test set."""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import numpy as np

import llmrl_nb as rl
from lessons.shared.charts import BLUE, ORANGE, Plot, legend
from lessons.shared.scores import saved_run, score_of
from lessons.word_problems import by_problem, in_points

TRIES = 8  # sampled replies to each problem, in the arms that measure pass@k
WAYS = {"sampled": "a sampled reply", "greedy": "the best guess", "8_tries": "any of 8 tries"}  # by their arms' names


class LongRun:
    def __init__(self, untrained_folder: Path, trained_folder: Path) -> None:
        arms = {
            "untrained": {way: untrained_folder / f"untrained_{way}" for way in WAYS},
            "trained": {way: trained_folder / f"test_{way}" for way in WAYS},
        }
        self.shares = {  # of each problem's replies that are right
            model: {way: by_problem(score_of(saved_run(arm)), "lenient").numpy() for way, arm in folders.items()}
            for model, folders in arms.items()
        }

    def gains(self) -> str:
        """A problem counts as solved if any of its replies is right."""
        lines = []
        for way, title in WAYS.items():
            before, after = ((self.shares[model][way] > 0).astype(float) for model in ("untrained", "trained"))
            lines.append(f"The gain in points for {title} is {in_points(*rl.mean_interval(after - before))}.")
        return "\n".join(lines)

    def plot(self, pass_at_k: Callable[[int, int, int], float]) -> Plot:
        """`pass_at_k(n, c, k)` is the reader's estimator for one problem. Each curve is its mean over the problems."""
        figure = Plot(9, 2.8)
        bars = figure.add_subplot(1, 2, 1, ylabel="problems solved", ylim=(0, 0.6))
        curves = figure.add_subplot(1, 2, 2, xlabel="k, the number of tries", ylabel="pass@k", ylim=(0, 0.6))
        tries = range(1, TRIES + 1)
        for offset, colour, (model, shares) in zip((-0.2, 0.2), (ORANGE, BLUE), self.shares.items(), strict=True):
            heights = [shares["sampled"].mean(), shares["greedy"].mean()]
            bars.bar_label(bars.bar(np.arange(2) + offset, heights, width=0.4, color=colour), fmt="%.2f")
            counts = [round(TRIES * share) for share in shares["8_tries"]]
            curve = [fmean(pass_at_k(TRIES, right, k) for right in counts) for k in tries]
            curves.plot(tries, curve, "o-", color=colour, label=model)
        bars.set_xticks(range(2), [WAYS["sampled"], WAYS["greedy"]])
        legend(curves)
        return figure
