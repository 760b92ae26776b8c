"""The writer of a run folder: its scores, its rows of metrics, its sample episodes and its witnesses.

It also calls the callbacks. Every process calls these methods, and the first alone writes and calls back.
"""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

from llmrl_nb.episodes import Episode
from llmrl_nb.evaluation.playing import baseline_returns
from llmrl_nb.evaluation.scores import Evaluation
from llmrl_nb.rollout import evaluation_starts, play
from llmrl_nb.runs import checkpoints, files
from llmrl_nb.runs.folder import numbered_folder
from llmrl_nb.runs.run import Run
from llmrl_nb.seeds import derive
from llmrl_nb.tasks import Task, WritingTask
from llmrl_nb.training import played
from llmrl_nb.training.callbacks import Callback, Training
from llmrl_nb.training.claim import claim
from llmrl_nb.training.evidence import WorkingState
from llmrl_nb.training.request import Request

SAMPLES = 8  # episodes kept from each evaluation
KEPT_REPLIES = 16  # episodes from a checkpoint's update, which is two usual groups. A game's are long, and it keeps one
TOTALS = ("update", "env_steps", "tokens", "seconds")


@dataclass
class Progress:
    """How far a run has come."""

    state: dict[str, Any]  # the totals, and the evaluation before training
    rows: list[dict[str, Any]] = field(default_factory=list)  # of metrics.jsonl
    unfinished: list[Episode] = field(default_factory=list)  # the games that a horizon left running


@contextmanager
def writing(request: Request, callbacks: Sequence[Callback], checkpoint_every: int = 5) -> Iterator["Writer"]:
    """Claim the run's folder, and hold it. If the run is finished, the agent gets its weights."""
    with ExitStack() as stack:
        run = Run(request.ranks.from_main(lambda: claim(request, stack)), request.task)
        writer = Writer(run, request, callbacks, checkpoint_every, stack)
        if request.is_language_agent:
            request.agent.use_prompt_format(run.config["prompt_format"])
            request.agent.framing = request.config["framing"]
            stack.callback(writer.tell_agent)
        if run.finished:
            writer.load_result()
        yield writer


