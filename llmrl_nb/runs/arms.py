"""Sorting the runs under a folder into arms: runs that differ in their seed alone."""

from pathlib import Path
from typing import Any

from llmrl_nb.runs.files import read_json
from llmrl_nb.runs.folder import SECTIONS
from llmrl_nb.runs.run import Run

Arms = dict[str, dict[int, Run]]  # by name, then by seed


def find_arms(folder: Path) -> tuple[Arms, list[str]]:
    """The finished runs, and notes on what a reader should know. Arms are named by the sweep, or by settings."""
    runs = [
        Run(path.parent) for path in sorted(folder.rglob("metrics.jsonl")) if (path.parent / "config.json").is_file()
    ]
    finished = [run for run in runs if run.finished]
    if not finished:
        raise FileNotFoundError(f"There is no finished run under {folder}. Give a sweep's output, or a folder of runs.")
    root = folder.absolute()
    never_began = [path.parent for path in root.rglob("cell.json") if not (path.parent / "main/metrics.jsonl").exists()]
    unfinished = [*(run.path for run in runs if not run.finished), *never_began]
    notes = [f"Left out, as unfinished: {path.relative_to(root).as_posix()}." for path in unfinished]
    settings = [_flat(run) for run in finished]
    if len(tasks := sorted({own["task.name"] for own in settings})) > 1:
        raise ValueError(f"{folder} holds runs on different tasks ({', '.join(tasks)}). Compare one task at a time.")
    for key in ("train.eval_episodes", "train.eval_greedy"):
        if len({own[key] for own in settings}) > 1:
            notes.append(f"The runs were not scored alike: {key} differs.")
    arms: Arms = {}
    first: dict[str, dict[str, Any]] = {}
    for run, own in zip(finished, settings, strict=True):
        cell = run.path.parent / "cell.json"
        name = read_json(cell)["arm"] if cell.is_file() else _name(own, settings)
        if first.setdefault(name, own) != own:
            changed = ", ".join(key for key in own if own[key] != first[name].get(key))
            raise ValueError(
                f"The runs of arm {name!r} under {folder} differ in {changed}. Compare one sweep at a time."
            )
        if arms.setdefault(name, {}).setdefault(run.config["train"]["seed"], run) is not run:
            notes.append(f"Left out, as a repeat of its arm and seed: {run.path.relative_to(root).as_posix()}.")
    return arms, notes


def _flat(run: Run) -> dict[str, Any]:
    return {f"{part}.{key}": value for part in SECTIONS for key, value in run.config[part].items() if key != "seed"}


def _name(own: dict[str, Any], everyone: list[dict[str, Any]]) -> str:
    """The algorithm, and whatever sets this run apart from the others that use it."""
    peers = [other for other in everyone if other["algorithm.name"] == own["algorithm.name"]]
    apart = [f"{key}={value}" for key, value in own.items() if any(other.get(key) != value for other in peers)]
    return " ".join([own["algorithm.name"], *apart])
