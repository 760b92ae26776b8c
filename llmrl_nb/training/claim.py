"""Claiming the folder that a training will use: a new one, or one that holds the same run."""

import os
import platform
import uuid
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from llmrl_nb import __version__, digests
from llmrl_nb.runs import checkpoints, folder, identity, user_code
from llmrl_nb.runs.files import write_json
from llmrl_nb.runs.fingerprint import Fingerprint
from llmrl_nb.runs.identity import Changes
from llmrl_nb.runs.migrate import FORMAT, STARTING_POINT
from llmrl_nb.runs.run import FINGERPRINT, WITNESSES, Run
from llmrl_nb.runs.settings import SECTIONS
from llmrl_nb.training.evidence import fingerprint_of
from llmrl_nb.training.request import Request

PACKAGES = ("torch", "transformers", "peft", "accelerate", "gymnasium", "numpy")
NOT_REPEATABLE = " A replay of its episodes does not come out the same twice, so its code and data were compared alone."


def claim(request: Request, stack: ExitStack) -> Path:
    """The run's folder, whose lock `stack` now holds. A call that is refused leaves agent and folder as they were."""
    if request.path is None:
        return _claim_any_folder(request, stack)
    path = folder.in_use(request.path)
    if folder.holds_run(path):
        run = Run(path)
        changes = _compare(run, request)
        if _is_allowed(changes, request) or not folder.is_automatic(request.path):
            _carry_on(run, changes, request, stack)
            return path
        path = folder.move_on(request.path)
        print(f"Since the last training, {'; '.join(changes.phrases)}. So this one starts anew, in {path.as_posix()}.")
    _forget_an_earlier_try(request, path)
    return _create(path, request, stack)


def _claim_any_folder(request: Request, stack: ExitStack) -> Path:
    """With no run_dir: a new numbered folder, unless this very training of this agent was stopped."""
    path = request.last_run
    if request.resume and path and not Run(path).finished:
        changes = _compare(Run(path), request)
        if _is_allowed(changes, request) and not changes.is_longer:
            _carry_on(Run(path), changes, request, stack)
            return path
    return _create(folder.numbered_folder(request.config["task"]["name"]), request, stack)


def _is_allowed(changes: Changes, request: Request) -> bool:
    return not changes.phrases or (request.accept_changes and changes.can_be_accepted)


def _compare(run: Run, request: Request) -> Changes:
    with ExitStack() as stack:
        if request.is_language_agent:  # the replay needs the prompts as that run laid them out
            stack.callback(request.agent.use_prompt_format, request.agent.chat.format)
            request.agent.use_prompt_format(run.config["prompt_format"])
        return identity.changes_from(run, request.config, fingerprint_of(request, run), request.replay)


def _forget_an_earlier_try(request: Request, path: Path) -> None:
    """In a notebook's own folders, a training that starts anew must not begin from what its last try learned."""
    last = request.last_run
    if not (last and last.name == path.name and folder.is_automatic(last) and folder.is_automatic(path)):
        return
    if request.was_trained_by(Run(last)):
        request.agent.start_afresh()
        print("The agent has a fresh adapter. What it had learned is still in the earlier run's folder.")


def _create(path: Path, request: Request, stack: ExitStack) -> Path:
    """config.json comes last, since it is what makes a folder a run."""
    if any(item.name != FINGERPRINT for item in path.glob("[!.]*")):
        raise FileExistsError(f"{path} holds other files and no run. Use a new or empty folder as run_dir.")
    fingerprint = fingerprint_of(request)
    if folder.is_in_sweep(path):
        _check_sibling(path, request, fingerprint)
    stack.enter_context(folder.locked(path))
    if folder.holds_run(path):
        raise RuntimeError(f"Another process has just begun a run in {path}. Use another folder.")
    versions = {"llmrl-nb": __version__, "python": platform.python_version()}
    versions |= {package: version(package) for package in PACKAGES}
    write_json(path / FINGERPRINT, _record(path, fingerprint))
    write_json(path / "config.json", {"format": FORMAT, "id": uuid.uuid4().hex, **request.config, "versions": versions})
    return path


def _check_sibling(path: Path, request: Request, fingerprint: Fingerprint) -> None:
    """A sweep's run may join its arm only if it is the same experiment as a finished one."""
    for summary in sorted(path.absolute().parents[1].glob(f"*/{path.name}/summary.json"))[:1]:
        phrases = identity.changes_from_sibling(Run(summary.parent), fingerprint, request.replay)
        if phrases and not request.accept_changes:
            raise ValueError(
                f"This is not the experiment that {summary.parent} ran, in the same arm: {'; '.join(phrases)}. "
                "Undo that, or give the sweep another output folder."
            )


