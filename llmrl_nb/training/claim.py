"""Claiming the folder that a training will use: a new one, or one that holds the same run."""

import os
import platform
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from llmrl_nb.learning.algorithms import Algorithm
from llmrl_nb.model import devices
from llmrl_nb.runs import changes, checkpoints, fingerprint, folder, lessons
from llmrl_nb.runs.changes import Request
from llmrl_nb.runs.files import plain, write_json
from llmrl_nb.runs.run import Run, class_name
from llmrl_nb.tasks import Task
from llmrl_nb.training import interrupts
from llmrl_nb.training.origin import Origin, last_run_of
from llmrl_nb.training.ranks import Ranks


def describe(task: Task, algorithm: Algorithm, settings: Mapping[str, Any], **others: Any) -> dict[str, Any]:
    """A run's config, as config.json holds it."""
    algorithm_settings = {"name": type(algorithm).__name__, **asdict(algorithm)}
    config = {"algorithm": algorithm_settings, "train": settings, "task": task.settings, "task_class": class_name(task)}
    return dict(plain(config | others))


def hardware(device: torch.device, processes: int) -> dict[str, Any]:
    machine = {"device": device.type, "name": devices.describe(device), "system": platform.system()}
    return machine | {"cores": os.cpu_count(), "threads": torch.get_num_threads(), "processes": processes}


@contextmanager
def claimed(run_dir: str | Path | None, task: Task, request: Request, origin: Origin, ranks: Ranks) -> Iterator[Run]:
    """Yields the run, and holds its lock. A call that is refused leaves the agent and the folder as they were."""
    with ExitStack() as stack:
        paths = []
        if ranks.main:
            paths.append(_choose_folder(run_dir, request, origin))
            _open(paths[0], request, origin, stack)
        (path,) = ranks.gather(paths)
        run = Run(path, task)
        origin.mark(run, settled=False)
        try:
            yield run
        finally:
            origin.mark(run, settled=True)
            if ranks.main:
                _note_files_written(run, request)


@contextmanager
def explaining_a_stop(run_dir: str | Path | None, agent: object) -> Iterator[None]:
    try:
        with interrupts.at_safe_moments():
            yield
    except KeyboardInterrupt as interrupt:
        note = "Stopped. The same call resumes the training: in a notebook, run this cell again."
        if run_dir is None and (last_run := last_run_of(agent)) and not Run(last_run.path).finished:
            note += f" If that makes a new agent, or after a restart, first add run_dir={last_run.path.as_posix()!r}."
        interrupts.explain(interrupt, note)
        raise


def _choose_folder(run_dir: str | Path | None, request: Request, origin: Origin) -> Path:
    if run_dir is None:
        unfinished = origin.unfinished_run()
        if unfinished and request.resume and _is_same_run(unfinished, request, origin):
            return unfinished
        origin.check_start_from_fits()
        return folder.numbered_folder(request.config["task"]["name"])

    asked = Path(run_dir).expanduser()
    if not lessons.lesson_of(asked):
        return asked
    path = lessons.in_use(asked)
    if folder.holds_run(path):
        differing = _changes(Run(path), request, origin)
        if not differing.phrases or (request.accept_changes and differing.can_be_accepted):
            return path
        path = lessons.replace(asked)
        print(
            f"Since the last training, {'; '.join(differing.phrases)}. So this one starts anew, in {path.as_posix()}."
        )
    if origin.was_trained_by_an_earlier_try_of(path):
        origin.start_afresh()
        print("The agent has a fresh adapter. What it had learned is still in the earlier run's folder.")
    return path


def _changes(run: Run, request: Request, origin: Origin) -> changes.Changes:
    origin.add_to(request.fingerprint, run)
    return changes.changes_from(run, request)


def _is_same_run(path: Path, request: Request, origin: Origin) -> bool:
    differing = _changes(Run(path), request, origin)
    return not (differing.phrases or differing.is_longer)


def _open(path: Path, request: Request, origin: Origin, stack: ExitStack) -> None:
    """The checks come before the lock, which is itself a file, and again under it."""
    is_done = _check(path, request, origin)
    try:
        stack.enter_context(folder.locked(path))
    except (OSError, RuntimeError):
        if is_done:  # a finished run can be loaded from a read-only folder, or while another process loads it too
            return
        raise
    if not folder.holds_run(path):
        origin.add_to(request.fingerprint, run=None)
        changes.create(path, request)
        return
    run = Run(path)
    differing = _changes(run, request, origin)
    changes.refuse_unless_allowed(run, differing, request)
    if _lost_its_last_weights(run):
        changes.reopen(run)  # it trains on from the checkpoint before, and so ends at those weights again
    with suppress(OSError) if is_done else nullcontext():
        changes.amend(run, differing, request)


def _check(path: Path, request: Request, origin: Origin) -> bool:
    """Raises if the call must be refused. Returns whether the run is done, so that it only has to be loaded."""
    if not folder.holds_run(path):
        visible = [item.name for item in path.glob("[!.]*") if item.name != fingerprint.FILE]
        if visible:
            raise FileExistsError(f"{path} holds other files and no run. Use a new or empty folder as run_dir.")
        origin.check_start_from_fits()
        return False
    run = Run(path)
    differing = _changes(run, request, origin)
    changes.refuse_unless_allowed(run, differing, request)
    if run.finished and not (differing.phrases or differing.is_longer or _lost_its_last_weights(run)):
        return True
    if run.checkpoints:
        checkpoints.find_sound(path)  # which raises if there is none
    elif run.finished and run.config["agent"]:
        raise FileNotFoundError(f"{path} holds no checkpoint to train on from. Use a new run_dir.")
    else:
        origin.check_start_from_fits()
    return False


def _lost_its_last_weights(run: Run) -> bool:
    return run.finished and bool(run.checkpoints) and bool(checkpoints.damage(run.checkpoints[-1], weights_only=True))


def _note_files_written(run: Run, request: Request) -> None:
    """A file that the user's code writes to, such as a log, is output and not data."""
    written = request.fingerprint.note_what_training_changed()
    if written and (record := run.fingerprint):
        record["files_written"] = sorted({*record.get("files_written", ()), *written})
        with suppress(OSError):  # this must not hide whatever ended the training
            write_json(run.path / fingerprint.FILE, record)
