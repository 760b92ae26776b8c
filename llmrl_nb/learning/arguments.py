"""Checking the arguments of `train`, and filling in their defaults."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from llmrl_nb.agent import Agent
from llmrl_nb.baselines.small import SmallLearner
from llmrl_nb.checks import check_count, check_name, check_number
from llmrl_nb.learning.algorithms import Algorithm
from llmrl_nb.rollout import Game, starts
from llmrl_nb.tasks import Task


def check_length(updates: int, seed: int, eval_episodes: int) -> None:
    check_count("updates", updates, least=0)
    check_count("seed", seed, least=0)
    check_count("eval_episodes", eval_episodes, least=2)


def check_arguments(agent: Agent, task: Task, algorithm: Algorithm, settings: Mapping[str, Any]) -> None:
    """Whatever is wrong fails here, before any file is written."""
    if not isinstance(algorithm, Algorithm):
        raise TypeError(f"algorithm must be one such as rl.PPO(), rl.GRPO() or rl.REINFORCE(), not {algorithm!r}.")
    if isinstance(algorithm, SmallLearner):
        raise TypeError(f"{type(algorithm).__name__} trains a network of its own. Use train_small(learner, task).")
    if not (isinstance(agent, Agent) and isinstance(task, Task)):
        raise TypeError("train takes an rl.Agent(...) and then a task, such as rl.make_task('blackjack').")
    check_length(settings["updates"], settings["seed"], settings["eval_episodes"])
    check_count("warm_start", settings["warm_start"], least=0)
    check_name(f"mode for {type(task).__name__}", agent.mode, task.modes)
    check_number("teacher_skill", settings["teacher_skill"], most=1)
    if settings["afterthought"] and agent.mode != "direct":
        raise ValueError("afterthought teaches a thought after the action. Use it with mode='direct'.")
    check_count("rl_layers", 1 if settings["rl_layers"] is None else settings["rl_layers"])
    agent.prompt(task, Game(task, starts(settings["seed"], [0])[0]).episode)  # it must fit the model's context


def with_defaults(algorithm: Algorithm, agent: Agent, task: Task) -> Algorithm:
    """Fill in the settings that depend on the agent and the task."""
    episodes = task.batch_episodes if agent.mode == "choose" else min(task.batch_episodes, 32)
    episodes += -episodes % getattr(algorithm, "group_size", 1)
    lr = (5e-4 if agent.settings["lora_rank"] else 1e-5) if algorithm.lr is None else algorithm.lr
    return replace(algorithm, episodes=algorithm.episodes or episodes, lr=lr)
