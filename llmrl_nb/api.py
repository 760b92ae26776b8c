"""rl.train, and the two other ways to write a run folder: a small learner, and a loop of your own."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from llmrl_nb.agent import Agent
from llmrl_nb.analysis.thoughts import ProbeThoughts
from llmrl_nb.baselines.loop import SmallLoop
from llmrl_nb.baselines.small import SmallLearner
from llmrl_nb.checks import as_flag, check_count
from llmrl_nb.display.progress import ShowProgress, TellOfTies
from llmrl_nb.episodes import Episode
from llmrl_nb.learning.algorithms import Algorithm
from llmrl_nb.runs.run import Run
from llmrl_nb.tasks import Task
from llmrl_nb.training.callbacks import Callback, as_callbacks
from llmrl_nb.training.interrupts import all_or_nothing, explaining_a_stop
from llmrl_nb.training.loop import Loop
from llmrl_nb.training.request import Request
from llmrl_nb.training.tracking import MirrorToWandb
from llmrl_nb.training.writer import writing

RESUMES = "Stopped. The same call resumes the training: in a notebook, run this cell again."
STARTS_AGAIN = "Stopped. This training keeps no checkpoints, so the same call trains from the beginning."
NO_ADDITIONS: dict[str, Any] = {"start_from": None, "rl_layers": None, "curriculum": [], "eval_samples": 1}
NO_WARM_START = {"warm_start": 0, "teacher_skill": 0.0, "afterthought": False}


def train(
    agent: Agent,
    task: Task,
    algorithm: Algorithm,
    updates: int = 30,  # How many rounds of playing and learning there are.
    seed: int = 0,  # Decides every random choice in training and evaluation.
    *,
    run_dir: str | Path | None = None,  # The run's folder. `None` makes a new numbered one.
    checkpoint_every: int = 5,  # Updates between checkpoints.
    validate_every: int | None = None,  # Updates between validations. The best checkpoint is kept.
    resume: bool = True,  # `False` refuses a folder that holds a run.
    extend: bool = False,  # Trains a run on, to a higher number of `updates`.
    accept_changes: bool = False,  # Carries on despite a change, and records it.
    eval_episodes: int = 100,  # Held-out episodes that are played before and after training.
    eval_greedy: bool = False,  # Whether those use greedy decoding.
    eval_samples: int = 1,  # How many times each is played. Above 1, the summary has pass@k.
    warm_start: int = 0,  # Steps of imitating a teacher before RL. The default model needs about 20 in `direct`.
    teacher_skill: float = 0.0,  # How often that teacher follows the task's rule, in place of acting at random.
    afterthought: bool = False,  # Teaches a `direct` agent the thought after its action, as a control.
    rl_layers: int | None = None,  # After the warm start, trains only so many of the adapter's top blocks.
    curriculum: Sequence[Mapping[str, Any]] = (),  # Stages that come first, each with a `share` and task options.
    start_from: str | Path | None = None,  # A run, checkpoint or Hub repository to take the first weights from.
    callbacks: Iterable[Any] = (),  # Functions or `rl.Callback` objects.
    wandb: str | None = None,  # A Weights & Biases project to mirror the metrics to.
    progress: bool = True,  # Whether to show progress and warnings.
) -> Run:
    """Train `agent` in place, and return its run folder.

    `run_dir=None` makes a new numbered folder. A named one is resumed, or loaded if it is finished, as long as its
    settings, code, data and starting weights are the same. `accept_changes` carries on despite a change, and records
    it. `extend` trains a run on to a higher number of `updates`.

    `warm_start` is optimiser steps of cloning a teacher, who follows the task's rule with probability
    `teacher_skill` and else acts at random. With `afterthought`, a thought is taught after the action. After it,
    RL moves only the adapter's top `rl_layers` blocks, which is faster.

    The agent is scored before and after on `eval_episodes` starts, each played `eval_samples` times for pass@k.
    Every `validate_every` updates, the agent is scored on validation episodes, and the best checkpoint is kept.
    `curriculum` spends the first updates on other task options, as in [{"share": 0.3, "distractors": 0}].
    `start_from` is another run, a checkpoint or a Hub repository. `callbacks` are rl.Callback objects, or functions
    to call after each update. `wandb` names a project to mirror metrics to.
    """
    with explaining_a_stop(agent, lambda: _how_to_resume(agent, run_dir)):
        if isinstance(algorithm, SmallLearner):
            raise TypeError(f"{type(algorithm).__name__} trains a network of its own. Use train_small(learner, task).")
        _check_is_agent(agent)
        check_count("checkpoint_every", checkpoint_every)
        settings = {
            "updates": updates,
            "seed": seed,
            "start_from": start_from,
            "rl_layers": rl_layers,
            "eval_episodes": eval_episodes,
            "eval_greedy": eval_greedy,
            "eval_samples": eval_samples,
            "curriculum": list(curriculum or ()),
            "warm_start": warm_start,
            "teacher_skill": teacher_skill,
            "afterthought": afterthought,
        }
        request = Request(agent, task, algorithm, settings, run_dir, extend, accept_changes, resume, validate_every)
        all_callbacks = [*_default_callbacks(request, wandb, progress), *as_callbacks(callbacks)]
        with writing(request, all_callbacks, checkpoint_every) as writer:
            if not writer.run.finished:
                Loop(writer).train()
        return writer.run


def train_small(
    learner: SmallLearner,
    task: Task,
    updates: int = 30,
    seed: int = 0,
    *,
    run_dir: str | Path | None = None,
    eval_episodes: int = 100,
    eval_greedy: bool = False,
    validate_every: int | None = None,
    curriculum: Sequence[Mapping[str, Any]] = (),
    extend: bool = False,
    accept_changes: bool = False,
) -> Run:
    """As `rl.train`, for a small learner. These runs are short, so an unfinished or extended one starts again."""
    with explaining_a_stop(learner, lambda: STARTS_AGAIN):
        settings = {"updates": updates, "seed": seed, "eval_episodes": eval_episodes, "eval_greedy": eval_greedy}
        stages = {"curriculum": curriculum} if curriculum else {}
        request = Request(
            learner, task, learner, settings | stages, run_dir, extend, accept_changes, True, validate_every
        )
        learner.start(task, seed)
        with writing(request, [ShowProgress()], checkpoint_every=max(updates, 1)) as writer:
            if not writer.run.finished:
                SmallLoop(writer).train()
        return writer.run


class RunWriter:
    """Gives a training loop of your own a run folder, which plots, compares and loads as those of `rl.train` do.

        with rl.RunWriter(agent, task, rl.REINFORCE(), updates=20, seed=seed, code=[my_loss]) as writer:
            for update in writer.updates():
                episodes = rl.play(agent, task, 32, seed, first=32 * update)
                ...  # move the agent's weights
                writer.record(episodes, loss=loss.item())

    `algorithm` only describes the run. `code` lists your functions, so that an edit to one is noticed. If the folder
    holds this very run, finished, the agent gets its weights and there are no updates. A stopped run starts again.
    """

    def __init__(
        self,
        agent: Agent,
        task: Task,
        algorithm: Algorithm,
        updates: int = 30,
        seed: int = 0,
        *,
        run_dir: str | Path | None = None,
        code: Sequence[Any] = (),
        eval_episodes: int = 100,
        eval_greedy: bool = False,
        extend: bool = False,
        accept_changes: bool = False,
        progress: bool = True,
    ) -> None:
        _check_is_agent(agent)
        settings = {"updates": updates, "seed": seed, "eval_episodes": eval_episodes, "eval_greedy": eval_greedy}
        all_settings = settings | NO_ADDITIONS | NO_WARM_START
        self._request = Request(agent, task, algorithm, all_settings, run_dir, extend, accept_changes, own_code=code)
        self._callbacks = [ShowProgress()] if as_flag("progress", progress) else []

    def __enter__(self) -> Self:
        agent = self._request.agent
        with ExitStack() as stack:
            stack.enter_context(explaining_a_stop(agent, lambda: STARTS_AGAIN))
            self._writer = stack.enter_context(writing(self._request, self._callbacks))
            self.run = self._writer.run
            stack.enter_context(all_or_nothing(agent, unless=lambda: self.run.finished))
            stack.push(self._finish)  # for a loop that is left with `break`
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def updates(self) -> Iterator[int]:
        """The updates' numbers, from 0. The agent is scored before the first, and scored and saved after the last."""
        if self.run.finished:
            return
        self._writer.start_callbacks()
        self._writer.begin()
        for update in self._writer.updates():
            yield update
            if self._writer.training.update != update + 1:
                raise RuntimeError("Call writer.record(episodes) once in each update.")
        self._finish()

    def _finish(self, error_type: Any = None, *_: Any) -> None:
        has_begun = hasattr(self._writer, "progress")
        if has_begun and not (error_type or self.run.finished):
            if (done := self._writer.training.update) < self._request.settings["updates"]:
                print(f"The loop was left early, so the run is finished at update {done}.")
            self._request.agent.model.expire()
            self._writer.finish(self._writer.save_weights_alone)

    def record(self, episodes: Sequence[Episode] = (), **metrics: float) -> None:
        """Write the update's row: the usual figures of its `episodes`, and any numbers of your own."""
        self._writer.note_episodes(self._request.task, list(episodes), list(episodes))
        self._writer.record(metrics)


def _check_is_agent(agent: object) -> None:
    if not isinstance(agent, Agent):
        raise TypeError("train takes an rl.Agent(...) and then a task, such as rl.make_task('blackjack').")


def _how_to_resume(agent: Agent, run_dir: str | Path | None) -> str:
    last_run = agent.past.last_run
    if run_dir is None and last_run and not Run(last_run).finished:
        return f"{RESUMES} If that makes a new agent, or after a restart, first add run_dir={last_run.as_posix()!r}."
    return RESUMES


def _default_callbacks(request: Request, wandb: str | None, progress: bool) -> list[Callback]:
    callbacks: list[Callback] = []
    if request.agent.mode_for(request.task).thinks:
        callbacks.append(ProbeThoughts())
    if request.algorithm.group_size > 1:
        callbacks.append(TellOfTies())
    if wandb:
        callbacks.append(MirrorToWandb(wandb))
    if as_flag("progress", progress):
        callbacks.append(ShowProgress())
    return callbacks
