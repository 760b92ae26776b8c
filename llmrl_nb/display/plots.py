"""Learning curves."""

import base64
import io
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from llmrl_nb.checks import check_name
from llmrl_nb.runs.folder import shown
from llmrl_nb.runs.run import Run

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe and Ito's
LABELS = {"env_steps": "environment steps", "seconds": "seconds of training", "tokens": "prompt and reply tokens"}
BASELINE_STYLES = (":", "--", "-.")
RETURNS = ("mean_return", "validation_return")


class Plot(Figure):
    """A matplotlib figure that shows itself in a notebook, once, with no help from pyplot."""

    def __init__(self, width: float = 7.5, height: float = 3.2) -> None:
        super().__init__(figsize=(width, height), dpi=90, layout="constrained")

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()

    def _repr_html_(self) -> None:
        return None

    def data_uri(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self._repr_png_()).decode()


def plot(
    runs: Run | str | Path | Sequence[Run] | Mapping[str, Run], y: str = "mean_return", x: str = "env_steps"
) -> Plot:
    """One run's training curve, or several (a dict names them). `x` and `y` are columns of `run.metrics`."""
    runs = _by_name(runs)
    first, *others = runs.values()
    tables = [run.metrics for run in runs.values()]
    tasks = dict.fromkeys(run.config["task"]["name"] for run in runs.values())
    columns = [y]
    # Under a fixed horizon the quick episodes end first, which bends the return's curve.
    # Reward per step is fair, and so is the return in validation.
    is_bent = y == "mean_return" and all(run.config["algorithm"].get("horizon") for run in runs.values())
    if is_bent and all("reward_per_step" in table and table["reward_per_step"].nunique() > 1 for table in tables):
        is_validated = all("validation_return" in table for table in tables)
        columns = ["reward_per_step", "validation_return" if is_validated else y]

    figure = Plot(5 + 2.5 * len(columns))
    for place, column in enumerate(columns, start=1):
        axes = figure.add_subplot(1, len(columns), place)
        for (name, run), table, colour in zip(runs.items(), tables, cycle(COLOURS)):
            for asked in (x, y) if len(table) else ():
                check_name("metric", asked, table.columns)
            known = table.reindex(columns=[x, column]).dropna()
            label = f"{name} ({run.config['task']['name']})" if len(tasks) > 1 else name
            axes.plot(*known.to_numpy().T, ".-", color=colour, label=_label(label))
        if column in RETURNS and y == "mean_return" and not others and x in (*LABELS, "update"):
            _add_evaluations(axes, first.summary, tables[0], x)
        baselines = first.baselines if len(tasks) == 1 and column in RETURNS else {}
        dress(axes, x, column, baselines, legend=place == len(columns))
    figure.axes[0].set_title(", ".join(tasks), parse_math=False)
    return figure


def _by_name(runs: Any) -> Mapping[str, Run]:
    if isinstance(runs, str | Path):
        runs = Run(runs)
    if isinstance(runs, Run):
        return {runs.config["algorithm"]["name"]: runs}
    if not runs:
        raise ValueError("There are no runs to plot. Give at least one.")
    if isinstance(runs, Mapping):
        return runs
    runs = list(runs)
    by_short_name = {"/".join(run.path.parts[-3:]): run for run in runs}
    return by_short_name if len(by_short_name) == len(runs) else {shown(run.path): run for run in runs}


def _add_evaluations(axes: Axes, summary: Any, metrics: Any, x: str) -> None:
    """A score with no interval has no bar."""
    if not summary or metrics.empty:
        return
    scores = [[summary[when]["mean_return"], *summary[when]["interval"]] for when in ("before", "after")]
    means, *ends = np.array(scores, dtype=float).T
    start = metrics[x].iloc[0] - metrics["steps"].iloc[0] if x == "env_steps" else 0  # after any warm start
    label = "held-out episodes, before and after"
    axes.errorbar([start, metrics[x].iloc[-1]], means, abs(ends - means), fmt="D", color=COLOURS[1], label=label)


def plot_bands(bands: Mapping[str, Mapping[str, tuple[Any, Any]]], baselines: Mapping[str, float]) -> Plot:
    """A panel for each x. `bands[x][arm]` is (points, curves [seeds, points])."""
    figure = Plot(11.5, 3.3)
    panels = figure.subplots(1, len(bands), sharey=True)
    for axes, (x, arms) in zip(panels, bands.items(), strict=True):
        for (arm, (points, curves)), colour in zip(arms.items(), cycle(COLOURS)):
            axes.plot(points, curves.mean(axis=0), color=colour, label=_label(arm))
            axes.fill_between(points, curves.min(axis=0), curves.max(axis=0), color=colour, alpha=0.2, linewidth=0)
        dress(axes, x, "mean_return", baselines, legend=axes is panels[-1])
        axes.label_outer()
    return figure


def dress(axes: Axes, x: str, y: str, baselines: Mapping[str, float], legend: bool = True) -> None:
    """Add the baselines, the axis labels and the legend. A dollar sign in a name is text."""
    for (name, value), style in zip(baselines.items(), cycle(BASELINE_STYLES)):
        axes.axhline(value, color="#666666", linestyle=style, linewidth=1, label=f"{name} ({value:.3g})")
    axes.set_xlabel(LABELS.get(x, x.replace("_", " ")), parse_math=False)
    axes.set_ylabel(y.replace("_", " "), parse_math=False)
    axes.locator_params(axis="x", nbins=5, integer=True)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    if legend:
        for text in axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False).get_texts():
            text.set_parse_math(False)


def _label(name: object) -> str:
    """matplotlib leaves a label out of the legend if it starts with an underscore."""
    return f" {name}" if str(name).startswith("_") else str(name)
