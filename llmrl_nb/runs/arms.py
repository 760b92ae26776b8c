"""Sorting the runs under a folder into arms: runs that differ in their seed alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from llmrl_nb import digests
from llmrl_nb.runs.files import read_json, write_json
from llmrl_nb.runs.folder import holds_run, is_in_sweep
from llmrl_nb.runs.migrate import STARTING_POINT
from llmrl_nb.runs.run import Run
from llmrl_nb.runs.settings import BEGINNINGS, flat_settings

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
    if len({run.config["scored_set"] for run in finished} - {""}) > 1:
        raise ValueError(
            f"The runs under {folder} were scored on different sets of prompts, so their scores cannot be compared. "
            "Give them all the same test data, and teach none of it."
        )
    for key in ("train.eval_episodes", "train.eval_greedy", "train.eval_samples"):
        if len({settings[key] for settings in all_settings if key in settings}) > 1:
            notes.append(f"The runs were not scored alike: {key} differs.")

    arms: Arms = {}
    first_of_arm: dict[str, dict[str, Any]] = {}
    for run, settings in zip(finished, all_settings, strict=True):
        place = run.path.relative_to(root).as_posix()
        cell = read_json(run.path.parent / "cell.json") if is_in_sweep(run.path) else {}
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
    paths = (path for folder in folders for path in folder.rglob(file_name))
    return sorted(path for path in paths if not path.parent.match("checkpoints/*update-*"))


def _comparable_settings(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Each run's settings but its seed, and the digests of its code and data, which stand for any setting they name."""
    known: dict[str, dict[str, Any]] = {}  # by algorithm: every setting that any of its runs has, old or new
    for run in sorted(runs, key=lambda run: run.config["format"]):
        known.setdefault(run.config["algorithm"]["name"], {}).update(flat_settings(run.config))
    all_settings = []
    for run, parts in zip(runs, _comparable_parts(runs), strict=True):
        settings = flat_settings(run.config, like=known[run.config["algorithm"]["name"]])
        if run.config["hardware"].get("automatic_dtype"):
            settings["agent.dtype"] = "auto"
        all_settings.append({name: value for name, value in settings.items() if not name.endswith(".seed")} | parts)
    return all_settings


def _comparable_parts(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """The digests of each run, without those that may rightly differ between two seeds, or that an older run lacks."""
    records = [run.fingerprint for run in runs]
    working_state = {name for record in records for name in record["state"]}
    not_seeds = {
        name
        for run, record in zip(runs, records, strict=True)
        for name, (_, digest) in record["parts"].items()
        if digest != digests.of_text(str(run.config["train"]["seed"]))
    }
    all_parts = []
    for run, record in zip(runs, records, strict=True):
        parts: dict[str, Any] = dict(record.get("older_code", {}))
        for key, in_words in BEGINNINGS.items():
            if all(key in other.config for other in runs):
                parts[in_words] = run.config[key]
        in_sweep = is_in_sweep(run.path)  # whose values follow from its arm and its seed alone
        for name, (kind, digest) in record["parts"].items():
            is_seed = "seed" in name.lower() and name not in not_seeds
            is_known_to_all = all(name in other["parts"] or not other.get("is_partial") for other in records)
            if name == STARTING_POINT and is_known_to_all:  # a fine-tuning's weights differ with its seed
                parts[name] = "fresh" if digest == "fresh" else f"trained {run.config.get('taught', '')}".strip()
            elif kind == "code" or (is_known_to_all and not (kind == "value" and (in_sweep or is_seed))):
                parts[name] = digest
        all_parts.append(parts | dict.fromkeys(working_state))
    return all_parts


def _differing(settings: dict[str, Any], other: dict[str, Any]) -> list[str]:
    return [name for name in settings | other if settings.get(name) != other.get(name)]


def _name(settings: dict[str, Any], everyone: list[dict[str, Any]]) -> str:
    """The algorithm, and whatever sets this run apart from the others that use it."""
    peers = [other for other in everyone if other["algorithm.name"] == settings["algorithm.name"]]
    differing = {name for other in peers for name in _differing(settings, other)}
    apart = [f"{name}={value}" for name, value in settings.items() if name in differing]
    return " ".join([settings["algorithm.name"], *apart])
