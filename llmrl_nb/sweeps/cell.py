"""One run of a sweep: a notebook, executed by papermill in a process of its own."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from llmrl_nb.runs.files import read_json, write_json
from llmrl_nb.runs.folder import holds_run, locked
from llmrl_nb.runs.run import Run
from llmrl_nb.runs.settings import differences

RECORD = "cell.json"
EXTEND, ACCEPT_CHANGES = "train.extend", "train.accept_changes"  # overrides that permit a change
NO_CHANGE = (
    EXTEND,
    ACCEPT_CHANGES,
    "device",
    "agent.device",
    "train.checkpoint_every",
    "train.wandb",
    "train.progress",
)
UPDATES = ("updates ", "train.updates ", "overrides.train.updates ")  # how a phrase on that setting may start
POLL_SECONDS = 0.2


class SweepChanged(ValueError):
    """A sweep's folder holds runs that its file would no longer give."""

    def __init__(self, what: str) -> None:
        self.what = what
        super().__init__(
            f"{what} Change that back, rename the arm, or choose another folder with --out. To carry on in this one, "
            "pass --extend for more updates, or --accept-changes for another change, which is then recorded."
        )


@dataclass
class Cell:
    """Its folder gets cell.json (what was asked), notebook.ipynb, log.txt and whatever the notebook writes."""

    notebook: Path
    folder: Path
    arm: str
    parameters: dict[str, Any]
    sweep_file: Path
    inputs: dict[str, Any] = field(default_factory=dict)  # what else decides the result, such as the notebook's code
    permits: frozenset[str] = frozenset()  # which of EXTEND and ACCEPT_CHANGES were given

    @property
    def name(self) -> str:
        return "/".join(self.folder.parts[-2:])

    def finished(self) -> bool:
        """Whether it has run to its end, just as it is asked for now. A change that is not permitted is an error."""
        record = _read_record(self.folder)
        changes = self._changes(record)
        if changes and not self._is_permitted(changes):
            state = "finished" if record["finished"] else "begun"
            raise SweepChanged(f"{self.folder} was {state} with other settings: {'; '.join(changes)}.")
        return bool(record.get("finished")) and not changes

    def check_against_other_seeds(self) -> None:
        """A new seed must not be pooled with runs that another notebook or profile gave."""
        for other in self.folder.parent.iterdir() if self.folder.parent.is_dir() else ():
            record = _read_record(other)
            changes = self._changed_inputs(record) if record.get("finished") else []
            if changes and not self._is_permitted(changes):
                raise SweepChanged(f"{other} was finished with other settings: {'; '.join(changes)}.")

    def _is_permitted(self, changes: list[str]) -> bool:
        only_updates = all(change.startswith(UPDATES) for change in changes)
        return ACCEPT_CHANGES in self.permits or (only_updates and EXTEND in self.permits)

    def _changes(self, record: Mapping[str, Any]) -> list[str]:
        """A run that failed before it trained anything may be tried again with anything changed."""
        main = self.folder / "main"
        if not (record.get("finished") or (record and holds_run(main))):
            return []
        changes = self._changed_inputs(record)
        saved = {"notebook": record["notebook"], **_compared(record["parameters"])}
        changes += differences(saved, {"notebook": self.notebook.name, **_compared(self.parameters)})
        if holds_run(main):
            changes += [f"the contents of {name} have changed" for name in Run(main).files_changed()]
        return changes

    def _changed_inputs(self, record: Mapping[str, Any]) -> list[str]:
        saved = record.get("inputs", {})
        changes = []
        for name in self.inputs.keys() & saved.keys():
            if isinstance(saved[name], dict):  # a later release may add settings
                shared = [setting for setting in saved[name] if setting in self.inputs[name]]
                old, new = ({setting: each[name][setting] for setting in shared} for each in (saved, self.inputs))
                changes += differences(old, new)
            elif saved[name] != self.inputs[name]:
                changes.append(f"{name} has changed")
        return sorted(changes)

    def run(self, environment: Mapping[str, str], stop: Callable[[], bool] = lambda: False) -> str | None:
        """Execute the notebook, or resume it. Returns None, or why it failed."""
        with locked(self.folder):
            if self.finished():
                return None
            earlier, record = _read_record(self.folder), self._new_record()
            write_json(self.folder / RECORD, record | {"finished": False})
            exit_code = self._execute(environment, stop)
            main, log = self.folder / "main", self.folder / "log.txt"
            if exit_code and earlier.get("finished") and holds_run(main) and Run(main).finished:
                write_json(self.folder / RECORD, earlier)  # rl.train refused the change, so the old result stands
            if exit_code or (holds_run(main) and not Run(main).finished):
                lines = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
                return f"{lines[-1] if lines else 'It stopped early.'} (exit {exit_code}, see {log})"
            write_json(self.folder / RECORD, record | {"finished": True})
            return None

    def _new_record(self) -> dict[str, Any]:
        earlier = _read_record(self.folder)
        record: dict[str, Any] = {"arm": self.arm, "notebook": self.notebook.name, "parameters": self.parameters}
        record |= {"sweep_file": self.sweep_file.name, "commit": _commit(self.sweep_file.parent), "inputs": self.inputs}
        changes = [*earlier.get("changes", ()), *self._changes(earlier)]
        return record | {"changes": changes} if changes else record

    def _execute(self, environment: Mapping[str, str], stop: Callable[[], bool]) -> int:
        command = [
            sys.executable,
            "-m",
            "llmrl_nb.sweeps.execute",
            str(self.notebook),
            str(self.folder),
            str(os.getpid()),
        ]
        variables = {**os.environ, "PYTHONUTF8": "1", **environment}
        with (self.folder / "log.txt").open("ab") as log:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=variables)
            try:
                while process.poll() is None and not stop():
                    time.sleep(POLL_SECONDS)
            finally:
                process.terminate()
                process.wait()
        return process.returncode


def _read_record(folder: Path) -> dict[str, Any]:
    return read_json(folder / RECORD) if (folder / RECORD).is_file() else {}


def _compared(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that decide a run's result."""
    overrides = {name: value for name, value in (parameters.get("overrides") or {}).items() if name not in NO_CHANGE}
    return {name: value for name, value in parameters.items() if name not in NO_CHANGE} | {"overrides": overrides}


def _commit(folder: Path) -> str | None:
    """The commit that the sweep file's checkout is at, ending in -dirty if files have changed since."""
    if not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    return (
        subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False).stdout.strip() or None
    )
