"""The process that runs one cell of a sweep: python -m llmrl_nb.sweeps.execute NOTEBOOK FOLDER SWEEP_PID."""

import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import papermill
import psutil

from llmrl_nb.course_files import SWEPT_FOLDER
from llmrl_nb.runs.files import read_json
from llmrl_nb.runs.folder import holds_run
from llmrl_nb.runs.run import Run

POLL_SECONDS = 0.1
SWEEP_FOLDER = "{out}"  # in train.start_from, so that an arm can start from another, wherever the sweep is run


def die_with(sweep_pid: int) -> None:
    """If the sweep is killed outright, so is the kernel. Otherwise the next sweep would run this cell beside it."""
    with suppress(psutil.NoSuchProcess):
        sweep = psutil.Process(sweep_pid)
        while sweep.is_running() and sweep.status() != psutil.STATUS_ZOMBIE:
            time.sleep(POLL_SECONDS)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    os._exit(1)


def parameters_for(folder: Path) -> dict[str, Any]:
    """What the notebook is given, for the cell in `folder`, which is SWEEP/ARM/RUN."""
    parameters = read_json(folder / "cell.json")["parameters"]
    overrides = parameters.get("overrides", {})
    start_from = overrides.get("train.start_from") or ""
    if SWEEP_FOLDER in start_from:
        path = Path(start_from.replace(SWEEP_FOLDER, str(folder.parents[1])))
        if holds_run(path) and not Run(path).finished:  # it has weights too, which would give a wrong result
            sys.exit(f"This arm starts from {path}, which has not finished. Let it finish, and run the sweep again.")
        overrides["train.start_from"] = str(path)
    return parameters | {"run_dir": str(folder)}


def main(notebook: str, folder: str, sweep_pid: str) -> None:
    threading.Thread(target=die_with, args=(int(sweep_pid),), daemon=True).start()
    parameters = parameters_for(Path(folder))
    # The kernel finds the modules and the profile file beside its notebook, as it does in Jupyter.
    folders = [str(Path(notebook).parent), os.environ.get("PYTHONPATH", "")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    os.environ[SWEPT_FOLDER] = str(Path(notebook).parent)
    # papermill reads braces in a path as a template.
    source, output = (
        str(path).replace("{", "{{").replace("}", "}}") for path in (notebook, Path(folder, "notebook.ipynb"))
    )
    try:
        papermill.execute_notebook(
            source, output, parameters, kernel_name="python3", progress_bar=False, start_timeout=300
        )
    except papermill.PapermillExecutionError as error:
        sys.exit(f"{error.ename}: {' '.join(error.evalue.split())}")


if __name__ == "__main__":
    main(*sys.argv[1:])
