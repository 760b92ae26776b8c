"""The one training loop: collect, update, record."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from llmrl_nb.agent import Agent
from llmrl_nb.analysis.estimate import announce_estimate
from llmrl_nb.analysis.thoughts import probe_thoughts
from llmrl_nb.checks import check_count
from llmrl_nb.learning.algorithms import Algorithm
from llmrl_nb.learning.arguments import check_arguments, with_defaults
from llmrl_nb.learning.collect import Collector
from llmrl_nb.learning.curriculum import Stages
from llmrl_nb.learning.optimiser import schedule
from llmrl_nb.learning.played import describe
from llmrl_nb.learning.ranks import Ranks
from llmrl_nb.learning.update import Learner
from llmrl_nb.learning.warm_start import Teacher, warm_up
from llmrl_nb.runs.hub import find_weights
from llmrl_nb.runs.recorder import Recorder
from llmrl_nb.runs.run import Run, checkpoints_in
from llmrl_nb.runs.tracking import check_installed
from llmrl_nb.seeds import derive
from llmrl_nb.tasks.base import Task, WritingTask


def train(
    agent: Agent,
    task: Task,
    algorithm: Algorithm,
    updates: int = 30,
    seed: int = 0,
    *,
    run_dir: str | Path | None = None,
    checkpoint_every: int = 5,
    resume: bool = True,
    eval_episodes: int = 100,
    eval_greedy: bool = False,
    warm_start: int = 0,
    teacher_skill: float = 0.0,
    afterthought: bool = False,
    rl_layers: int | None = None,
    curriculum: Sequence[Mapping[str, Any]] = (),
    start_from: str | Path | None = None,
    wandb: str | None = None,
    progress: bool = True,
) -> Run:
    """Train `agent` in place, and return its run folder.

    `run_dir=None` makes a new numbered folder. A named one is resumed, or loaded if it is finished, as long as
    its settings match. `warm_start` is optimiser steps of cloning a teacher, who follows the task's rule with
    probability `teacher_skill` and else acts at random. With `afterthought`, a thought is taught after the action.
    After it, RL moves only the adapter's top `rl_layers` blocks, which is faster.
    `curriculum` spends the first updates on other task options, as in [{"share": 0.3, "distractors": 0}].
    `start_from` is another run, a checkpoint or a Hub repository. `wandb` names a project to mirror metrics to.
    """
    settings: dict[str, Any] = {"updates": updates, "seed": seed, "start_from": start_from, "rl_layers": rl_layers}
    settings |= {"eval_episodes": eval_episodes, "eval_greedy": eval_greedy, "curriculum": curriculum or []}
    settings |= {"warm_start": warm_start, "teacher_skill": teacher_skill, "afterthought": afterthought}
    check_arguments(agent, task, algorithm, settings)
    check_count("checkpoint_every", checkpoint_every)
    if wandb:
        check_installed()
    agent.model.train_top(rl_layers)
    stages = Stages(task, curriculum, updates)
    if start_from is not None and not (run_dir and checkpoints_in(run_dir)):
        agent.model.load(find_weights(start_from))
    algorithm = with_defaults(algorithm, agent, task)
    lr, ranks = float(algorithm.lr or 0), Ranks(agent.model.device)
    config = {"algorithm": {"name": type(algorithm).__name__, **asdict(algorithm)}, "train": settings}

    with ExitStack() as stack:
        recorder = Recorder(stack, agent, task, config, ranks, run_dir, resume)
        run = recorder.run
        if run.finished:
            agent.model.load(find_weights(run.path))
            recorder.watch(progress, wandb=None)
            return run
        collector = Collector(agent, stages, algorithm, seed, ranks)
        if not run.checkpoints:
            if progress and ranks.main:
                announce_estimate(agent, task, algorithm, settings)
            agent.model.train_top(None)
            agent.model.forget()
            began = time.perf_counter()
            whiten = algorithm.whiten and not rl_layers  # it is for a shallow adapter, and only slows a deep one
            steps = warm_up(agent, task, warm_start, Teacher(teacher_skill), afterthought, whiten, seed, ranks)
            agent.model.train_top(rl_layers)
            recorder.begin(Learner(agent, algorithm, ranks), collector, steps, time.perf_counter() - began)
        # A fresh run starts from its checkpoint 0 as a resumed one does from its last, so the two cannot differ.
        learner = Learner(agent, algorithm, ranks)
        done = recorder.restore(learner, collector)
        recorder.watch(progress, wandb)
        thinks = agent.mode == "reason" and not isinstance(task, WritingTask)
        for update in range(done, updates):
            batch, finished = collector.collect(update)
            rate = lr * schedule(update, updates)
            metrics = probe_thoughts(agent, collector.task, batch, sample=8) if thinks else {}
            metrics |= learner.update(batch, rate, derive("minibatches", seed, update))
            if algorithm.refresh and (update + 1) % algorithm.refresh == 0:
                learner.reference = agent.model.snapshot()
            played = describe(collector.task, batch, finished)
            recorder.log(played | metrics | {"lr": rate} | dict.fromkeys(algorithm.unreported))
            if (update + 1) % checkpoint_every == 0 or update + 1 == updates:
                recorder.checkpoint(learner, collector, (finished or batch)[:1])
        recorder.finish()
    return run
