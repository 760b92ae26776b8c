"""A curriculum: the first updates of a run, spent on easier forms of its task."""

from collections.abc import Mapping, Sequence
from typing import Any

from llmrl_nb.checks import check_number
from llmrl_nb.tasks import Task


class Stages:
    """Each stage is a `share` of the updates, and the options in which its task differs from `goal`."""

    def __init__(self, goal: Task, curriculum: Sequence[Mapping[str, Any]] = (), updates: int = 0) -> None:
        self.goal = goal
        self.ends: list[tuple[int, Task]] = []
        spent = 0.0
        for stage in curriculum or ():
            if not (isinstance(stage, Mapping) and "share" in stage):
                raise ValueError(
                    f"A curriculum is a list such as [{{'share': 0.3, 'level': 'goto'}}], not {curriculum}."
                )
            options = dict(stage)
            check_number("A stage's share", stage["share"], zero=False)
            spent += options.pop("share")
            if spent >= 1:
                raise ValueError("The curriculum leaves no updates for the task itself. Keep its shares' sum below 1.")
            self.ends.append((int(spent * updates + 1e-9), type(goal)(**goal.settings | options)))

    def task(self, update: int) -> Task:
        """The task of `update`, counted from 0."""
        return next((task for end, task in self.ends if update < end), self.goal)