def _record(path: Path, fingerprint: Fingerprint) -> dict[str, Any]:
    """With the places of its files, so that a sweep can see that one has changed without running anything."""
    record = identity.record(fingerprint)
    if folder.is_in_sweep(path):
        for name, file in (fingerprint.files | user_code.imported_files()).items():
            with suppress(OSError, SyntaxError, ValueError):  # on Windows, no relative path leads to another drive
                record["files"][name] = [Path(os.path.relpath(file, path)).as_posix(), digests.of_source_or_data(file)]
    return record


def _carry_on(run: Run, changes: Changes, request: Request, stack: ExitStack) -> None:
    _refuse_unless_allowed(run, changes, request)
    if run.finished and not (changes.phrases or changes.is_longer or _has_lost_its_weights(run)):
        with suppress(OSError, RuntimeError):  # it can be loaded from a read-only folder, or by several processes
            stack.enter_context(folder.locked(run.path))
            _write_config(run, run.config | _present_settings(run, request, only_saved=True))
        remark = "" if changes.is_repeatable else NOT_REPEATABLE
        print(f"Loaded the finished run in {folder.shown(run.path)}. Nothing was trained.{remark}")
        return
    if run.checkpoints:
        checkpoint, _ = checkpoints.find_sound(run.path)  # which raises if there is none
        run.taught_in(checkpoint, request.agent.model)  # which checks the base of an older one
        request.agent.model.check_fits(checkpoint)
    elif run.finished and request.is_language_agent:
        raise FileNotFoundError(f"{run.path} holds no checkpoint to train on from. Use a new run_dir.")
    stack.enter_context(folder.locked(run.path))
    if Run(run.path).config != run.config:
        raise RuntimeError(f"Another process has just changed the run in {run.path}. Make this call again.")
    if run.finished and changes.phrases and not changes.is_longer and run.checkpoints and request.own_code is None:
        print("The run has finished, so it is only scored again. Its `before` score is from before the change.")
    _amend(run, changes, request)


def _has_lost_its_weights(run: Run) -> bool:
    """If so, it trains on from the checkpoint before, and ends at those weights again."""
    try:
        return bool(run.checkpoints) and not run.checkpoint()
    except ValueError:
        return True


def _refuse_unless_allowed(run: Run, changes: Changes, request: Request) -> None:
    if not request.resume:
        raise FileExistsError(f"{run.path} already holds a run. Pass resume=True, or use another run_dir.")
    if not _is_allowed(changes, request):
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
            f"{run.path} holds a run with other settings: train.updates was {run.config['train']['updates']} and is "
            f"now {request.settings['updates']}. To train it on, pass extend=True (in a lesson, the override "
            "train.extend). Or use another run_dir."
        )


def _amend(run: Run, changes: Changes, request: Request) -> None:
    """Make the run an unfinished one of today's format, and record any extension or accepted change."""
    config: dict[str, Any] = run.config | _present_settings(run, request) | {"format": FORMAT}
    updates_done = checkpoints.update_of(run.checkpoints[-1]) if run.checkpoints else 0
    if changes.is_longer:
        config["extended_from"] = [*config.get("extended_from", ()), run.config["train"]["updates"]]
        config["kept_updates"] = [*config.get("kept_updates", ()), updates_done]
    if changes.phrases:
        config["changes"] = [*config.get("changes", ()), {"update": updates_done, "what": changes.phrases}]
    config |= {name: request.config.get(name) for name in ("model_revision", "scored_set", "framing")}
    _set_scores_aside(run)
    _write_config(run, config)
    saved = run.fingerprint
    if changes.phrases or saved.get("is_partial"):
        (run.path / WITNESSES).unlink(missing_ok=True)
        record = _record(run.path, fingerprint_of(request, run))
        if request.is_language_agent:  # an accepted change cannot alter where the run started
            record["parts"][STARTING_POINT] = saved["parts"].get(STARTING_POINT, record["parts"][STARTING_POINT])
        write_json(run.path / FINGERPRINT, record)


def _present_settings(run: Run, request: Request, only_saved: bool = False) -> dict[str, Any]:
    """The config's sections, with the new paths of files that have moved. A counter keeps its first value."""
    kept = {"agent.dtype", *run.fingerprint["state"]}
    return {
        section: run.config[section]
        | {
            name: value
            for name, value in request.config[section].items()
            if f"{section}.{name}" not in kept and (name in run.config[section] or not only_saved)
        }
        for section in SECTIONS
    }


def _write_config(run: Run, config: dict[str, Any]) -> None:
    if config != run.config:
        write_json(run.path / "config.json", config)


def _set_scores_aside(run: Run) -> None:
    """A finished run's scores and last episodes stay, under the number of their update."""
    if (summary := run.summary) is None:
        return
    suffix = f"update-{summary.get('updates', run.config['train']['updates']):06d}"
    if earlier := len(list(run.path.glob(f"summary-{suffix}*"))):
        suffix += f"-{earlier + 1}"
    after = run.path / "episodes" / "after.jsonl"
    (run.path / "summary.json").replace(run.path / f"summary-{suffix}.json")
    if after.exists():
        after.replace(after.with_name(f"after-{suffix}.jsonl"))
