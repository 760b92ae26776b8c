"""Lesson 06's figures and tables, and a problem of the reader's own."""

import json
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from IPython.display import HTML
from torch import Tensor

import llmrl_nb as rl
from lessons.shared.charts import BLUE, ORANGE, Plot, legend, line_chart
from lessons.shared.pages import as_columns, as_text
from lessons.shared.scores import Score
from llmrl_nb.course import home
from llmrl_nb.tasks.gsm8k import is_correct

Interval = Callable[[Tensor, Tensor], tuple[Any, Any]]  # the reader's paired_interval
Losses = Mapping[str, Sequence[Tensor]]  # for each model, what the reader's points_lost returned
DIGITS = {"strict": "paid", "lenient": "correct"}  # where an evaluation's summary has each grader's verdicts


def reply_of(episode: rl.Episode) -> str:
    return "".join(turn.reply for turn in episode.turns)


def has_the_line(reply: str) -> bool:
    """Whether it ends with #### and a number, right or wrong."""
    return bool(re.search(r"^ *####[ $]*-?[\d,.]*\d\s*\Z", reply, re.MULTILINE))


def by_problem(score: Score, grader: str) -> Tensor:
    """[problems]: the share of each one's replies that the grader accepts, in the order of the problems' numbers."""
    accepted = pd.Series([digit == "1" for digit in score[DIGITS[grader]]], index=score["numbers"])
    return torch.tensor(accepted.groupby(level=0).mean().tolist())


def score_table(scores: Mapping[str, Score]) -> pd.DataFrame:
    rows = {
        name: {f"right by the {grader} grader": by_problem(score, grader).mean().item() for grader in DIGITS}
        | {"cut off": 1 - score["finished_rate"]}
        for name, score in scores.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").map("{:.1%}".format)


def gain_table(stages: Mapping[str, tuple[Score, Score]], paired_interval: Interval) -> pd.DataFrame:
    """`stages` holds the evaluations before and after each."""
    rows: dict[str, dict[str, str]] = {}
    for name, (before, after) in stages.items():
        if (before["numbers"], before["problems"]) != (after["numbers"], after["problems"]):
            raise ValueError("A gain is paired by problem. Give two evaluations of one task, with the same seed.")
        rows[name] = {
            f"{grader} grader": in_points(*paired_interval(by_problem(before, grader), by_problem(after, grader)))
            for grader in DIGITS
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("gain from")


def cause_table(losses: Losses, paired_interval: Interval) -> pd.DataFrame:
    """A gain is a fall in a loss, so the later model's loss comes first."""
    causes = ("better arithmetic", "sharpening", "format")
    gains = {
        cause: in_points(*paired_interval(after, before))
        for cause, before, after in zip(causes, *losses.values(), strict=True)
    }
    return pd.DataFrame({"points": gains}).rename_axis("gain from")


def in_points(low: float, high: float) -> str:
    """A gain, from its interval."""
    verdict = "a clear gain" if low > 0 else "a clear loss" if high < 0 else "no clear change"
    gain = (low + high) / 2
    return f"{100 * gain:+.1f} ({100 * low:+.1f} to {100 * high:+.1f}), {verdict}"


def draw_losses(losses: Losses) -> Plot:
    """For each model, a bar for each loss, and one for the points that are left."""
    points = {name: [100 * loss.mean().item() for loss in three_losses] for name, three_losses in losses.items()}
    table = pd.DataFrame(points, index=["lost to arithmetic", "lost to sampling", "lost to format"])
    table.loc["left: the strict score"] = 100 - table.sum()
    figure = Plot(8, 2.8)
    axes = figure.add_subplot(xlabel="points, out of 100")
    for offset, name, colour in zip((-0.2, 0.2), table, (ORANGE, BLUE), strict=True):
        bars = axes.barh(np.arange(len(table)) + offset, table[name], height=0.4, color=colour, label=name)
        axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.set_yticks(range(len(table)), table.index)
    axes.invert_yaxis()
    legend(axes)
    return figure


def draw_sharpening_and_teaching(problems: int = 1000, most_tries: int = 256) -> Plot:
    """pass@k of made-up models. A problem's chance of a right reply is the sigmoid of a random number."""
    log_odds = -2 + 2.5 * torch.randn(problems, 1, generator=torch.Generator().manual_seed(0))
    models = {"before training": log_odds, "sharpened": 2.5 * (log_odds + 1.2), "taught": log_odds + 1}
    tries = np.geomspace(1, most_tries, 30)
    curves = {name: 1 - np.mean((1 - odds.sigmoid().numpy()) ** tries, axis=0) for name, odds in models.items()}
    xlabel = "k, the number of tries"
    return line_chart(curves, tries, xscale="log", xlabel=xlabel, ylabel="pass@k", ylim=(0, 1), title="Made-up models")


def one_problem(task: rl.Task, question: str, answer: float | str, folder: Path) -> rl.Task:
    """A task with the same grader, instruction and token limit, whose only test problem is this one."""
    shutil.copytree(home() / "data/practice", folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    (folder / "test.jsonl").write_text(json.dumps({"question": question, "answer": answer}), encoding="utf-8")
    same = ("system_prompt", "reply_tokens", "calculator", "stepwise", "stop", "max_steps")
    return type(task)(data_dir=folder, **{option: task.settings[option] for option in same})


def side_by_side(attempts: Mapping[str, Sequence[rl.Episode]], first: int) -> HTML:
    """A column of replies for each model, each under both graders' verdicts."""
    columns = []
    for name, episodes in attempts.items():
        columns.append("".join(_with_verdicts(name, episode) for episode in episodes[:first]))
    return HTML(as_columns(columns))


def _with_verdicts(writer: str, episode: rl.Episode) -> str:
    reply = reply_of(episode)
    strict = "right" if episode.success else "wrong"
    lenient = "right" if is_correct(reply, episode.row["answer"]) else "wrong"
    return f"<p><b>{writer}</b>: strictly {strict}, leniently {lenient}</p>{as_text(reply)}"
