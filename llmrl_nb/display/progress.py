"""A progress bar with the time left, warnings as they arise and, in a notebook, a curve that grows as training goes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from IPython.display import HTML, display
from tqdm import tqdm

from llmrl_nb.analysis.diagnosis import diagnose
from llmrl_nb.display.kernel import kernel
from llmrl_nb.display.plots import plot
from llmrl_nb.runs.run import Run

REDRAW_SECONDS = 4


@contextmanager
def showing_progress(run: Run) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yields a function that takes each row of metrics. Each cause that `diagnose` finds is told once."""
    total, told = run.config["train"]["updates"], set()

    def warn(say: Callable[[str], None]) -> None:
        for finding in diagnose(run):
            if finding.cause not in told:
                told.add(finding.cause)
                say(f"After update {len(run.metrics)}: {finding}")

    if not kernel():
        with tqdm(total=total, initial=len(run.metrics), unit="update") as bar:

            def advance(row: dict[str, Any]) -> None:
                bar.set_postfix(mean_return=row["mean_return"], refresh=False)
                bar.update()
                warn(bar.write)

            yield advance
        return
    # Plain outputs, updated in place: unlike widgets, they work while the cell is busy and survive saving.
    line, curve = display(_bar(run, total), display_id=True), display(plot(run), display_id=True)
    drawn = time.monotonic()

    def redraw(_: dict[str, Any]) -> None:
        nonlocal drawn
        line.update(_bar(run, total))
        warn(print)
        if time.monotonic() - drawn > REDRAW_SECONDS:
            curve.update(plot(run))
            drawn = time.monotonic()

    try:
        yield redraw
    finally:
        line.update(_bar(run, total))
        curve.update(plot(run))


def _bar(run: Run, total: int) -> HTML:
    metrics = run.metrics
    done, text = len(metrics), "starting"
    if done:
        seconds = metrics["seconds"]
        text = f"{tqdm.format_interval(seconds.iloc[-1])} of training"
        if done < total:
            pace = seconds.diff().tail(5).mean() if done > 1 else seconds.iloc[0]
            text += f", about {tqdm.format_interval(pace * (total - done))} left"
        elif not run.finished:
            text += ", evaluating"
    return HTML(f'<progress value="{done}" max="{max(total, 1)}"></progress> update {done} of {total}: {text}')
