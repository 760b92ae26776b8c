"""rl.compare: from a folder of runs to curves, a table and a verdict."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from llmrl_nb.analysis.verdict import Scores, verdicts
from llmrl_nb.checks import check_name
from llmrl_nb.evaluation.intervals import NO_LIMITS, SHARE_LIMITS, mean_interval
from llmrl_nb.runs.arms import Arms, find_arms
from llmrl_nb.runs.files import write_csv
from llmrl_nb.runs.run import Run

BUDGETS = {"env_steps": "env_steps", "tokens": "tokens", "seconds": "train_seconds"}  # in metrics, and in a summary
POINTS = 200  # at which a training curve is read
NO_MERIT = ("invalid_rate", "overlong_prompts", "unscored", "tool_calls", "failed_tool_calls", "turns")  # in being high


@dataclass(repr=False)
class Comparison:
    """`table` has a row an arm, and `verdict` a sentence for each pair of arms.

    Runs that differ only in their seed make an arm. The table's `efficiency_` columns are the mean height of the
    training curve by steps, tokens or seconds, up to the budget that every run reached.
    """

    arms: Arms
    metric: str
    notes: list[str]

    @property
    def runs(self) -> pd.DataFrame:
        """A row a run."""
        rows = [
            {"arm": arm, "seed": seed} | self._row(run.summary)
            for arm, seeds in self.arms.items()
            for seed, run in seeds.items()
        ]
        efficiency = {f"efficiency_{x}": _curves(self._all(), x)[1].mean(axis=1) for x in BUDGETS}
        return pd.DataFrame(rows).assign(**efficiency)

    def _row(self, summary: Any) -> dict[str, float]:
        scores = {when: summary[when][self.metric] for when in ("before", "after")}
        scores["success_rate"] = summary["after"]["success_rate"]
        return scores | {name: summary[name] for name in BUDGETS.values()}

    @property
    def table(self) -> pd.DataFrame:
        """Means over seeds. `low` and `high` are the 95% interval of `after` across seeds, or NaN if none differ."""
        runs = self.runs.drop(columns="seed")
        groups = runs.groupby("arm", sort=False)
        is_share = self.metric.endswith("_rate") or runs["after"].equals(runs["success_rate"])
        intervals = [np.clip(mean_interval(group["after"]), *self._limits(str(arm), is_share)) for arm, group in groups]
        low, high = np.transpose(intervals)
        table = groups.mean()
        table.insert(0, "seeds", groups.size())
        table.insert(3, "low", low)
        table.insert(4, "high", high)
        return table

    def _limits(self, arm: str, is_share: bool) -> tuple[float, float]:
        """What the arm's mean score cannot pass."""
        run, *_ = self.arms[arm].values()
        with suppress(OSError, ValueError):  # a task of the user's own, or one whose files are not here
            if self.metric == "mean_return" and (limits := run.load_task().limits_of_return()):
                return limits
        return SHARE_LIMITS if is_share else NO_LIMITS

    @property
    def verdict(self) -> str:
        scores = self._scores(lambda run: self._row(run.summary)["after"])
        paid_by = self._paid_by() if self.metric.endswith("_return") else None
        all_verdicts = verdicts(scores, paid_by, lead="higher" if self.metric in NO_MERIT else "better")
        return "\n".join(map(str, all_verdicts)) or "There is one arm, and nothing to compare it with."

    def verdict_at_equal(self, spent: str = "reply_tokens") -> str:
        """The verdict on `scores_at_equal`."""
        budget, scores = self.scores_at_equal(spent)
        means = ", ".join(f"{arm} {np.mean(list(by_seed.values())):.3g}" for arm, by_seed in scores.items())
        heading = f"Reward per step by {budget:,} {spent.replace('_', ' ')}: {means}."
        return "\n".join([heading, *map(str, verdicts(scores, self._paid_by()))])

    def scores_at_equal(self, spent: str) -> tuple[float, Scores]:
        """A budget, and training's reward per step once every run has `spent` that: a column such as "steps".

        The budget is the least that any run spent, and a run's score is its mean over the last half of that.
        """
        budget = min(_column(run, spent).sum() for run in self._all())
        points = np.linspace(0.5, 1, 100) * budget

        def score(run: Run) -> float:
            updates = _column(run, spent).cumsum().searchsorted(points)
            return _column(run, "reward_per_step").iloc[updates].mean()

        return budget, self._scores(score)

    def plot(self) -> Any:
        """Each arm's mean training curve, in a band from its worst seed to its best, by steps, tokens and seconds."""
        from llmrl_nb.display.plots import plot_bands

        bands = {x: {arm: _curves(list(seeds.values()), x) for arm, seeds in self.arms.items()} for x in BUDGETS}
        return plot_bands(bands, self._all()[0].baselines)

    def save(self, folder: str | Path) -> None:
        """Write report.html, curves.png, table.csv and runs.csv."""
        folder = Path(folder).expanduser()
        write_csv(folder / "table.csv", self.table.reset_index())
        write_csv(folder / "runs.csv", self.runs)
        self.plot().savefig(folder / "curves.png")
        head = '<!doctype html><meta charset="utf-8"><title>Report</title><body style="font-family:sans-serif">'
        (folder / "report.html").write_text(head + self._repr_html_(), encoding="utf-8")

    def _all(self) -> list[Run]:
        return [run for seeds in self.arms.values() for run in seeds.values()]

    def _scores(self, score: Callable[[Run], float]) -> Scores:
        return {arm: {seed: score(run) for seed, run in seeds.items()} for arm, seeds in self.arms.items()}

    def _paid_by(self) -> dict[str, object]:
        """Each arm's rewards, their weights, and the digests of their code and values. All its seeds share those."""
        records = [run.fingerprint for run in self._all()]
        working_state = {name for record in records for name in record["state"]}
        names = [name for name in records[0]["parts"] if "task.rewards" in name and name not in working_state]
        known_to_all = [name for name in names if all(name in record["parts"] for record in records)]
        paid_by: dict[str, object] = {}
        for arm, seeds in self.arms.items():
            run = seeds[min(seeds)]
            task, parts = run.config["task"], run.fingerprint["parts"]
            paid_by[arm] = task.get("rewards"), task.get("weights"), [parts[name] for name in known_to_all]
        return paid_by

    def _lines(self) -> list[str]:
        heading = f"Scores are {self.metric}, on evaluation seeds. An interval needs two seeds whose scores differ."
        return [heading, *self.verdict.splitlines(), *self.notes]

    def _repr_html_(self) -> str:
        image = f'<img src="{self.plot().data_uri()}" alt="Training curves" style="max-width:100%">'
        table = self.table.to_html(float_format=_short, na_rep="-", index_names=False, border=0)
        return image + table + "".join(f"<p>{escape(line)}</p>" for line in self._lines())

    def __repr__(self) -> str:
        return "\n".join([self.table.to_string(float_format=_short, na_rep="-", index_names=False), "", *self._lines()])


def compare(folder: str | Path, metric: str = "mean_return") -> Comparison:
    """Compare the finished runs under `folder`. `metric` is a figure in their summaries' `after`."""
    arms, notes = find_arms(Path(folder).expanduser())
    comparison = Comparison(arms, metric, notes)
    for run in comparison._all():
        after = (run.summary or {})["after"]
        check_name(f"metric for {run.path}", metric, [name for name in after if isinstance(after[name], int | float)])
    return comparison


def _curves(runs: list[Run], x: str) -> tuple[Any, Any]:
    """Points from 0 to the budget that every run reached, and the training return at each, as [runs, points]."""
    spent = ((run.summary or {})[BUDGETS[x]] for run in runs)
    points = np.linspace(0, min(filter(None, spent), default=0), POINTS)  # a small baseline has no tokens
    curves = np.full((len(runs), POINTS), np.nan)
    for row, run in enumerate(runs):
        known = run.metrics.reindex(columns=[x, "mean_return"]).dropna()
        if known[x].any():
            curves[row] = np.interp(points, known[x], known["mean_return"])
    return points, curves


def _column(run: Run, name: str) -> pd.Series:
    metrics = run.metrics
    check_name("metric", name, metrics.columns)
    return metrics[name]


def _short(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"
