"""The names and the types of the settings. They are read from the annotations of the code that takes them."""

import inspect
from collections.abc import Iterator
from functools import cache
from typing import Any, get_type_hints

from llmrl_nb.runs.settings import SECTIONS
from llmrl_nb.settings.files import load, once_each, where
from llmrl_nb.settings.values import block
from llmrl_nb.tasks import TASKS, Task

# The settings that each plain parameter stands for.
PARAMETERS = {
    "seed": ("agent.seed", "train.seed"),
    "model": ("agent.model",),
    "algorithm": ("algorithm.name",),
    "updates": ("train.updates",),
    "device": ("agent.device",),
    "mode": ("agent.mode",),
    "wording": ("task.wording",),
    "level": ("task.level",),
    "distractors": ("task.distractors",),
    "data_dir": ("task.data_dir",),
    "world": ("task.name",),
}
DECIDING = ("profile", "learning_settings", "overrides", *PARAMETERS)  # the parameters from which the settings follow
NOT_SETTINGS = ("self", "learner", "agent", "task", "algorithm", "run_dir")  # among the arguments of Agent and train


def algorithm_classes(with_baselines: bool = True) -> dict[str, Any]:
    # These are imported here, so that the commands which never get this far do not wait for torch.
    from llmrl_nb.baselines.loop import LEARNERS
    from llmrl_nb.learning.variants import ALGORITHMS
    from llmrl_nb.training.cloning import Cloning

    return {**ALGORITHMS, "cloning": Cloning, **LEARNERS} if with_baselines else ALGORITHMS


@cache
def keywords(call: Any) -> dict[str, Any]:
    """The settings that a function takes, each with its annotation."""
    parameters = inspect.signature(call).parameters
    return {name: parameter.annotation for name, parameter in parameters.items() if name not in NOT_SETTINGS}


@cache
def setting_types(own_task: bool) -> dict[str, Any]:
    """Each setting's annotation, by dotted name. Of a user's own task, only the options of every task are known."""
    from llmrl_nb.api import Agent, train

    tasks = [Task] if own_task else [*TASKS.values(), Task]
    sections = [
        *(("task", get_type_hints(task)) for task in tasks),
        *(("algorithm", keywords(kind.__init__)) for kind in reversed(algorithm_classes().values())),
        ("algorithm", {"name": str}),
        ("agent", keywords(Agent.__init__)),
        ("train", keywords(train)),
    ]
    return {f"{section}.{name}": kind for section, types in sections for name, kind in types.items()}


def by_dotted_name(settings: Any) -> dict[str, Any]:
    """From a dict or YAML text, in which `algorithm: {lr: 1e-3}` is another way to write `algorithm.lr: 1e-3`."""
    if isinstance(settings, str):
        settings = load(settings, where(settings) or "overrides")
    return once_each(_dotted_pairs(block(settings)))


def _dotted_pairs(settings: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if key in SECTIONS and isinstance(value, dict):
            yield from ((f"{key}.{name}", item) for name, item in value.items())
        else:
            yield key, value
