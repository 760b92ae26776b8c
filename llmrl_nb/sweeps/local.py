"""Running a sweep's cells on this machine, a bounded number at a time."""

import os
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from queue import SimpleQueue
from threading import Event

import psutil

from llmrl_nb.sweeps.cell import Cell


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


def visible_gpus() -> list[str]:
    import torch

    count = torch.cuda.device_count()
    return (os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(count)))).split(",")[:count]


def threads_of_a_run(parallel: int, cores: int) -> int:
    """An equal share of the cores, but no more than the user's own OMP_NUM_THREADS."""
    threads = cores // parallel
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal():
        threads = min(threads, int(asked))
    return max(threads, 1)


def slots(parallel: int, cores: int, gpus: list[str]) -> list[dict[str, str]]:
    """The environment of each of `parallel` runs: its threads, and one GPU in turn."""
    threads = str(threads_of_a_run(parallel, cores))
    shared = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
    return [shared | ({"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {}) for slot in range(parallel)]


def run_cells(cells: list[Cell], parallel: int | None) -> Generator[tuple[Cell, str | None], None, None]:
    """Yields each cell as it ends, with why it failed. By default, one runs per GPU or else per two cores."""
    gpus, cores = visible_gpus(), usable_cores()
    parallel = parallel or len(gpus) or max(cores // 2, 1)
    free: SimpleQueue[dict[str, str]] = SimpleQueue()
    for slot in slots(parallel, cores, gpus):  # not by the cells that are left: a resumed run keeps its threads
        free.put(slot)
    stopping = Event()

    def work(cell: Cell) -> tuple[Cell, str | None]:
        slot = free.get()
        try:
            return cell, cell.run(slot, stopping.is_set)
        except (OSError, RuntimeError, ValueError) as error:
            return cell, str(error)
        finally:
            free.put(slot)

    pool = ThreadPoolExecutor(parallel)
    try:
        yield from (future.result() for future in as_completed([pool.submit(work, cell) for cell in cells]))
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)
