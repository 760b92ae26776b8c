"""From a notebook's parameters and its profile to the arguments of its headline training."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llmrl_nb import typed_yaml
from llmrl_nb.checks import check_count, check_name
from llmrl_nb.course.parameters import injected
from llmrl_nb.course_files import home
from llmrl_nb.runs.folder import SECTIONS, numbered_folder
from llmrl_nb.runs.run import Run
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


@dataclass
class Settings:
    """Keywords for `rl.make_task`, `rl.Agent` and `rl.train`, and the algorithm."""

    task: dict[str, Any]
    agent: dict[str, Any]
    algorithm: "Algorithm"
    train: dict[str, Any]
    folder: Path
    profile: str
    retrain: bool = False
    own_tasks: Sequence[type[Task]] = ()

    def make_task(self) -> Task:
        own = {kind.name: kind for kind in self.own_tasks}
        return own[self.task["name"]](**self.task) if self.task["name"] in own else make_task(**self.task)

    def study(self, name: str) -> Path:
        """The folder of a saved study. With `retrain`, its sweep file is run afresh inside this run's folder."""
        if not self.retrain:
            return home() / "data" / "runs" / name
        return self.sweep(home() / "data" / "sweeps" / f"{name}.yaml", self.folder / name)

    def sweep(self, file: Path, folder: Path) -> Path:
        """Run a sweep file with this notebook's profile, model and device."""
        from llmrl_nb.sweeps import run_sweep

        shared = {"profile": self.profile, "model": self.agent["model"], "device": self.agent.get("device")}
        if failed := run_sweep(file, folder, extra=shared):
            raise RuntimeError(f"{failed} of the runs in {folder} failed. Each has a log.txt that says why.")
        return folder


def read_settings(
    notebook: str, namespace: Mapping[str, Any], source: Run | None = None, tasks: Sequence[type[Task]] = ()
) -> Settings:
    """Check the notebook's parameters, which `namespace` holds, and make its folder. No model is loaded.

    With a `source`, its task and agent lie under the profile, and training starts from its weights if they fit.
    `tasks` are the classes that the notebook defines itself.
    """
    from llmrl_nb.model.loading import full_name

    given, known = injected(namespace.get("In", []))
    for name in given:
        check_name("notebook parameter", name, known)
    saved = dotted({section: source.config[section] for section in ("task", "agent")}) if source else {}
    if source and not source.checkpoints:
        raise FileNotFoundError(f"{source.path} holds no language model's weights. Give a run that has checkpoints.")
    settings = resolve(notebook, namespace, {key: value for key, value in saved.items() if key != "agent.dtype"})
    settings.own_tasks = tasks
    settings.make_task()
    if source:
        fits = full_name(settings.agent["model"]) == saved["agent.model"]
        settings.train["start_from"] = source.path if fits else None
    folder = namespace.get("run_dir")
    settings.folder = numbered_folder(notebook) if folder is None else Path(str(folder)).expanduser()
    settings.train["run_dir"] = settings.folder / "main"
    return settings


def resolve(notebook: str, parameters: Mapping[str, Any], base: dict[str, Any] | None = None) -> Settings:
    """Later wins: `base`, the profile file's `all`, the profile, their `when` blocks, the parameters, the overrides."""
    # Imported here, so that the commands which never get this far do not wait for torch.
    from llmrl_nb.agent import Agent
    from llmrl_nb.baselines.training import LEARNERS, train_small
    from llmrl_nb.learning.algorithms import ALGORITHMS
    from llmrl_nb.learning.cloning import Cloning
    from llmrl_nb.learning.loop import train

    profile = str(parameters.get("profile") or "laptop").lower()
    check_name("profile", profile, PROFILES)
    for flag in ("lesson", "retrain"):
        if parameters.get(flag) not in (True, False, None):
            raise ValueError(f"{flag} must be True or False, with a capital, not {parameters[flag]!r}.")
    file = _profiles(path := home() / "data" / "profiles" / f"{notebook}.yaml", path.stat().st_mtime_ns)
    blocks = [(base or {}) | file.get("all", {}), file.get(profile, {})]
    asked = {
        key: parameters[name] for name, keys in PARAMETERS.items() for key in keys if parameters.get(name) is not None
    }
    asked |= dotted(parameters.get("overrides"))
    chosen = blocks[0] | blocks[1] | asked
    algorithm, mode = str(chosen["algorithm.name"]).lower(), str(chosen.get("agent.mode", "choose")).lower()
    kinds: dict[str, Any] = ALGORITHMS | ({"cloning": Cloning, **LEARNERS} if file.get("baselines") else {})
    check_name("algorithm", algorithm, kinds)
    check_name("mode", mode, MODES)
    flat: dict[str, Any] = {}
    for block in blocks:
        flat |= {key: value for key, value in block.items() if not key.startswith("when ")}
        room = f"{chosen.get('task.distractors')} distractors", chosen.get("task.level")
        for case in (chosen.get("task.name"), *room, algorithm, mode, chosen.get("task.wording")):
            flat |= block.get(f"when {case}", {})
    parts: dict[str, dict[str, Any]] = {section: {} for section in SECTIONS}
    for key, value in (flat | asked | {"agent.mode": mode}).items():
        section, _, name = key.partition(".")
        if section not in SECTIONS or not name:
            sections = {"algorithm": kinds[algorithm], "agent": Agent, "train": train}
            names = [f"{part}.{name}" for part, call in sections.items() for name in _keywords(call)]
            names += [f"task.{name}" for name in TASKS.get(flat["task.name"], Task)().settings]
            check_name("setting", key, [name for name in names if name.endswith(f".{key}")] or names)
        parts[section][name] = value
    check_name("task", parts["task"]["name"], [*TASKS, *file.get("own_tasks", ())])
    if parts["task"]["name"] in TASKS:
        make_task(**parts["task"])
    for section, call in (("agent", Agent), ("train", train)):
        for name in parts[section]:
            check_name(f"{section} setting", name, _keywords(call))
    for name in ("seed", "updates"):
        check_count(name, parts["train"].get(name, 0), least=0)
    del parts["algorithm"]["name"]
    if algorithm in LEARNERS:
        if "train.curriculum" not in asked:
            parts["train"].pop("curriculum", None)
        for name in parts["train"]:
            check_name(f"train setting for {algorithm}", name, _keywords(train_small))
    built = kinds[algorithm](**parts["algorithm"])
    return Settings(
        parts["task"], parts["agent"], built, parts["train"], Path(), profile, bool(parameters.get("retrain"))
    )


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


@lru_cache
def _profiles(path: Path, modified: int) -> dict[str, Any]:
    """Kept until the file changes, since a sweep resolves it for each of its runs."""
    return typed_yaml.read(path)


@lru_cache
def _keywords(call: Any) -> list[str]:
    signature = inspect.signature(call.__init__ if isinstance(call, type) else call)  # type: ignore[misc]
    return [
        name
        for name in signature.parameters
        if name not in ("self", "learner", "agent", "task", "algorithm", "run_dir")
    ]
