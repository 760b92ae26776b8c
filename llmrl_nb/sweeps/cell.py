"""One run of a sweep: a notebook, executed by papermill in a process of its own."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llmrl_nb.runs import migrate
from llmrl_nb.runs.files import read_json, write_json
from llmrl_nb.runs.folder import holds_run, locked
from llmrl_nb.runs.run import Run

RECORD = "cell.json"
EXTEND, ACCEPT_CHANGES = "train.extend", "train.accept_changes"  # overrides that permit a change
PERMITS = (EXTEND, ACCEPT_CHANGES)
NO_CHANGE = (*PERMITS, "device", "agent.device", "train.checkpoint_every", "train.wandb", "train.progress")
UPDATES = {"updates", "train.updates"}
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
    inputs: dict[str, Any]  # what else decides the result: the digests of files, and the "settings" that follow
    permits: set[str]  # which of PERMITS were given

    @property
    def name(self) -> str:
        return "/".join(self.folder.parts[-2:])

    def finished(self) -> bool:
        """Whether it has run to its end, just as it is asked for now."""
        return not self.changes_since(self.folder) and _read_record(self.folder).get("finished", False)

    def changes_since(self, folder: Path) -> list[str]:
        """How this run differs from the one in `folder`: its own, or another seed's. It raises, unless permitted."""
        record, main = _read_record(folder), folder / "main"
        if not (record.get("finished") or (record and holds_run(main))):
            return []  # a run that failed before it trained anything may be tried again with anything changed
        settings = self.inputs.get("settings", {})
        inputs = migrate.cell_inputs(record, settings)
        saved = _flat(record["notebook"], record["parameters"], inputs["settings"])
        asked = _flat(self.notebook.name, self.parameters, settings)
        ignored = NO_CHANGE if folder == self.folder else (*NO_CHANGE, "seed")
        unset = {name: "unset" if "." in name else None for name in saved | asked}  # `max_kl: null` is no default
        saved, asked = unset | saved, unset | asked
        changed = [name for name in saved if name not in ignored and saved[name] != asked[name]]
        digests = sorted(self.inputs.keys() & inputs.keys() - {"settings"})
        files = [name for name in digests if inputs[name] != self.inputs[name]]
        files += Run(main).files_changed() if holds_run(main) else []

        changes = [f"{name} was {saved[name]!r:.200} and is now {asked[name]!r:.200}" for name in changed]
        changes += [f"{name} has changed" for name in files]
        only_extends = EXTEND in self.permits and UPDATES.issuperset(changed + files)
        if changes and not (only_extends or ACCEPT_CHANGES in self.permits):
            raise SweepChanged(f"{folder} was run with other settings: {'; '.join(changes)}.")
        return changes

    def run(self, environment: Mapping[str, str], stop: Callable[[], bool] = lambda: False) -> str | None:
        """Execute the notebook, or resume it. Returns None, or why it failed."""
        with locked(self.folder):
            if self.finished():
                return None
            earlier = _read_record(self.folder)
            record = {
                "arm": self.arm,
                "notebook": self.notebook.name,
                "parameters": self.parameters,
                "sweep_file": self.sweep_file.name,
                "commit": _commit(self.sweep_file.parent),
                "inputs": self.inputs,
                "changes": earlier.get("changes", []) + self.changes_since(self.folder),
            }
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

    def _execute(self, environment: Mapping[str, str], stop: Callable[[], bool]) -> int:
        arguments = self.notebook, self.folder, os.getpid()
        command = [sys.executable, "-m", "llmrl_nb.sweeps.execute", *map(str, arguments)]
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


def _flat(notebook: str, parameters: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """All that a run was given, with each override by itself."""
    return {"notebook": notebook, **settings, **parameters, **parameters.get("overrides", {}), "overrides": None}


def _commit(folder: Path) -> str | None:
    """The commit that the sweep file's checkout is at, ending in -dirty if files have changed since."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    with suppress(OSError, subprocess.CalledProcessError):  # there is no git, or no checkout
        return subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL, encoding="utf-8").strip()
    return None
