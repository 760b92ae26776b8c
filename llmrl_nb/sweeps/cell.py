"""One run of a sweep: a notebook, executed by papermill in a process of its own."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llmrl_nb.runs.files import read_json, write_json
from llmrl_nb.runs.folder import differences, locked


@dataclass
class Cell:
    """Its folder gets cell.json (what was asked), notebook.ipynb, log.txt and whatever the notebook writes."""

    notebook: Path
    folder: Path
    arm: str
    parameters: dict[str, Any]
    sweep_file: Path

    @property
    def name(self) -> str:
        return "/".join(self.folder.parts[-2:])

    def finished(self) -> bool:
        """Whether it has run to its end. If it did so with other parameters, that is an error."""
        path = self.folder / "cell.json"
        record = read_json(path) if path.is_file() else {}
        if not record.get("finished"):
            return False
        asked = {"notebook": self.notebook.name, **self.parameters}
        if changes := differences({"notebook": record["notebook"], **record["parameters"]}, asked):
            raise ValueError(
                f"{self.folder} was finished with other settings: {'; '.join(changes)}. "
                "Change them back, rename the arm, or choose another folder with --out."
            )
        return True

    def run(self, environment: Mapping[str, str], stop: Callable[[], bool] = lambda: False) -> str | None:
        """Execute the notebook, or resume it. Returns None, or why it failed."""
        with locked(self.folder):
            if self.finished():
                return None
            record: dict[str, Any] = {"arm": self.arm, "notebook": self.notebook.name, "parameters": self.parameters}
            record |= {"sweep_file": self.sweep_file.name, "commit": _commit(self.sweep_file.parent)}
            write_json(self.folder / "cell.json", record | {"finished": False})
            command = [sys.executable, "-m", "llmrl_nb.sweeps.execute", str(self.notebook), str(self.folder)]
            with (self.folder / "log.txt").open("ab") as log:
                variables = {**os.environ, "PYTHONUTF8": "1", **environment}
                process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=variables)
                try:
                    while process.poll() is None and not stop():
                        time.sleep(0.2)
                finally:
                    process.terminate()
                    process.wait()
            main = self.folder / "main"
            if process.returncode or ((main / "config.json").exists() and not (main / "summary.json").exists()):
                lines = (self.folder / "log.txt").read_text(encoding="utf-8", errors="replace").strip().splitlines()
                return f"{lines[-1] if lines else 'It stopped early.'} (exit {process.returncode}, see {log.name})"
            write_json(self.folder / "cell.json", record | {"finished": True})
            return None


def _commit(folder: Path) -> str | None:
    """The commit that the sweep file's checkout is at, ending in -dirty if files have changed since."""
    if not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    return (
        subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False).stdout.strip() or None
    )
