"""Where an agent's weights come from: its model, its starting point, and the run that last trained it."""

from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

from llmrl_nb import digests
from llmrl_nb.agent import Agent
from llmrl_nb.model import LanguageModel
from llmrl_nb.runs import checkpoints, lessons
from llmrl_nb.runs.changes import STARTING_WEIGHTS
from llmrl_nb.runs.files import read_json
from llmrl_nb.runs.fingerprint import Fingerprint
from llmrl_nb.runs.folder import holds_run
from llmrl_nb.runs.hub import digest_of_weights, find_weights
from llmrl_nb.runs.parts import Part
from llmrl_nb.runs.run import Run


@dataclass
class LastRun:
    path: Path
    identity: str | None  # which stays the same when the folder is moved
    weights_digest: str | None  # as the run left them. None if it was interrupted before it could say


_last_run_of: WeakKeyDictionary[LanguageModel, LastRun] = WeakKeyDictionary()


def last_run_of(agent: object) -> LastRun | None:
    return _last_run_of.get(agent.model) if isinstance(agent, Agent) else None


class Origin:
    """For a small learner, whose weights follow from the seed alone. AgentOrigin has the real work."""

    def add_to(self, fingerprint: Fingerprint, run: Run | None) -> None:
        """Add the parts that describe the weights, for a comparison with `run` or for a new one."""

    def mark(self, run: Run, settled: bool) -> None:
        """Remember that `run` is training the agent or, once that is `settled`, what it left."""

    def unfinished_run(self) -> Path | None:
        """The folder of the run that last trained the agent, if that did not finish."""
        return None

    def was_trained_by_an_earlier_try_of(self, path: Path) -> bool:
        """Whether the same training of the same lesson left the agent's weights, in another folder."""
        return False

    def start_afresh(self) -> None:
        raise NotImplementedError

    def check_start_from_fits(self) -> None:
        """Refuse a `start_from` that cannot be found, or whose weights have other shapes."""


class AgentOrigin(Origin):
    def __init__(self, agent: Agent, start_from: str | Path | None) -> None:
        self.agent = agent
        self.digest = agent.model.weights_digest()
        self.start_from: Path | None = None
        self.start_from_error: Exception | None = None  # a run that has begun can carry on without its source
        if start_from is not None:
            try:
                self.start_from = find_weights(start_from)
            except (FileNotFoundError, ValueError) as error:
                self.start_from_error = error

    def add_to(self, fingerprint: Fingerprint, run: Run | None) -> None:
        model = self.agent.model
        if model.source_files:
            fingerprint.add_file("agent.model", digests.of_stamped_files(model.source_files))
        if model.revision:
            fingerprint.parts["the model's revision"] = Part({"value": model.revision})

        saved_parts = ((run and run.fingerprint) or {}).get("parts", {})
        as_saved = saved_parts.get(STARTING_WEIGHTS, {}).get("value", "")
        if self.start_from:
            starting_point = digest_of_weights(self.start_from)
            fingerprint.add_file("train.start_from", "compared as the starting point")
        elif self.start_from_error or (run and self._holds_weights_of(run)):
            starting_point = as_saved
        else:  # a fresh adapter follows from the seed, though its values may differ with torch's version
            starting_point = "fresh" if self.digest == model.fresh_digest else self.digest
        fingerprint.parts[STARTING_WEIGHTS] = Part({"value": starting_point})

    def _holds_weights_of(self, run: Run) -> bool:
        last_run = self._last_run()
        if last_run and last_run.identity == run.config.get("id") and run.checkpoints:
            return True
        sound = [path for path in run.checkpoints if not checkpoints.damage(path)]
        return any(read_json(path / "state.json").get("weights_digest") == self.digest for path in sound)

    def _last_run(self) -> LastRun | None:
        """None if something else has moved the weights since."""
        last_run = last_run_of(self.agent)
        return last_run if last_run and last_run.weights_digest in (None, self.digest) else None

    def mark(self, run: Run, settled: bool) -> None:
        if settled:
            self.digest = self.agent.model.weights_digest()
        _last_run_of[self.agent.model] = LastRun(run.path, run.config.get("id"), self.digest if settled else None)

    def unfinished_run(self) -> Path | None:
        last_run = self._last_run()
        return last_run.path if last_run and holds_run(last_run.path) and not Run(last_run.path).finished else None

    def was_trained_by_an_earlier_try_of(self, path: Path) -> bool:
        last_run = self._last_run()
        if last_run is None or self.digest == self.agent.model.fresh_digest:
            return False
        return (lessons.lesson_of(last_run.path), last_run.path.name) == (lessons.lesson_of(path), path.name)

    def start_afresh(self) -> None:
        self.agent.start_afresh()
        self.digest = self.agent.model.fresh_digest

    def check_start_from_fits(self) -> None:
        if self.start_from_error:
            raise self.start_from_error
        if self.start_from:
            self.agent.model.check_fits(self.start_from)
