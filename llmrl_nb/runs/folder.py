"""Claiming a run folder: a new one, or one whose settings match."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from llmrl_nb import __version__
from llmrl_nb.runs.files import plain, write_json
from llmrl_nb.runs.run import FORMAT, Run

SECTIONS = ("task", "agent", "algorithm", "train")  # the parts of config.json that must match to resume
# Settings that an older run may lack, with the values under which it ran. A missing None needs no entry.
ADDED: dict[str, dict[str, Any]] = {
    "agent": {"marker": "Action:"},
    "algorithm": {"length_cost": 0.0, "per": "step", "token_lam": 0.98, "replay": 0, "max_ratio": 2.0},
    "train": {"teacher_skill": 0.0, "afterthought": False},
}
PACKAGES = ("torch", "transformers", "peft", "accelerate", "gymnasium", "numpy")


def numbered_folder(name: str, parent: Path = Path("runs")) -> Path:
    """Make the first free one of runs/NAME-001, runs/NAME-002, ..."""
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


def prepare(folder: Path, config: dict[str, Any], resume: bool) -> None:
    """Write config.json in an empty folder, or check it against the one that is there."""
    if (folder / "config.json").exists():
        if not resume:
            raise FileExistsError(f"{folder} already holds a run. Pass resume=True, or use another run_dir.")
        saved, asked = (
            {section: each[section] for section in SECTIONS} for each in (Run(folder).config, plain(config))
        )
        for section, added in ADDED.items():
            saved[section] = {key: value for key, value in added.items() if key in asked[section]} | saved[section]
        if changes := "; ".join(differences(saved, asked)):
            raise ValueError(f"{folder} holds a run with other settings: {changes}. Undo that, or use another run_dir.")
    elif any(not item.name.startswith(".") for item in folder.iterdir()):
        raise FileExistsError(f"{folder} holds other files and no run. Use a new or empty folder as run_dir.")
    else:
        versions = {"llmrl-nb": __version__, "python": platform.python_version()} | {p: version(p) for p in PACKAGES}
        write_json(folder / "config.json", {"format": FORMAT, **config, "versions": versions})


def differences(saved: dict[str, Any], asked: dict[str, Any], prefix: str = "") -> list[str]:
    """A phrase for each setting that differs, by its dotted name."""
    found = []
    for key in saved | asked:
        old, new = saved.get(key), asked.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            found += differences(old, new, f"{prefix}{key}.")
        elif old != new:
            found.append(f"{prefix}{key} was {old!r} and is now {new!r}")
    return found
