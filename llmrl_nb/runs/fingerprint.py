"""A run's fingerprint: a digest of each thing that decides its result and that config.json cannot hold."""

import platform
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

import gymnasium

from llmrl_nb import digests
from llmrl_nb.runs.parts import EDITABLE_IN_PLACE, Part, Walk
from llmrl_nb.tasks import Task

FILE = "fingerprint.json"
BYTECODE_VERSION = ".".join(platform.python_version_tuple()[:2])

# Some values are the user's working state, such as a counter or a log, and training itself changes them.
# Each is remembered here as it was at first use, by its name and its holder's id. None: it did not exist yet.
_at_first_use: dict[tuple[str, int], tuple[object, dict[str, str] | None]] = {}
# Every digest that a list, dict, set or array has had in this process, by its name and its id.
_earlier_digests: dict[tuple[str, int], tuple[object, list[dict[str, str]]]] = {}


@dataclass
class Fingerprint:
    task: Task
    algorithm: Any
    parts: dict[str, Part] = field(default_factory=dict)
    working_state: set[str] = field(default_factory=set)  # the names of parts that training has been seen to change

    @classmethod
    def of(cls, task: Task, algorithm: Any, stages: Mapping[str, Task]) -> "Fingerprint":
        """`stages` are a curriculum's other forms of the task, by name."""
        walk = _walk(task, algorithm)
        if walk.unreadable:
            warnings.warn(
                f"The run cannot take a fingerprint of {', '.join(dict.fromkeys(walk.unreadable))}. Training goes on, "
                "but a change there will not be noticed: use a new run_dir after making one.",
                stacklevel=1,
            )
        fingerprint = cls(task, algorithm, walk.parts)
        fingerprint._put_back_working_state()
        for name, stage in {"task": task, **stages}.items():
            for setting, digest in file_digests(stage).items():
                fingerprint.add_file(f"{name}.{setting}", digest)
        return fingerprint

    def add_file(self, setting: str, digest: str) -> None:
        """A setting that names a file or a folder counts by what is in there, so that files can be moved."""
        self.parts[setting] = Part({"file": digest})

    def record(self) -> dict[str, Any]:
        """What is saved in the run's folder."""
        parts = {name: _compared(part.digests) for name, part in self.parts.items()}
        return {"python": BYTECODE_VERSION, "parts": {name: kept for name, kept in parts.items() if kept}}

    def changes_since(self, saved: Mapping[str, Any]) -> list[str]:
        """A phrase for each part that differs from a saved record."""
        before, now = dict(saved["parts"]), self.record()["parts"]
        ignored = set(saved.get("files_written", ()))
        if saved["python"] != BYTECODE_VERSION and any("code" in part for part in before.values()):
            warnings.warn(
                f"This run began under Python {saved['python']}, whose compiled code cannot be compared with "
                f"{BYTECODE_VERSION}'s. An edit to your own functions will not be noticed.",
                stacklevel=1,
            )
            ignored |= {name for name, part in before.items() if "code" in part and name in now}
        changes = []
        for name in before | now:
            if name not in ignored and _differ(before.get(name), now.get(name)) and not self._was(name, before):
                what = "is new" if name not in before else "is gone" if name not in now else "has changed"
                changes.append(f"{name} {what}")
        return changes

    def settings_that_are_compared_here(self, saved: Mapping[str, Any]) -> set[str]:
        """The settings for config.json's comparison to skip: the paths of files, and working state."""
        files = {name for name, part in self.parts.items() if "file" in part.digests}
        return self.working_state | {name for name in files if "file" in saved["parts"].get(name, {})}

    def note_what_training_changed(self) -> list[str]:
        """Call this after training. Returns the parts that name a file which it wrote to, such as a log."""
        files_written = []
        for name, after in _walk(self.task, self.algorithm).parts.items():
            before = self.parts[name].digests if name in self.parts else None
            if before is not None and set(before) == {"file"} and "setting" in after.digests:
                continue  # `add_file` put it there
            if "file" in after.digests and after.digests["file"] != (before or {}).get("file"):
                files_written.append(name)
            elif after.digests != before and after.holder is not None:
                _at_first_use.setdefault((name, id(after.holder)), (after.holder, before))
        return files_written

    def _put_back_working_state(self) -> None:
        for name, part in list(self.parts.items()):
            key = name, id(part.holder)
            if key in _at_first_use:
                self.working_state.add(name)
                _, first_digests = _at_first_use[key]
                if first_digests is None:
                    del self.parts[name]
                else:
                    part.digests = first_digests
            elif isinstance(part.holder, EDITABLE_IN_PLACE):
                _earlier_digests.setdefault(key, (part.holder, []))[1].append(part.digests)

    def _was(self, name: str, saved_parts: Mapping[str, Any]) -> bool:
        """Whether this is the very list or dict that the run was first given, which has been edited in place since."""
        holder = self.parts[name].holder if name in self.parts else None
        _, earlier = _earlier_digests.get((name, id(holder)), (None, []))
        if saved_parts.get(name) not in earlier:
            return False
        warnings.warn(
            f"{name} was edited in place after this run first used it, which is taken for working state and not for "
            "a change. If it is meant to change the result, use a new run_dir.",
            stacklevel=1,
        )
        return True


def file_digests(task: Task) -> dict[str, str]:
    """A digest of what the task read from files, by the option that names them."""
    return {option: digests.of_text(repr(contents)) for option, contents in task.file_contents().items()}


def _walk(task: Task, algorithm: Any) -> Walk:
    walk = Walk()
    walk.add_subject("task", task, task.settings)
    walk.add_subject("algorithm", algorithm, {each.name: getattr(algorithm, each.name) for each in fields(algorithm)})
    spec = gymnasium.registry.get(task.env_id)
    if spec and not str(spec.entry_point).startswith("gymnasium."):
        maker: Any = spec.entry_point
        with suppress(ImportError):
            maker = gymnasium.envs.registration.load_env_creator(maker) if isinstance(maker, str) else maker
        walk.add(f"the environment {task.env_id}", (maker, spec.kwargs, spec.max_episode_steps), spec)
    return walk


def _compared(part_digests: Mapping[str, str]) -> dict[str, str]:
    return {kind: digest for kind, digest in part_digests.items() if kind != "setting"}


def _differ(before: Mapping[str, str] | None, now: Mapping[str, str] | None) -> bool:
    """Two files are compared by their contents alone. Otherwise, that a file has come or gone is no change."""
    before, now = dict(before or {}), dict(now or {})
    file_before, file_now = before.pop("file", None), now.pop("file", None)
    if file_before and file_now:
        return file_before != file_now
    return before != now
