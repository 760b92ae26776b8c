"""Tasks put a world into words, and words back into actions. Nothing here imports torch."""

from typing import Any

from llmrl_nb.checks import check_name
from llmrl_nb.tasks.babyai import BabyAI
from llmrl_nb.tasks.base import Task
from llmrl_nb.tasks.blackjack import Blackjack
from llmrl_nb.tasks.cartpole import CartPole

__all__ = ["Task", "make_task"]

TASKS: dict[str, type[Task]] = {task.name: task for task in (BabyAI, Blackjack, CartPole)}


def make_task(name: str, **options: Any) -> Task:
    """A built-in task, "babyai", "blackjack" or "cartpole". Options are keywords."""
    check_name("task", name, TASKS)
    return TASKS[name](**options)