class Writer:
    progress: Progress

    def __init__(
        self, run: Run, request: Request, callbacks: Sequence[Callback], checkpoint_every: int, stack: ExitStack
    ) -> None:
        self.run = run
        self.request = request
        self.agent = request.agent
        self.ranks = request.ranks
        self.settings = run.config["train"]
        self.checkpoint_every = checkpoint_every
        self.callbacks = callbacks if self.ranks.main else []
        self.stack = stack
        self.training = Training(run, request.agent, request.task, request.algorithm)
        self.working_state: WorkingState | None = None  # which only the first process of a training keeps
        if self.ranks.main and not run.finished:
            self.working_state = WorkingState(run, request)
            stack.callback(self.working_state.record)
        self.whole_episodes: list[Episode] = []  # the latest that ended in the task itself, and not in an easier stage

    def start_callbacks(self) -> None:
        for callback in self.callbacks:
            callback.on_start(self.training)
            self.stack.callback(callback.on_end, self.training)

    def load_result(self) -> None:
        if self.request.is_language_agent:
            self.agent.model.train_top(self.settings["rl_layers"])
            self.run.load_into(self.agent.model)
        else:
            self.agent.load(self.run.path)
        self.training.update = len(self.run.metrics)
        self.start_callbacks()

    def begin(self, env_steps: int = 0, seconds: float = 0.0) -> None:
        """Score the baselines and the agent. `env_steps` and `seconds` are what a warm start has used."""
        self._score_baselines()
        if self.request.is_language_agent:
            self.agent.model.taught = self.request.taught
        before = self._evaluate(["before"] if self.settings["updates"] else ["before", "after"])
        if self.working_state:
            self.working_state.watch(partial(self.request.replay.record_first, self.run, self.whole_episodes))
            self.working_state.record()  # now too, in case the process is killed
        totals = {"update": 0, "env_steps": env_steps, "tokens": 0, "seconds": seconds}
        self.carry_on_from(Progress(totals | {"before": before}))

    def carry_on_from(self, progress: Progress) -> None:
        """Cut metrics.jsonl back to that point, since the later rows will be written again."""
        self.progress = progress
        self.training.update = progress.state["update"]
        if self.ranks.main:
            path, rows_on_disk = self.run.path / "metrics.jsonl", 0
            with suppress(ValueError):  # a damaged line
                rows_on_disk = len(files.read_lines(path))
            if rows_on_disk < self.training.update:
                warnings.warn(f"{path} is damaged. The checkpoint's copy is used.", stacklevel=1)
            files.write_lines(path, progress.rows)

    def updates(self) -> Iterator[int]:
        """The numbers, from 0, of the updates that are left to do. A stop counts once its update has been saved."""
        self.clock, updates = time.perf_counter(), self.settings["updates"]
        while self.training.update < updates and self.progress.state.get("stopped_short_of") != updates:
            for task in self.request.stages.tasks:
                task.note_progress(self.training.update, updates)
            yield self.training.update

    def note_episodes(self, task: Task, episodes: list[Episode], finished: list[Episode]) -> None:
        """With a horizon, `episodes` hold this update's turns alone, and `finished` are the whole ones that ended."""
        training = self.training
        training.task, training.episodes = task, episodes
        training.metrics = played.describe(task, episodes, finished) if episodes else {}
        self.samples = finished or episodes
        if task is self.request.task and finished:
            self.whole_episodes = finished
        for callback in self.callbacks:
            callback.on_episodes(training)

    def record(self, metrics: dict[str, Any], keep: Callable[[bool], None] = lambda is_due: None) -> None:
        """End an update. `keep` is called once its row is written, and told whether a checkpoint is due."""
        training, updates, validate_every = self.training, self.settings["updates"], self.request.validate_every
        training.metrics = self._count(training.metrics | metrics | dict.fromkeys(training.algorithm.unreported))
        training.update += 1
        validates = validate_every is not None and (training.update % validate_every == 0 or training.update == updates)
        if validates:
            training.metrics |= self._validate()
        for callback in self.callbacks:
            callback.on_update(training)

        training.stopping = any(self.ranks.gather([training.stopping]))
        if training.stopping:
            self.progress.state["stopped_short_of"] = updates
        is_last = training.stopping or training.update == updates
        is_due = is_last or validates or training.update % self.checkpoint_every == 0
        self._log(training.metrics)
        is_easier_stage = training.task is not self.request.task  # whose episodes would be redrawn in the wrong task
        if is_due and not is_easier_stage:
            kept = KEPT_REPLIES if isinstance(training.task, WritingTask) else 1
            self._keep_episodes(f"update-{training.update:06d}", self.samples[:kept])
        keep(is_due)
        for callback in self.callbacks:
            callback.on_record(training)

    def finish(self, save_weights: Callable[[], None] = lambda: None) -> None:
        """Score the trained agent and write summary.json, which marks the run as finished."""
        state, trained_on = self.progress.state, self.whole_episodes
        if "changes" in self.run.config:
            self._score_baselines()
        has_moved = state["update"] or "changes" in self.run.config or self.request.own_code is not None
        after = self._evaluate(["after"]) if has_moved else state["before"]
        if self.working_state and (episodes := trained_on or self.whole_episodes):
            self.working_state.watch(
                partial(self.request.replay.record_last, self.run, episodes, max(state["update"] - 1, 0))
            )
        if self.ranks.main:
            save_weights()
            cost = {"updates": state["update"], "train_seconds": state["seconds"]}
            cost |= {"env_steps": state["env_steps"], "tokens": state["tokens"]}
            files.write_json(self.run.path / "summary.json", cost | {"before": state["before"], "after": after})
        self.ranks.gather([])  # the others wait for it

    def save_weights_alone(self) -> None:
        """For a loop that cannot be resumed. If it was extended or changed, its earlier weights are set aside."""
        if self.run.checkpoints:
            files.rename(self.run.path / "checkpoints", numbered_folder("earlier", self.run.path) / "checkpoints")
        with checkpoints.writing(self.run.path, self.training.update) as draft:
            self.agent.model.save(draft)
            files.write_json(draft / "state.json", {"weights_digest": self.agent.model.weights_digest()})
            files.write_lines(draft / "metrics.jsonl", self.progress.rows)

    def tell_agent(self) -> None:
        self.agent.past.last_run = self.run.path
        self.agent.past.digest_after_run = self.agent.model.weights_digest()

    def _score_baselines(self) -> None:
        if self.ranks.main:
            scores = baseline_returns(self.request.task, self.settings["eval_episodes"], self.settings["seed"])
            files.write_json(self.run.path / "baselines.json", scores)

    def _count(self, metrics: dict[str, Any]) -> dict[str, Any]:
        """Add an update to the totals, and return its row."""
        state, now = self.progress.state, time.perf_counter()
        state["update"] += 1
        state["env_steps"] += metrics.get("steps", 0)
        state["tokens"] += metrics.get("prompt_tokens", 0) + metrics.get("reply_tokens", 0)
        state["seconds"] += now - self.clock
        self.clock = now
        totals = {name: state[name] for name in TOTALS}
        return totals | {"mean_return": None} | metrics | totals  # which come first, and cannot be overwritten

    def _log(self, row: dict[str, Any]) -> None:
        row = files.plain(row)
        for name, value in row.items():
            if not isinstance(value, Real | None):
                raise ValueError(
                    f"The metric {name!r} must be a number, not {value!r:.80}. Mend the code that adds it."
                )
        self.progress.rows.append(row)
        if self.ranks.main:
            files.append_line(self.run.path / "metrics.jsonl", row)

    def _keep_episodes(self, name: str, episodes: list[Episode]) -> None:
        if self.ranks.main and episodes:
            files.write_lines(self.run.path / "episodes" / f"{name}.jsonl", episodes)

    def _validate(self) -> dict[str, float]:
        """The same episodes every time, which are neither training's nor the final evaluation's."""
        began = time.perf_counter()
        result = self._play(self.request.task.for_validation(), derive("validation", self.settings["seed"]))
        self.clock += time.perf_counter() - began  # which is no training time
        return {"validation_return": result.mean_return, "validation_success": result.success_rate}

    def _evaluate(self, episode_files: list[str]) -> dict[str, Any]:
        agent, task = self.agent, self.request.task
        samples = self.settings.get("eval_samples", 1)  # a small learner has no such setting
        result = self._play(task, self.settings["seed"], samples)
        self.whole_episodes = result.episodes
        for name in episode_files:
            self._keep_episodes(name, result.episodes[:SAMPLES])
        summary = result.summary()
        if self.request.is_language_agent and not (agent.mode_for(task).writes or agent.history):
            summary |= task.exact_scores(lambda observations: agent.action_probabilities(task, observations))
        if samples > 1 and not math.isnan(result.success_rate):
            summary["pass_at"] = {str(k): result.pass_at(k) for k in range(1, samples + 1)}
        return summary

    def _play(self, task: Task, seed: int, samples: int = 1) -> Evaluation:
        """As `rl.evaluate`, shared among the processes."""
        numbers = self.ranks.share(range(task.evaluation_size(self.settings["eval_episodes"]) * samples))
        episodes = play(self.agent, task, evaluation_starts(task, seed, numbers, samples), self.settings["eval_greedy"])
        return Evaluation(self.ranks.gather_episodes(episodes, task), task.left_out)
