"""python scripts/save_notebooks.py NOTEBOOK...: run each in the laptop profile, and save it with its outputs.

Prints the time from the kernel's start to its end, and the peak memory. Use an idle machine.
NOTEBOOK=FOLDER gives it that run_dir, so that a sweep's finished run with the same settings is loaded.
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import nbformat
import psutil
from nbclient import NotebookClient


def main(path: Path, run_dir: str) -> None:
    notebook, began, peak = nbformat.read(path, as_version=4), time.perf_counter(), 0
    place = 1 + next(n for n, cell in enumerate(notebook.cells) if "parameters" in cell.metadata.get("tags", ()))
    notebook.cells[place:place] = [nbformat.v4.new_code_cell(f"run_dir = {run_dir!r}")] if run_dir else []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
        client = NotebookClient(notebook, record_timing=False, coalesce_streams=True, store_widget_state=False)
        running = pool.submit(client.execute, cwd=folder)
        while not running.done():
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(child.memory_info().rss for child in psutil.Process().children(recursive=True)))
            time.sleep(0.2)
        del running.result().cells[place : place + bool(run_dir)]
        nbformat.write(notebook, path)
    print(f"{path.name}: {time.perf_counter() - began:.0f} s, {peak / 1e9:.1f} GB")


if __name__ == "__main__":
    for name, _, folder in (argument.partition("=") for argument in sys.argv[1:]):
        main(Path(name), folder and str(Path(folder).absolute()))
