"""python scripts/save_notebooks.py NOTEBOOK...: run each in the laptop profile, and save it with its outputs.

Prints the time from the kernel's start to its end, and the peak memory. Use an idle machine.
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


def main(path: Path) -> None:
    notebook, began, peak = nbformat.read(path, as_version=4), time.perf_counter(), 0
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
        client = NotebookClient(notebook, record_timing=False, coalesce_streams=True, store_widget_state=False)
        running = pool.submit(client.execute, cwd=folder)
        while not running.done():
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(child.memory_info().rss for child in psutil.Process().children(recursive=True)))
            time.sleep(0.2)
        nbformat.write(running.result(), path)
    print(f"{path.name}: {time.perf_counter() - began:.0f} s, {peak / 1e9:.1f} GB")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        main(Path(name))
