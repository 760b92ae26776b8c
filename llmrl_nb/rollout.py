"""Agent x task -> episodes, in many environments at once."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from llmrl_nb.checks import check_count
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.seeds import env_seed
from llmrl_nb.tasks.base import Task, close_env


class Player(Protocol):
    """What language agents and baselines share: a batch of histories in, a batch of turns out."""

    def act(self, task: Task, episodes: Sequence[Episode], greedy: bool = False) -> list[Turn]: ...


class Game:
    """An episode in its environment. Any turns that the episode already has are replayed."""

    def __init__(self, task: Task, episode: Episode, env: Any = None) -> None:
        self.task, self.episode = task, episode
        self.env: Any = env or task.make_env()
        past, episode.turns, episode.task = episode.turns, [], task
        episode.observation = task.observe(*self.env.reset(seed=episode.seed))
        self.invalid_in_a_row = 0
        for turn in past:
            self.step(replace(turn, observation=episode.observation))

    def step(self, turn: Turn) -> None:
        task, episode = self.task, self.episode
        episode.turns.append(turn)
        reward, terminated, truncated = 0.0, False, False
        if turn.unanswered:  # no later turn could be answered either
            truncated = True
            reward = task.forfeit_reward
        elif turn.action is None:  # the world stands still, but the step is used up
            self.invalid_in_a_row += 1
            turn.penalty = task.invalid_penalty
            if self.invalid_in_a_row >= task.max_invalid:
                reward, terminated = task.forfeit_reward, True
        else:
            self.invalid_in_a_row = 0
            seen, reward, terminated, truncated, info = self.env.step(turn.action)
            episode.observation = task.observe(seen, info)
        if not (terminated or turn.unanswered) and len(episode.turns) >= task.max_steps:
            truncated = True
            if any(past.action is None for past in episode.turns):  # running down the clock forfeits too
                reward = self._number(reward, "reward", "its environment's step") + task.forfeit_reward
        turn.reward = self._number(reward, "reward", "its environment's step")
        turn.shaping = self._number(task.shaping(reward, terminated), "shaping", "shaping")
        episode.terminated, episode.truncated = bool(terminated), bool(truncated and not terminated)
        episode.success = episode.done and bool(task.success(episode))

    def _number(self, value: Any, what: str, method: str) -> float:
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number):
            step = len(self.episode.turns)
            raise ValueError(
                f"{type(self.task).__name__} gave a non-finite {what} ({value!r:.80}) at step {step} "
                f"of the episode with seed {self.episode.seed}. Make {method} return one finite number for it."
            )
        return number


def starts(seed: int, numbers: Sequence[int], group_size: int = 1, task: Task | None = None) -> list[Episode]:
    """Training episodes that are yet to be played. Each run of `group_size` numbers shares a start state."""
    seed_of = task.training_seed if task else partial(env_seed, training=True)
    return [Episode(seed_of(seed, number // group_size), number, number // group_size) for number in numbers]


def first_start(task: Task) -> Episode:
    """A training episode with its first observation and no turns, on which to try a task's methods."""
    (episode,) = starts(0, [0], task=task)
    return Game(task, episode).episode


def evaluation_starts(task: Task, seed: int, numbers: Sequence[int], samples: int = 1) -> list[Episode]:
    """Each run of `samples` numbers shares a start state."""
    return [Episode(task.evaluation_seed(seed, number // samples), number, number // samples) for number in numbers]


def play(agent: Player, task: Task, episodes: list[Episode], greedy: bool = False, envs: int = 512) -> list[Episode]:
    """Play every episode to its end, up to `envs` at a time."""
    games = [Game(task, episode) for episode in episodes[:envs]]
    if len({id(getattr(game.env, "unwrapped", game.env)) for game in games}) < len(games):
        raise ValueError(
            f"{type(task).__name__} plays many games at once, and its make_env gave the same environment twice. "
            "Have it make a new one in each call."
        )
    waiting = episodes[envs:][::-1]
    while games:
        playing, games = games, []
        for game, turn in zip(playing, agent.act(task, [game.episode for game in playing], greedy), strict=True):
            game.step(turn)
            if not game.episode.done:
                games.append(game)
            elif waiting:
                games.append(Game(task, waiting.pop(), game.env))
            else:
                close_env(game.env)
    task.settle(episodes)
    return episodes


def play_training(
    agent: Player, task: Task, episodes: int = 32, seed: int = 0, *, first: int = 0, group_size: int = 1
) -> list[Episode]:
    """Play the training episodes numbered from `first`, for a loop of your own. A group shares its start."""
    check_count("episodes", episodes)
    check_count("group_size", group_size)
    return play(agent, task, starts(seed, range(first, first + episodes), group_size, task))


def bootstrap(critic: Any, task: Task, episodes: Sequence[Episode]) -> None:
    """A time limit is not the end of the game. Ask the critic what would have followed, for each `last_value`."""
    cut_off = [episode for episode in episodes if not episode.terminated]
    for episode, value in zip(cut_off, critic.values(task, cut_off), strict=True):
        episode.last_value = value


def play_horizon(
    agent: Player, task: Task, games: list[Game], horizon: int, seed: int, stride: int
) -> tuple[list[Episode], list[Episode]]:
    """Play `horizon` steps of each game. When episode n ends, n + stride takes its place in `games`.

    Returns the episodes that were touched, and a piece of each that holds its new turns alone.
    """
    touched = [(game.episode, len(game.episode.turns)) for game in games]
    for _ in range(horizon):
        for slot, turn in enumerate(agent.act(task, [game.episode for game in games])):
            game = games[slot]
            game.step(turn)
            if game.episode.done:
                games[slot] = Game(task, starts(seed, [game.episode.number + stride], task=task)[0], game.env)
                touched.append((games[slot].episode, 0))
    touched = [(episode, old_turns) for episode, old_turns in touched if len(episode.turns) > old_turns]
    task.settle([episode for episode, _ in touched if episode.done])
    pieces = [replace(episode, turns=episode.turns[old_turns:]) for episode, old_turns in touched]
    return [episode for episode, _ in touched], pieces
