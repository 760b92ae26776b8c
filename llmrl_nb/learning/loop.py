"""The plain training loop: play, give credit, update.

`rl.train` reaches the same weights when its additions are off. It also saves, resumes, evaluates and reports.
"""

from collections.abc import Sequence

from llmrl_nb.agent import Agent
from llmrl_nb.episodes import Episode
from llmrl_nb.learning.algorithms import Algorithm
from llmrl_nb.learning.optimiser import schedule
from llmrl_nb.learning.update import PlainLearner
from llmrl_nb.rollout import play, starts
from llmrl_nb.seeds import derive
from llmrl_nb.tasks import Task

ADDITIONS = ("whiten", "max_kl", "kl_target", "refresh", "horizon", "redraws", "replay")  # which training/ provides


def plain_loop(agent: Agent, task: Task, algorithm: Algorithm, updates: int, seed: int = 0) -> list[dict[str, float]]:
    """Train `agent` in place, and return each update's metrics."""
    algorithm = algorithm.with_defaults(agent, task)
    if additions := [name for name in ADDITIONS if getattr(algorithm, name)]:
        raise ValueError(f"The plain loop has no {' or '.join(additions)}. Switch that off, or use rl.train.")
    assert algorithm.episodes is not None and algorithm.lr is not None
    learner = PlainLearner(agent, algorithm)
    history = []
    for update in range(updates):
        episode_numbers = range(update * algorithm.episodes, (update + 1) * algorithm.episodes)
        episodes = play(agent, task, starts(seed, episode_numbers, algorithm.group_size, task))
        if algorithm.needs_last_values:
            bootstrap(agent, task, episodes)
        lr = algorithm.lr * schedule(update, updates)
        history.append(learner.update(episodes, lr, derive("minibatches", seed, update)))
    return history


def bootstrap(agent: Agent, task: Task, episodes: Sequence[Episode]) -> None:
    """A time limit is not the end of the game. Ask the critic what would have followed, for each `last_value`."""
    cut_off = [episode for episode in episodes if not episode.terminated]
    for episode, value in zip(cut_off, agent.values(task, cut_off), strict=True):
        episode.last_value = value
