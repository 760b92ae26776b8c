"""Whether a call asks for the very run that a folder holds, and amending the folder when it may differ."""

import platform
import uuid
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from llmrl_nb import __version__
from llmrl_nb.runs import checkpoints, fingerprint
from llmrl_nb.runs.files import write_json
from llmrl_nb.runs.run import FORMAT, Run
from llmrl_nb.runs.settings import SECTIONS, differences, flat_settings

PACKAGES = ("torch", "transformers", "peft", "accelerate", "gymnasium", "numpy")
# A checkpoint would not fit after a change to one of these, or its episodes would be played again.
STRUCTURAL = ("agent.", "train.", "task.name ", "algorithm.name ", "algorithm.episodes ", "algorithm.horizon ")
STARTING_WEIGHTS = "the agent's starting point (its weights, or those of start_from)"


@dataclass
class Request:
    """What one call asks of a run folder."""

    config: dict[str, Any]
    fingerprint: fingerprint.Fingerprint
    resume: bool = True
    extend: bool = False
    accept_changes: bool = False


@dataclass
class Changes:
    """How a request differs from a saved run. The lists hold phrases."""

    saved_updates: int
    asked_updates: int
    settings: list[str] = field(default_factory=list)
    contents: list[str] = field(default_factory=list)  # code, data and weights

    @property
    def is_longer(self) -> bool:
        return self.asked_updates > self.saved_updates

    @property
    def phrases(self) -> list[str]:
        return self.settings + self.contents

    @property
    def can_be_accepted(self) -> bool:
        return not any(phrase.startswith(STRUCTURAL) for phrase in self.settings)


def changes_from(run: Run, request: Request) -> Changes:
    asked = flat_settings(request.config)
    saved = flat_settings(run.config, like=asked)
    changes = Changes(saved["train.updates"], asked["train.updates"])
    skipped = {"train.updates"} if changes.is_longer else set()
    if request.config["hardware"].get("automatic_dtype"):
        skipped.add("agent.dtype")  # it follows from the device, which may change
    if run.config["format"] > 1 and (saved_fingerprint := run.fingerprint):
        skipped |= request.fingerprint.settings_that_are_compared_here(saved_fingerprint)
        changes.contents = request.fingerprint.changes_since(saved_fingerprint)
    for name in skipped:
        saved.pop(name, None)
        asked.pop(name, None)
    changes.settings = differences(saved, asked)
    return changes


def refuse_unless_allowed(run: Run, changes: Changes, request: Request) -> None:
    if not request.resume:
        raise FileExistsError(f"{run.path} already holds a run. Pass resume=True, or use another run_dir.")
    if changes.phrases and not (request.accept_changes and changes.can_be_accepted):
        what = "other settings" if changes.settings else "other code, data or weights"
        way_on = "Undo that, or use another run_dir."
        if changes.can_be_accepted:
            way_on = (
                "Use a new run_dir to train afresh. Or, to carry on in this folder and have the change recorded, "
                "pass accept_changes=True (in a lesson, the override train.accept_changes)."
            )
        raise ValueError(f"{run.path} holds a run with {what}: {'; '.join(changes.phrases)}. {way_on}")
    if changes.is_longer and not request.extend:
        raise ValueError(
            f"{run.path} holds a run with other settings: train.updates was {changes.saved_updates} and is now "
            f"{changes.asked_updates}. To train it on, pass extend=True (in a lesson, the override train.extend). "
            "Or use another run_dir."
        )


def create(folder: Path, request: Request) -> None:
    """config.json comes last, since it is what makes a folder a run."""
    versions = {"llmrl-nb": __version__, "python": platform.python_version()}
    versions |= {package: version(package) for package in PACKAGES}
    write_json(folder / fingerprint.FILE, request.fingerprint.record())
    write_json(
        folder / "config.json", {"format": FORMAT, "id": uuid.uuid4().hex, **request.config, "versions": versions}
    )


def amend(run: Run, changes: Changes, request: Request) -> None:
    """Record an extension, an accepted change, or the new paths of files that have moved."""
    config = dict(run.config)
    updates_done = checkpoints.update_of(run.checkpoints[-1]) if run.checkpoints else 0
    if changes.is_longer:
        reopen(run)
        config["extended_from"] = [*config.get("extended_from", ()), changes.saved_updates]
        config["kept_updates"] = [*config.get("kept_updates", ()), updates_done]
    if changes.phrases:
        config["changes"] = [*config.get("changes", ()), {"update": updates_done, "what": changes.phrases}]
        config["model_revision"] = request.config.get("model_revision")
    for section in SECTIONS:
        for name, value in request.config[section].items():
            is_state = f"{section}.{name}" in request.fingerprint.working_state
            if (name in config[section] or changes.phrases) and not is_state and name != "dtype":
                config[section] = config[section] | {name: value}
    if config != run.config:
        write_json(run.path / "config.json", config)
    if changes.phrases and (saved := run.fingerprint):
        record = saved | request.fingerprint.record()
        if STARTING_WEIGHTS in saved["parts"]:  # an accepted change cannot alter where the run started
            record["parts"][STARTING_WEIGHTS] = saved["parts"][STARTING_WEIGHTS]
        write_json(run.path / fingerprint.FILE, record)


def reopen(run: Run) -> None:
    """Make a finished run unfinished. Its scores and last episodes stay, under the number of their update."""
    if (summary := run.summary) is None:
        return
    suffix = f"update-{summary.get('updates', run.config['train']['updates']):06d}"
    after = run.path / "episodes" / "after.jsonl"
    (run.path / "summary.json").replace(run.path / f"summary-{suffix}.json")
    if after.exists():
        after.replace(after.with_name(f"after-{suffix}.jsonl"))
