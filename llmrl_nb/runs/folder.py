"""Making and locking a run's folder."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout


def numbered_folder(name: str, parent: Path = Path("runs")) -> Path:
    """Make the first free one of runs/NAME-001, runs/NAME-002, ..."""
    name = re.sub(r'[<>:"/\\|?*]', "_", name)  # as in a task that is named ALE/Pong-v5
    parent.mkdir(parents=True, exist_ok=True)
    numbers = count(1)
    while True:
        folder = parent / f"{name}-{next(numbers):03d}"
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The operating system lets go of the lock if the process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise RuntimeError(
            f"Another process is writing {folder}. Wait for it, stop it, or use another folder."
        ) from None
    try:
        yield
    finally:
        lock.release()


def holds_run(folder: Path) -> bool:
    return (folder / "config.json").exists()
