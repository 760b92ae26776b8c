"""Callbacks: code that the training loop calls at fixed moments, to watch it, add metrics or stop it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from llmrl_nb.episodes import Episode
from llmrl_nb.learning.algorithms import Algorithm
from llmrl_nb.runs.run import Run
from llmrl_nb.tasks import Task


@dataclass
class Training:
    """A training in progress, as a callback sees it."""

    run: Run
    agent: Any  # an Agent, or a small learner
    task: Task  # the one in play, which may be a copy of the one that was given, or a curriculum's stage
    algorithm: Algorithm
    update: int = 0  # how many updates are done
    episodes: list[Episode] = field(default_factory=list)  # those of the latest update
    metrics: dict[str, Any] = field(default_factory=dict)  # the latest update's row. A callback may add numbers
    stopping: bool = False

    def stop(self) -> None:
        """Make this update the last, or from `on_record` the next. The run is then evaluated and finished as usual."""
        self.stopping = True


class Callback:
    """Code that the training loop calls at fixed moments.

    Write the methods that you need. A plain function of the training serves as `on_update` alone.
    """

    def on_start(self, training: Training) -> None:
        """Before the warm start and the first evaluation, or just after a run has been resumed."""

    def on_episodes(self, training: Training) -> None:
        """An update's episodes have been played, and the weights have not yet moved."""

    def on_update(self, training: Training) -> None:
        """The weights have moved. This is the moment to add to `training.metrics`, or to call `training.stop()`."""

    def on_record(self, training: Training) -> None:
        """The update's row is in the run folder. Use this to show or send it, and leave the agent alone."""

    def on_end(self, training: Training) -> None:
        """The training is over, whether it finished, was interrupted or failed."""


@dataclass
class _Function(Callback):
    function: Callable[[Training], object]

    def on_update(self, training: Training) -> None:
        self.function(training)


def as_callbacks(given: Iterable[Any]) -> list[Callback]:
    if isinstance(given, Callback) or callable(given):
        given = [given]
    callbacks = []
    for each in given:
        if isinstance(each, type) or not (isinstance(each, Callback) or callable(each)):
            raise TypeError(
                f"A callback is a function of the training, or an rl.Callback() with brackets, not {each!r}."
            )
        callbacks.append(each if isinstance(each, Callback) else _Function(each))
    return callbacks
