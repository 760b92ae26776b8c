"""A notebook's settings: its recipe, its folder, and the studies and sweeps that it shows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from llmrl_nb.course import lesson_folder
from llmrl_nb.course.stopping import shorten_stops
from llmrl_nb.course_files import home
from llmrl_nb.runs import folder as folders
from llmrl_nb.runs.arms import show_only
from llmrl_nb.runs.files import plain
from llmrl_nb.runs.run import Run
from llmrl_nb.runs.settings import differences
from llmrl_nb.settings.parameter_values import parameter_values
from llmrl_nb.settings.recipes import resolve
from llmrl_nb.settings.schema import DECIDING, by_dotted_name
from llmrl_nb.sweeps import run_sweep
from llmrl_nb.sweeps.cell import PERMITS, SweepChanged
from llmrl_nb.sweeps.plan import read_plan
from llmrl_nb.tasks import TASKS, Task, make_task


class Settings:
    """Read a notebook's parameters and profiles, check them, and choose its folder.

    `task`, `agent` and `train` are keywords for `rl.make_task`, `rl.Agent` and `rl.train`. No model is loaded.

    `algorithm` is ready to use. `profile` is the profile's name, and `folder` holds the run, in `main`.

    Besides the blocks `all`, `smoke`, `laptop` and `gpu`, a profile file may have `own_tasks`, the names of the
    notebook's own tasks; `baselines: true`, which lets `algorithm` name a baseline; and in one of the course's files,
    `other_models`, which `llmrl-nb fetch` downloads too. A block's `when` blocks apply in this order: the task, the
    distractors (as in `when 0 distractors`), the level, the algorithm, the mode, the wording, and `when data_dir`. A
    variant of GRPO takes `when grpo` too.

    In any settings file, `null`, `None`, `~` or nothing means None. A parameter of your own has no known type, so it is
    a number or a flag if it looks like one, unless its default is text. A file may hold 256 KiB, 20 levels of nesting
    and 50,000 values.
    """

    def __init__(
        self, notebook: str, namespace: dict[str, Any], source: Run | None = None, tasks: Sequence[type[Task]] = ()
    ) -> None:
        """Check the notebook's parameters, which `namespace` holds, and choose its folder.

        `notebook` names its profile file: one of the course's, or your own. With a `source`, that run's task and
        agent lie under the profile, and training starts from its weights if they fit. `tasks` are the classes that
        the notebook defines itself.
        """
        from llmrl_nb.model.devices import pick_gpu
        from llmrl_nb.model.loading import full_name

        shorten_stops()
        parameters = parameter_values(namespace)
        self._namespace, self._parameters = namespace, _deciding(parameters)
        self._own_tasks = {kind.name: kind for kind in tasks}
        if source and not source.checkpoints:
            raise FileNotFoundError(f"{source.path} holds no language model's weights. Give a run with checkpoints.")
        inherited = by_dotted_name({name: source.config[name] for name in ("task", "agent")} if source else None)
        inherited.pop("agent.dtype", None)
        self._recipe = recipe = resolve(notebook, parameters, inherited, list(self._own_tasks))
        self.task, self.agent, self.algorithm = recipe.task, recipe.agent, recipe.algorithm
        self.profile, self.retrain = recipe.profile, parameters.get("retrain")
        if self.profile == "gpu" and not self.agent.get("device"):
            pick_gpu()
        self.overrides = list(by_dotted_name(parameters.get("overrides")))  # their dotted names
        self.names = list(recipe.settings)  # of all that was set, anywhere
        if tasks:
            self.make_task()  # a mistake in its options is refused before any folder is made
        if source:
            fits = full_name(self.agent["model"]) == inherited["agent.model"]
            recipe.train["start_from"] = source.path if fits else None

        if parameters.get("run_dir") is None:
            self.folder = lesson_folder.choose(Path(notebook).stem, plain(recipe.settings), namespace)
        else:
            self.folder = Path(str(parameters["run_dir"])).expanduser()
        recipe.train["run_dir"] = self.folder / "main"

    @property
    def train(self) -> dict[str, Any]:
        """A parameter that has changed since cannot take effect here, since the agent was made with the old one."""
        if changes := differences(self._parameters, _deciding(parameter_values(self._namespace))):
            print(
                f"This uses the old parameters, though {'; '.join(changes)}. "
                "To use the new ones, run the notebook again from the cell that calls read_settings."
            )
        return self._recipe.train

    def make_task(self) -> Task:
        """If the profile names no task, or one of the notebook's own that has been renamed, it is the first class."""
        options = dict(self.task)
        name = options.pop("name", None)
        if name in self._own_tasks:
            return self._own_tasks[name](**options)
        if self._own_tasks and name not in TASKS:
            return next(iter(self._own_tasks.values()))(**options)
        return make_task(name, **options)

    def study(self, name: str) -> Path:
        """The folder of a saved study. With `retrain`, its sweep file is run afresh inside this run's folder."""
        if not self.retrain:
            return home() / "data" / "runs" / name
        return self.sweep(home() / "data" / "sweeps" / f"{name}.yaml", self.folder / name)

    def sweep(self, file: Path, folder: Path) -> Path:
        """Run a sweep file with this notebook's profile, model and device. Returns the folder of its runs."""
        shared = {"profile": self.profile, "model": self.agent.get("model"), "device": self.agent.get("device")}
        shared |= {flag: True for flag in PERMITS if self._recipe.settings.get(flag)}
        in_use = folders.in_use(folder)
        try:
            failed = run_sweep(file, in_use, extra=shared)
        except SweepChanged as change:
            if not folders.is_automatic(folder):
                raise ValueError(
                    f"{change.what} Set run_dir to a new folder. Or carry on here, with the override train.extend "
                    "for more updates, or train.accept_changes for another change."
                ) from None
            in_use = folders.move_on(folder)
            print(f"{change.what} So the sweep starts anew, in {in_use.as_posix()}.")
            failed = run_sweep(file, in_use, extra=shared)
        if failed:
            raise RuntimeError(f"{failed} of the runs in {in_use} failed. Each has a log.txt that says why.")
        show_only(in_use, [cell.folder for cell in read_plan(file, in_use, shared).cells])
        return in_use


def _deciding(parameters: dict[str, Any]) -> dict[str, Any]:
    return plain({name: parameters.get(name) for name in DECIDING})


read_settings = Settings  # the name by which a notebook calls it
