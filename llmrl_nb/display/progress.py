"""A progress bar with the time left, warnings as they arise and, in a notebook, a curve that grows as training goes."""

import time
import warnings

from IPython.display import HTML, display
from tqdm import tqdm

from llmrl_nb.analysis.diagnosis import diagnose
from llmrl_nb.display.kernel import kernel
from llmrl_nb.display.plots import plot
from llmrl_nb.runs.run import Run
from llmrl_nb.training.callbacks import Callback, Training

REDRAW_SECONDS = 4


class ShowProgress(Callback):
    """Each cause that `diagnose` finds is told once.

    A notebook gets plain outputs, updated in place: unlike widgets, they work in a busy cell and survive saving.
    """

    def on_start(self, training: Training) -> None:
        run = training.run
        self.causes_told: set[str] = set()
        updates = run.config["train"]["updates"]
        self.in_terminal = tqdm(total=updates, initial=training.update, unit="update", disable=bool(kernel()))
        if kernel():
            self.bar, self.curve = display(_bar(run), display_id=True), display(plot(run), display_id=True)
            self.drawn_at = time.monotonic()

    def on_record(self, training: Training) -> None:
        self.in_terminal.set_postfix(mean_return=training.metrics["mean_return"], refresh=False)
        self.in_terminal.update()
        self._redraw(training.run, REDRAW_SECONDS)
        for finding in diagnose(training.run):
            if finding.cause not in self.causes_told:
                self.causes_told.add(finding.cause)
                tqdm.write(f"After update {training.update}: {finding}")

    def on_end(self, training: Training) -> None:
        self.in_terminal.close()
        self._redraw(training.run, 0)

    def _redraw(self, run: Run, pause: float) -> None:
        """The curve is slow to draw, so it waits until `pause` seconds have passed."""
        if not kernel():
            return
        self.bar.update(_bar(run))
        if time.monotonic() - self.drawn_at >= pause:
            self.curve.update(plot(run))
            self.drawn_at = time.monotonic()


class TellOfTies(Callback):
    """Says so, once, when no episode of an update scored differently from the others of its group."""

    has_told = False

    def on_update(self, training: Training) -> None:
        has_other_signal = "imitation_share" in training.metrics or training.algorithm.has_teacher
        if self.has_told or has_other_signal or training.metrics.get("zero_advantage") != 1:
            return
        self.has_told = True
        message = (
            f"In update {training.update} every group tied, so its rewards taught nothing. Any penalty or entropy "
            "bonus still applies. If this goes on, and the task is not solved, rl.diagnose(run) looks for the cause."
        )
        if kernel():  # where a warning would show a path and a line of this file
            print(message)
        else:
            warnings.warn(message, stacklevel=1)


def _bar(run: Run) -> HTML:
    metrics, total = run.metrics, run.config["train"]["updates"]
    done, text = len(metrics), "starting"
    if done:
        seconds = metrics["seconds"]
        text = f"{tqdm.format_interval(seconds.iloc[-1])} of training"
        if done < total and not run.finished:
            pace = seconds.diff().tail(5).mean() if done > 1 else seconds.iloc[0]
            text += f", about {tqdm.format_interval(pace * (total - done))} left"
        elif not run.finished:
            text += ", evaluating"
    return HTML(f'<progress value="{done}" max="{max(total, 1)}"></progress> update {done} of {total}: {text}')
