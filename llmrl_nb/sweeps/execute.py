"""The process that runs one cell of a sweep: python -m llmrl_nb.sweeps.execute NOTEBOOK FOLDER SWEEP_PID."""

import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import papermill
import psutil

from llmrl_nb.runs.files import read_json

POLL_SECONDS = 0.1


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


def main(notebook: str, folder: str, sweep_pid: str | None = None) -> None:
    threading.Thread(target=die_with, args=(int(sweep_pid or os.getppid()),), daemon=True).start()
    parameters = read_json(Path(folder, "cell.json"))["parameters"] | {"run_dir": folder}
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
