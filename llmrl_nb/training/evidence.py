"""The evidence of a run's identity: its fingerprint, its witnesses, and which of its values are working state."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium

from llmrl_nb import digests
from llmrl_nb.runs.files import write_json
from llmrl_nb.runs.fingerprint import Fingerprint, Part, trained_weights
from llmrl_nb.runs.folder import THIS_PROCESS
from llmrl_nb.runs.hub import digest_of_weights, find_weights
from llmrl_nb.runs.migrate import REVISION, STARTING_POINT
from llmrl_nb.runs.run import FINGERPRINT, Run, file_digests
from llmrl_nb.training.cloning import Cloning
from llmrl_nb.training.request import Request


def fingerprint_of(request: Request, run: Run | None = None) -> Fingerprint:
    """For a comparison with `run`, or for a new one."""
    fingerprint = _code_and_values(request)
    files = {"the description of the tools": digests.of_text(request.task.tools_json)}
    files["the set of scored prompts"] = request.config["scored_set"]
    for number, task in enumerate(request.stages.tasks, start=1):
        name = "task" if task is request.task else f"stage {number}"
        files |= {f"{name}.{option}": digest for option, digest in file_digests(task).items()}
    if isinstance(request.algorithm, Cloning) and request.algorithm.teacher != "bot":
        teacher = Run(request.algorithm.teacher)
        files["algorithm.teacher"] = digest_of_weights(
            find_weights(teacher.path) if teacher.checkpoints else teacher.path
        )
    if request.is_language_agent:
        model = request.agent.model
        if model.source_files:
            files["agent.model"] = digests.of_stamped_files(model.source_files)
        if request.settings["start_from"] is not None:
            files["train.start_from"] = "compared as the starting point"
        fingerprint.parts[REVISION] = Part("value", model.revision or "")
        fingerprint.parts[STARTING_POINT] = Part("value", _starting_point(request, run))
    fingerprint.parts |= {name: Part("file", digest) for name, digest in files.items()}
    return fingerprint


def _code_and_values(request: Request) -> Fingerprint:
    """The part that training itself may change, as by counting calls or writing a log."""
    fingerprint = Fingerprint()
    fingerprint.add_subject("task", request.task, request.task.settings)
    fingerprint.add_subject("algorithm", request.algorithm, request.algorithm_settings)
    for number, stage in enumerate(request.settings.get("curriculum", ()), start=1):
        fingerprint.add_settings(f"stage {number}", stage)
    if request.own_code:
        fingerprint.add("the loop", list(request.own_code))
    spec = gymnasium.registry.get(request.task.env_id)
    if spec and not str(spec.entry_point).startswith("gymnasium."):
        maker: Any = spec.entry_point
        with suppress(ImportError):
            maker = gymnasium.envs.registration.load_env_creator(maker) if isinstance(maker, str) else maker
        fingerprint.add(f"the environment {spec.id}", (maker, spec.kwargs, spec.max_episode_steps))
    fingerprint.follow_modules()
    return fingerprint


def _starting_point(request: Request, run: Run | None) -> str:
    """An agent that `run` has trained started where that run did, and so did one whose `start_from` is gone."""
    if request.start_from:
        return digest_of_weights(request.start_from)
    starts_again = request.own_code is not None and (request.extend or request.accept_changes)
    if run and (request.settings["start_from"] is not None or (request.was_trained_by(run) and not starts_again)):
        _, saved = run.fingerprint["parts"].get(STARTING_POINT, ("value", "unknown"))
        return str(saved)
    return trained_weights(request.agent.model)


class WorkingState:
    """A value that training changes, such as a counter, is no part of the run's identity. Nor is a log."""

    def __init__(self, run: Run, request: Request) -> None:
        self.run = run
        self.request = request
        self.at_start = _code_and_values(request)
        self.data = {name for name, part in self.at_start.parts.items() if part.kind == "file"}

    def watch(self, replay: Callable[[], None]) -> None:
        """A file that changes while the user's code replays some episodes is a log. Any other is data."""
        existing = {name: file for name, file in self.at_start.files.items() if file.is_file()}
        before = {name: digests.of_file(file) for name, file in existing.items()}
        replay()
        self.data -= {name for name, file in existing.items() if digests.of_file(file) != before[name]}

    def record(self) -> None:
        before, now = self.at_start.parts, _code_and_values(self.request).parts
        changed = {name for name in before | now if before.get(name) != now.get(name)}
        if state := changed - self.data:
            record = self.run.fingerprint
            record |= {"state": sorted({*record["state"], *state}), "process": THIS_PROCESS}
            with suppress(OSError):  # this must not hide whatever ended the training
                write_json(self.run.path / FINGERPRINT, record)
