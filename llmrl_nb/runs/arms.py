"""Sorting the runs under a folder into arms: runs that differ in their seed alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from llmrl_nb.runs.changes import STARTING_WEIGHTS
from llmrl_nb.runs.files import read_json, write_json
from llmrl_nb.runs.folder import holds_run
from llmrl_nb.runs.run import Run
from llmrl_nb.runs.settings import ADDED, flat_settings

Arms = dict[str, dict[int, Run]]  # by name, then by seed
SHOWN = "shown.json"  # if a folder has this, it lists the runs that count


def show_only(folder: Path, runs: Sequence[Path]) -> None:
    """For a lesson's sweep. A run that its file no longer lists stays on disk, and is left out of comparisons."""
    write_json(folder / SHOWN, [run.relative_to(folder.absolute()).as_posix() for run in runs])


def find_arms(folder: Path) -> tuple[Arms, list[str]]:
    """The finished runs, and notes on what a reader should know. Arms are named by the sweep, or by settings."""
    root = folder.absolute()
    runs = [Run(path.parent) for path in _shown(root, "metrics.jsonl") if holds_run(path.parent)]
    finished = [run for run in runs if run.finished]
    if not finished:
        raise FileNotFoundError(f"There is no finished run under {folder}. Give a sweep's output, or a folder of runs.")
    never_began = [
        path.parent for path in _shown(root, "cell.json") if not (path.parent / "main/metrics.jsonl").exists()
    ]
    unfinished = [*(run.path for run in runs if not run.finished), *never_began]
    notes = [f"Left out, as unfinished: {path.relative_to(root).as_posix()}." for path in unfinished]

    all_settings = _comparable_settings(finished)
    if len(tasks := sorted({settings["task.name"] for settings in all_settings})) > 1:
        raise ValueError(f"{folder} holds runs on different tasks ({', '.join(tasks)}). Compare one task at a time.")
    for key in ("train.eval_episodes", "train.eval_greedy", "train.eval_samples"):
        if len({settings.get(key, ADDED.get(key)) for settings in all_settings}) > 1:
            notes.append(f"The runs were not scored alike: {key} differs.")

    arms: Arms = {}
    first_of_arm: dict[str, dict[str, Any]] = {}
    for run, settings in zip(finished, all_settings, strict=True):
        place = run.path.relative_to(root).as_posix()
        cell = read_json(run.path.parent / "cell.json") if (run.path.parent / "cell.json").is_file() else {}
        name = cell["arm"] if cell else _name(settings, all_settings)
        differing = _differing(settings, first_of_arm.setdefault(name, settings))
        if differing == ["agent.dtype"]:  # as when a sweep with dtype="auto" moves to another machine
            notes.append(f"{place} was trained in another dtype than the rest of its arm.")
        elif differing:
            raise ValueError(
                f"The runs of arm {name!r} under {folder} differ in {', '.join(differing)}. "
                "Compare one sweep at a time."
            )
        if arms.setdefault(name, {}).setdefault(run.config["train"]["seed"], run) is not run:
            notes.append(f"Left out, as a repeat of its arm and seed: {place}.")
        accepted = [what for change in run.config.get("changes", ()) for what in change["what"]]
        if changes := accepted or cell.get("changes"):
            notes.append(f"{place} was changed after it began: {'; '.join(changes)}.")
    return arms, notes


def _shown(root: Path, file_name: str) -> list[Path]:
    folders = [root / name for name in read_json(root / SHOWN)] if (root / SHOWN).is_file() else [root]
    return sorted(path for folder in folders for path in folder.rglob(file_name))


def _comparable_settings(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Each run's settings but its seed, and the digests of its code and data wherever every run has them."""
    have_fingerprints = all(run.config["format"] > 1 and run.fingerprint for run in runs)
    known: dict[str, dict[str, Any]] = {}  # by algorithm: every setting that any of its runs has, old or new
    for run in sorted(runs, key=lambda run: run.config["format"]):
        known.setdefault(run.config["algorithm"]["name"], {}).update(flat_settings(run.config))
    all_settings = []
    for run in runs:
        settings = flat_settings(run.config, like=known[run.config["algorithm"]["name"]])
        settings = {name: value for name, value in settings.items() if not name.endswith(".seed")}
        if have_fingerprints and (fingerprint := run.fingerprint):
            if run.config["hardware"].get("automatic_dtype"):
                settings["agent.dtype"] = "auto"
            settings["fingerprint"] = _comparable_parts(fingerprint)
        all_settings.append(settings)
    return all_settings


def _comparable_parts(fingerprint: dict[str, Any]) -> dict[str, str]:
    """Code and files. The plain values are left out, since a script's seed may well be among them."""
    skipped = {STARTING_WEIGHTS, *fingerprint.get("files_written", ())}
    digests = {name: part.get("file") or part.get("code") for name, part in fingerprint["parts"].items()}
    return {name: digest for name, digest in digests.items() if digest and name not in skipped}


def _differing(settings: dict[str, Any], other: dict[str, Any]) -> list[str]:
    """The names of the settings, code and files in which two runs differ. A file counts by its contents."""
    settings, other = (each | each.get("fingerprint", {}) | {"fingerprint": None} for each in (settings, other))
    return [name for name in settings | other if settings.get(name) != other.get(name)]


def _name(settings: dict[str, Any], everyone: list[dict[str, Any]]) -> str:
    """The algorithm, and whatever sets this run apart from the others that use it."""
    peers = [other for other in everyone if other["algorithm.name"] == settings["algorithm.name"]]
    differing = {name for other in peers for name in _differing(settings, other)}
    values = settings.get("fingerprint", {}) | settings
    apart = [f"{name}={value}" for name, value in values.items() if name in differing]
    return " ".join([settings["algorithm.name"], *apart])
