"""Import paths of earlier releases, which keep working. Nothing inside the package uses them."""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# An old module -> the modules in which its names now live. Some of the old ones still exist, with fewer names.
MOVED = {
    "analysis.causes": ["course.causes"],
    "analysis.elsewhere": ["course.elsewhere"],
    "analysis.estimators": ["course.estimators"],
    "analysis.evaluation": ["evaluation"],
    "analysis.generalisation": ["course.generalisation"],
    "analysis.intervals": ["evaluation"],
    "analysis.preview": ["course.preview"],
    "baselines": ["tasks.players"],
    "baselines.bot": ["tasks.babyai.bot"],
    "baselines.training": ["baselines.trainee", "api"],
    "course.parameters": ["notebook_cells"],
    "course_files": ["copying"],
    "course.settings": ["profiles"],
    "display.bars": ["course.bars"],
    "display.buttons": ["course.buttons"],
    "display.strategy": ["course.strategy"],
    "display.thought_box": ["course.thought_box"],
    "learning.algorithms": ["learning.variants"],
    "learning.arguments": ["training.arguments"],
    "learning.batches": ["training.micro_batches"],
    "learning.cloning": ["training.cloning"],
    "learning.collect": ["training.collect"],
    "learning.curriculum": ["training.curriculum"],
    "learning.loop": ["api"],
    "learning.optimiser": ["training.optimiser"],
    "learning.played": ["training.played"],
    "learning.ranks": ["training.ranks"],
    "learning.update": ["training.learner", "training.replay"],
    "learning.warm_start": ["training.warm_start"],
    "prompts": ["agent.prompts"],
    "runs.folder": ["runs.settings"],
    "runs.recorder": ["training.recorder", "training.claim"],
    "runs.tracking": ["training.tracking"],
}
PACKAGE = "llmrl_nb."


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(PACKAGE) or name.removeprefix(PACKAGE) not in MOVED:
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, loader=None)
        spec.loader = _Loader(spec.loader)
        return spec


class _Loader(Loader):
    """Loads what is left of an old module, if anything is, and sends every other name on to its new home."""

    def __init__(self, source_loader: Any) -> None:
        self.source_loader = source_loader

    def exec_module(self, module: ModuleType) -> None:
        if self.source_loader:
            self.source_loader.exec_module(module)
        vars(module)["__getattr__"] = partial(_moved_name, module.__name__)


def _moved_name(old_module: str, name: str) -> Any:
    is_submodule = f"{old_module}.{name}".removeprefix(PACKAGE) in MOVED
    for home in () if name.startswith("_") or is_submodule else MOVED[old_module.removeprefix(PACKAGE)]:
        names = vars(import_module(PACKAGE + home))
        if name in names:
            return names[name]
    raise AttributeError(f"module {old_module!r} has no attribute {name!r}")


def install() -> None:
    sys.meta_path.insert(0, _Finder())
