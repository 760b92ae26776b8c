"""From a notebook's parameters and its profile file to the arguments of its main training run."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llmrl_nb import typed_yaml
from llmrl_nb.checks import check_count, check_name
from llmrl_nb.course_files import home
from llmrl_nb.runs.settings import SECTIONS
from llmrl_nb.tasks import TASKS, Task, make_task
from llmrl_nb.tasks.base import MODES

if TYPE_CHECKING:
    from llmrl_nb.learning.algorithms import Algorithm

PROFILES = ("smoke", "laptop", "gpu")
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
NOT_SETTINGS = ("self", "learner", "agent", "task", "algorithm", "run_dir")  # among the arguments of Agent and train


@dataclass
class Recipe:
    """Keywords for `rl.make_task`, `rl.Agent` and `rl.train`, and the algorithm."""

    task: dict[str, Any]
    agent: dict[str, Any]
    algorithm: "Algorithm"
    train: dict[str, Any]
    profile: str


def profile_file(notebook: str) -> Path:
    return home() / "data" / "profiles" / f"{notebook}.yaml"


def resolve(
    notebook: str, parameters: Mapping[str, Any], base: dict[str, Any] | None = None, own_tasks: Sequence[str] = ()
) -> Recipe:
    """Later wins: `base`, the profile file's `all`, the profile, their `when` blocks, the parameters, the overrides.

    `own_tasks` are the names of the task classes that the notebook defines itself.
    """
    profile = str(parameters.get("profile") or "laptop").lower()
    check_name("profile", profile, PROFILES)
    for flag in ("lesson", "retrain"):
        if parameters.get(flag) not in (True, False, None):
            raise ValueError(f"{flag} must be True or False, with a capital, not {parameters[flag]!r}.")
    path = profile_file(notebook)
    file = _read_profiles(path, path.stat().st_mtime_ns)
    blocks = [(base or {}) | file.get("all", {}), file.get(profile, {})]
    asked = _settings_asked_for(parameters)

    chosen = blocks[0] | blocks[1] | asked
    algorithm_class = _algorithm_class(str(chosen["algorithm.name"]), with_baselines=bool(file.get("baselines")))
    mode = str(chosen.get("agent.mode", "choose")).lower()
    check_name("mode", mode, (*MODES, "write"))
    from_file = _with_when_blocks(blocks, chosen, algorithm_class, mode)
    sections = _by_section(from_file | asked | {"agent.mode": mode}, algorithm_class)

    task, agent, train = sections["task"], sections["agent"], sections["train"]
    check_name("task", task["name"], [*TASKS, *file.get("own_tasks", ()), *own_tasks])
    if task["name"] in TASKS:
        make_task(**task)
    _check_keywords(agent, train, algorithm_class, asked)
    del sections["algorithm"]["name"]
    return Recipe(task, agent, algorithm_class(**sections["algorithm"]), train, profile)


def dotted(overrides: Any) -> dict[str, Any]:
    """Overrides by dotted name, from a dict or YAML text, flat or nested by section."""
    overrides = typed_yaml.parse(overrides, "overrides") if isinstance(overrides, str) else overrides or {}
    if not isinstance(overrides, Mapping):
        raise ValueError(f"overrides must be a dict such as {{'algorithm.lr': 1e-3}}, or YAML text, not {overrides!r}.")
    flat: dict[str, Any] = {}
    for key, value in overrides.items():
        nested = key in SECTIONS and isinstance(value, Mapping)
        flat |= {f"{key}.{name}": item for name, item in value.items()} if nested else {str(key): value}
    # papermill's own YAML reader hands over 3e-5 and None as text.
    return {key: typed_yaml.retyped(value) for key, value in flat.items()}


def _settings_asked_for(parameters: Mapping[str, Any]) -> dict[str, Any]:
    asked: dict[str, Any] = {}
    for parameter, settings in PARAMETERS.items():
        if parameters.get(parameter) is not None:
            asked |= dict.fromkeys(settings, parameters[parameter])
    return asked | dotted(parameters.get("overrides"))


def _algorithm_classes(with_baselines: bool) -> dict[str, Any]:
    # These are imported here, so that the commands which never get this far do not wait for torch.
    from llmrl_nb.baselines.trainee import LEARNERS
    from llmrl_nb.learning.variants import ALGORITHMS
    from llmrl_nb.training.cloning import Cloning

    return {**ALGORITHMS, "cloning": Cloning, **LEARNERS} if with_baselines else dict(ALGORITHMS)


def _algorithm_class(name: str, with_baselines: bool) -> Any:
    """Case and punctuation do not matter, so that "Dr. GRPO" and "dr_grpo" are both "drgrpo"."""
    classes = _algorithm_classes(with_baselines)
    by_letters = {_letters(known): known for known in classes}
    name = by_letters.get(_letters(name), name.lower())
    check_name("algorithm", name, classes)
    return classes[name]


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _with_when_blocks(
    blocks: Sequence[Mapping[str, Any]], chosen: Mapping[str, Any], algorithm_class: type, mode: str
) -> dict[str, Any]:
    """A variant of GRPO takes the block `when grpo`, and then its own."""
    names = {kind: name for name, kind in _algorithm_classes(with_baselines=True).items()}
    algorithms = [names[kind] for kind in reversed(algorithm_class.__mro__) if kind in names]
    room = f"{chosen.get('task.distractors')} distractors", chosen.get("task.level")
    cases = (chosen.get("task.name"), *room, *algorithms, mode, chosen.get("task.wording"))
    settings: dict[str, Any] = {}
    for block in blocks:
        settings |= {key: value for key, value in block.items() if not key.startswith("when ")}
        for case in cases:
            settings |= block.get(f"when {case}", {})
    return settings


def _by_section(settings: Mapping[str, Any], algorithm_class: type) -> dict[str, dict[str, Any]]:
    from llmrl_nb.agent import Agent
    from llmrl_nb.api import train

    sections: dict[str, dict[str, Any]] = {section: {} for section in SECTIONS}
    for key, value in settings.items():
        section, _, name = key.partition(".")
        if section not in SECTIONS or not name:
            calls = {"algorithm": algorithm_class, "agent": Agent, "train": train}
            known = [f"{part}.{keyword}" for part, call in calls.items() for keyword in _keywords(call)]
            known += [f"task.{option}" for option in TASKS.get(settings["task.name"], Task)().settings]
            check_name("setting", key, [each for each in known if each.endswith(f".{key}")] or known)
        sections[section][name] = value
    return sections


def _check_keywords(
    agent: Mapping[str, Any], train: dict[str, Any], algorithm_class: type, asked: Mapping[str, Any]
) -> None:
    from llmrl_nb import api
    from llmrl_nb.agent import Agent
    from llmrl_nb.baselines.small import SmallLearner

    for name in agent:
        check_name("agent setting", name, _keywords(Agent))
    for name in train:
        check_name("train setting", name, _keywords(api.train))
    for name in ("seed", "updates"):
        check_count(name, train.get(name, 0), least=0)
    if issubclass(algorithm_class, SmallLearner):
        if "train.curriculum" not in asked:  # the profile's curriculum is for the language model
            train.pop("curriculum", None)
        for name in train:
            check_name(f"train setting for {algorithm_class.__name__.lower()}", name, _keywords(api.train_small))


@lru_cache
def _read_profiles(path: Path, modified: int) -> dict[str, Any]:
    """Kept until the file changes, since a sweep resolves it for each of its runs."""
    return typed_yaml.read(path)


@lru_cache
def _keywords(call: Any) -> list[str]:
    signature = inspect.signature(call.__init__ if isinstance(call, type) else call)  # type: ignore[misc]
    return [name for name in signature.parameters if name not in NOT_SETTINGS]
