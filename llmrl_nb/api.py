"""rl.train: the training loop, with the callbacks that every training gets."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from llmrl_nb.agent import Agent
from llmrl_nb.analysis.estimate import AnnounceEstimate
from llmrl_nb.analysis.thoughts import ProbeThoughts
from llmrl_nb.baselines.small import SmallLearner
from llmrl_nb.baselines.trainee import SmallTrainee
from llmrl_nb.checks import as_flag, check_count
from llmrl_nb.display.progress import ShowProgress, TellOfTies
from llmrl_nb.learning.algorithms import Algorithm
from llmrl_nb.model.sampling import LONGEST_SHORT_REPLY
from llmrl_nb.runs.changes import Request
from llmrl_nb.runs.fingerprint import Fingerprint
from llmrl_nb.runs.hub import digest_of_weights, find_weights
from llmrl_nb.runs.run import Run
from llmrl_nb.tasks import Task
from llmrl_nb.training import claim
from llmrl_nb.training.arguments import check_arguments, check_length, check_validation
from llmrl_nb.training.callbacks import Callback, as_callbacks
from llmrl_nb.training.cloning import Cloning
from llmrl_nb.training.curriculum import Stages
from llmrl_nb.training.loop import Loop
from llmrl_nb.training.origin import AgentOrigin, Origin
from llmrl_nb.training.ranks import Ranks
from llmrl_nb.training.tracking import MirrorToWandb
from llmrl_nb.training.trainee import LanguageTrainee


def train(
    agent: Agent,
    task: Task,
    algorithm: Algorithm,
    updates: int = 30,
    seed: int = 0,
    *,
    run_dir: str | Path | None = None,
    checkpoint_every: int = 5,
    validate_every: int | None = None,
    resume: bool = True,
    extend: bool = False,
    accept_changes: bool = False,
    eval_episodes: int = 100,
    eval_greedy: bool = False,
    eval_samples: int = 1,
    warm_start: int = 0,
    teacher_skill: float = 0.0,
    afterthought: bool = False,
    rl_layers: int | None = None,
    curriculum: Sequence[Mapping[str, Any]] = (),
    start_from: str | Path | None = None,
    callbacks: Iterable[Any] = (),
    wandb: str | None = None,
    progress: bool = True,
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
    with claim.explaining_a_stop(run_dir, agent):
        if isinstance(algorithm, SmallLearner):
            raise TypeError(f"{type(algorithm).__name__} trains a network of its own. Use train_small(learner, task).")
        settings = {
            "updates": updates,
            "seed": seed,
            "start_from": start_from,
            "rl_layers": rl_layers,
            "eval_episodes": eval_episodes,
            "eval_greedy": as_flag("eval_greedy", eval_greedy),
            "eval_samples": eval_samples,
            "curriculum": curriculum or [],
            "warm_start": warm_start,
            "teacher_skill": teacher_skill,
            "afterthought": as_flag("afterthought", afterthought),
        }
        check_arguments(agent, task, algorithm, settings)
        check_count("checkpoint_every", checkpoint_every)
        check_validation(task, validate_every, seed)
        default_callbacks = _default_callbacks(agent, task, algorithm, wandb)
        if as_flag("progress", progress):
            default_callbacks += [AnnounceEstimate(validate_every), ShowProgress()]
        all_callbacks = [*default_callbacks, *as_callbacks(callbacks)]
        stages = Stages(task, curriculum)
        ranks = Ranks(agent.model.device)
        algorithm = algorithm.with_defaults(agent, task)
        origin = AgentOrigin(agent, start_from)
        request = Request(
            _describe(agent, task, algorithm, settings, ranks),
            _fingerprint(algorithm, stages),
            as_flag("resume", resume),
            as_flag("extend", extend),
            as_flag("accept_changes", accept_changes),
        )
        with claim.claimed(run_dir, task, request, origin, ranks) as run:
            trainee = LanguageTrainee(agent, algorithm, settings, origin.start_from, ranks)
            Loop(run, trainee, stages, checkpoint_every, all_callbacks, validate_every).train()
        return run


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
    with claim.explaining_a_stop(run_dir, agent=None):
        check_length(updates, seed, eval_episodes)
        check_validation(task, validate_every, seed)
        settings: dict[str, Any] = {"updates": updates, "seed": seed, "eval_episodes": eval_episodes}
        settings["eval_greedy"] = as_flag("eval_greedy", eval_greedy)
        if curriculum:
            settings["curriculum"] = curriculum
        stages = Stages(task, curriculum)
        trainee = SmallTrainee(learner, task, seed)
        request = Request(
            claim.describe(task, learner, settings, agent={}, hardware=claim.hardware(torch.device("cpu"), 1)),
            _fingerprint(learner, stages),
            extend=as_flag("extend", extend),
            accept_changes=as_flag("accept_changes", accept_changes),
        )
        with claim.claimed(run_dir, task, request, Origin(), trainee.ranks) as run:
            checkpoint_every = max(updates, 1)
            Loop(run, trainee, stages, checkpoint_every, [ShowProgress()], validate_every).train()
        return run


def _default_callbacks(agent: Agent, task: Task, algorithm: Algorithm, wandb: str | None) -> list[Callback]:
    callbacks: list[Callback] = []
    if agent.mode_for(task).thinks:
        callbacks.append(ProbeThoughts())
    if algorithm.group_size > 1:
        callbacks.append(TellOfTies())
    if wandb:
        callbacks.append(MirrorToWandb(wandb))
    return callbacks


def _describe(agent: Agent, task: Task, algorithm: Algorithm, settings: dict[str, Any], ranks: Ranks) -> dict[str, Any]:
    model = agent.model
    hardware = claim.hardware(model.device, ranks.size) | {"automatic_dtype": model.chose_its_dtype}
    if agent.mode_for(task).most_decisions(task) > LONGEST_SHORT_REPLY:
        hardware["kernel"] = model.kernel
    return claim.describe(
        task,
        algorithm,
        settings,
        agent=agent.settings | {"max_new_tokens": agent.token_limit(task)},
        prompt_format=agent.chat.format,
        model_revision=model.revision,
        hardware=hardware,
    )


def _fingerprint(algorithm: Algorithm, stages: Stages) -> Fingerprint:
    easier_tasks = {f"stage {number}": task for number, (_, task) in enumerate(stages.easier, start=1)}
    fingerprint = Fingerprint.of(stages.goal, algorithm, easier_tasks)
    if isinstance(algorithm, Cloning) and algorithm.teacher != "bot":
        teacher = Run(algorithm.teacher)
        weights = find_weights(teacher.path) if teacher.checkpoints else teacher.path
        fingerprint.add_file("algorithm.teacher", digest_of_weights(weights))
    return fingerprint
