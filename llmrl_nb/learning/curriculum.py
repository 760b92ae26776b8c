"""A curriculum: the first updates of a run, spent on easier forms of its task."""

from collections.abc import Mapping, Sequence
from typing import Any

from llmrl_nb.checks import check_count
from llmrl_nb.tasks import Task


class Stages:
    """Each stage is a number of `updates`, and the options in which its task differs from `goal`."""

    def __init__(self, goal: Task, curriculum: Sequence[Mapping[str, Any]] = ()) -> None:
        self.goal = goal
        self.ends: list[tuple[int, Task]] = []
        end = 0
        for stage in curriculum or ():
            if not (isinstance(stage, Mapping) and "updates" in stage):
                raise ValueError(
                    f"A curriculum is a list such as [{{'updates': 5, 'level': 'goto'}}], not {curriculum}."
                )
            options = dict(stage)
            check_count("A stage's updates", stage["updates"])
            end += options.pop("updates")
            self.ends.append((end, type(goal)(**goal.settings | options)))

    def task(self, update: int) -> Task:
        """The task of `update`, counted from 0."""
        return next((task for end, task in self.ends if update < end), self.goal)
