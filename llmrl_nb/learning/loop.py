"""The one training loop: collect, update, record."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from llmrl_nb.agent import Agent
from llmrl_nb.analysis.estimate import announce_estimate
from llmrl_nb.analysis.thoughts import probe_thoughts
from llmrl_nb.baselines.small import SmallLearner
from llmrl_nb.checks import check_count, check_name, check_number
from llmrl_nb.episodes import Episode
from llmrl_nb.learning.algorithms import Algorithm
from llmrl_nb.learning.collect import Collector
from llmrl_nb.learning.curriculum import Stages
from llmrl_nb.learning.optimiser import schedule
from llmrl_nb.learning.ranks import Ranks
from llmrl_nb.learning.update import Learner
from llmrl_nb.learning.warm_start import Teacher, warm_up
from llmrl_nb.rollout import Game, starts
from llmrl_nb.runs.hub import find_weights
from llmrl_nb.runs.recorder import Recorder
from llmrl_nb.runs.run import Run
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
    if not isinstance(algorithm, Algorithm):
        raise TypeError(f"algorithm must be one such as rl.PPO(), rl.GRPO() or rl.REINFORCE(), not {algorithm!r}.")
    if isinstance(algorithm, SmallLearner):
        raise TypeError(f"{type(algorithm).__name__} trains a network of its own. Use train_small(learner, task).")
    if not (isinstance(agent, Agent) and isinstance(task, Task)):
        raise TypeError("train takes an rl.Agent(...) and then a task, such as rl.make_task('blackjack').")
    for name, count in {"updates": updates, "seed": seed, "warm_start": warm_start}.items():
        check_count(name, count, least=0)
    check_count("checkpoint_every", checkpoint_every)
    check_count("eval_episodes", eval_episodes, least=2)
    check_name(f"mode for {type(task).__name__}", agent.mode, task.modes)
    check_number("teacher_skill", teacher_skill, most=1)
    if afterthought and agent.mode != "direct":
        raise ValueError("afterthought teaches a thought after the action. Use it with mode='direct'.")
    check_count("rl_layers", 1 if rl_layers is None else rl_layers)
    agent.model.train_top(rl_layers)
    stages = Stages(task, curriculum, updates)
    if wandb:
        check_installed()
    agent.prompt(task, Game(task, starts(seed, [0])[0]).episode)  # a prompt that cannot fit fails before any file
    if start_from is not None and not (run_dir and any(Path(run_dir).expanduser().glob("checkpoints/update-*"))):
        agent.model.load(find_weights(start_from))
    algorithm = with_defaults(algorithm, agent, task)
    lr, ranks = float(algorithm.lr or 0), Ranks(agent.model.device)
    settings: dict[str, Any] = {
        "updates": updates,
        "seed": seed,
        "eval_episodes": eval_episodes,
        "eval_greedy": eval_greedy,
    }
    settings |= {"warm_start": warm_start, "curriculum": curriculum or [], "start_from": start_from}
    settings |= {"teacher_skill": teacher_skill, "afterthought": afterthought, "rl_layers": rl_layers}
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
            recorder.log(describe(batch, finished) | metrics | {"lr": rate} | dict.fromkeys(algorithm.unreported))
            if (update + 1) % checkpoint_every == 0 or update + 1 == updates:
                recorder.checkpoint(learner, collector, (finished or batch)[:1])
        recorder.finish()
    return run


def with_defaults(algorithm: Algorithm, agent: Agent, task: Task) -> Algorithm:
    """Fill in the settings that depend on the agent and the task."""
    episodes = task.batch_episodes if agent.mode == "choose" else min(task.batch_episodes, 32)
    episodes += -episodes % getattr(algorithm, "group_size", 1)
    lr = (5e-4 if agent.settings["lora_rank"] else 1e-5) if algorithm.lr is None else algorithm.lr
    return replace(algorithm, episodes=algorithm.episodes or episodes, lr=lr)


def describe(batch: list[Episode], finished: list[Episode]) -> dict[str, Any]:
    """What was played in one update. With a fixed horizon, it may be that no episode finished."""
    turns = [turn for episode in batch for turn in episode.turns]
    return {
        "mean_return": fmean(episode.total_reward for episode in finished) if finished else None,
        "success_rate": fmean(episode.success for episode in finished) if finished else None,
        "reward_per_step": fmean(turn.reward for turn in turns),
        "cut_off_rate": fmean(turn.cut_off for turn in turns),
        "invalid_rate": fmean(turn.action is None for turn in turns),
        "episodes": len(finished),
        "steps": len(turns),
        "reply_tokens": sum(len(turn.reply_ids) for turn in turns),
        "prompt_tokens": sum(len(turn.prompt_ids) for turn in turns),
        "distinct_prompts": len({turn.prompt_ids for turn in turns}),
    }
