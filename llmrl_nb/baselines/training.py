"""Training a small learner into a run folder that plots and compares as a language model's does."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from llmrl_nb.analysis.evaluation import baseline_returns, evaluate
from llmrl_nb.baselines.drrn import DRRN
from llmrl_nb.baselines.small import SmallLearner
from llmrl_nb.baselines.symbolic import SymbolicPPO
from llmrl_nb.display.progress import showing_progress
from llmrl_nb.learning.arguments import check_length
from llmrl_nb.learning.played import describe
from llmrl_nb.rollout import Game, play_horizon, starts
from llmrl_nb.runs import files, folder
from llmrl_nb.runs.recorder import SAMPLES, hardware
from llmrl_nb.runs.run import Run, class_name
from llmrl_nb.seeds import derive
from llmrl_nb.tasks import Task

LEARNERS: dict[str, type[SmallLearner]] = {"drrn": DRRN, "symbolic_ppo": SymbolicPPO}


def train_small(
    learner: SmallLearner,
    task: Task,
    updates: int = 30,
    seed: int = 0,
    *,
    run_dir: str | Path | None = None,
    eval_episodes: int = 100,
    eval_greedy: bool = False,
) -> Run:
    """As `rl.train`. These runs are short, so an unfinished one starts again, and ends as it would have."""
    check_length(updates, seed, eval_episodes)
    learner.start(task, seed)
    path = folder.numbered_folder(task.settings["name"]) if run_dir is None else Path(run_dir).expanduser()
    train = {"updates": updates, "seed": seed, "eval_episodes": eval_episodes, "eval_greedy": eval_greedy}
    config = {"algorithm": {"name": type(learner).__name__, **asdict(learner)}, "train": train, "task": task.settings}
    config |= {"agent": {}, "hardware": hardware(torch.device("cpu"), 1)}

    def score(when: str) -> dict[str, Any]:
        result = evaluate(learner, task, eval_episodes, seed, eval_greedy)
        files.write_lines(path / "episodes" / f"{when}.jsonl", result.episodes[:SAMPLES])
        return result.summary()

    with folder.locked(path):
        folder.prepare(path, {**config, "task_class": class_name(task)}, resume=True)
        run = Run(path, task)
        if run.finished:
            learner.network.load_state_dict(load_file(path / "network.safetensors"))
            return run
        files.write_lines(path / "metrics.jsonl", [])
        files.write_json(path / "baselines.json", baseline_returns(task, eval_episodes, seed))
        before, began = score("before"), time.perf_counter()
        games = [Game(task, episode) for episode in starts(seed, range(learner.episodes or 0))]
        with showing_progress(run) as show:
            for update in range(1, updates + 1):
                whole, pieces = play_horizon(learner, task, games, learner.horizon, seed, len(games))
                metrics = learner.learn(task, whole, pieces, derive("minibatches", seed, update))
                row = {"update": update, "env_steps": update * learner.horizon * len(games), "tokens": 0}
                played = describe(task, pieces, [episode for episode in whole if episode.done])
                files.append_line(
                    path / "metrics.jsonl", row | {"seconds": time.perf_counter() - began} | played | metrics
                )
                show(played)
            cost = {"train_seconds": time.perf_counter() - began, "env_steps": updates * learner.horizon * len(games)}
            with files.replacing(path / "network.safetensors") as draft:
                save_file(learner.network.state_dict(), draft)
            files.write_json(path / "summary.json", cost | {"tokens": 0, "before": before, "after": score("after")})
    return run


def load_small(run: Run) -> SmallLearner:
    settings = dict(run.config["algorithm"])
    learner = {kind.__name__: kind for kind in LEARNERS.values()}[settings.pop("name")](**settings)
    learner.start(run.load_task(), seed=0)
    learner.network.load_state_dict(load_file(run.path / "network.safetensors"))
    return learner
