"""Collecting an update's episodes: whole ones, or a fixed horizon of games that carry on."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from llmrl_nb.agent import Agent
from llmrl_nb.episodes import Episode
from llmrl_nb.learning.algorithms import Algorithm, Group, groups_of
from llmrl_nb.learning.loop import bootstrap
from llmrl_nb.rollout import Game, Player, play, play_horizon, starts
from llmrl_nb.tasks import Task
from llmrl_nb.training.ranks import Ranks

REDRAWN_GROUPS_FROM = 2**32  # the groups of each further round are numbered apart, so that their starts are new


class Played(NamedTuple):
    """With a horizon, `episodes` and `selected` are pieces, which hold this update's turns alone."""

    episodes: list[Episode]  # all that was played
    selected: list[Episode]  # what is learned from
    finished: list[Episode]  # the whole episodes that ended
    whole: list[Episode]  # this process's own episodes, from their first turns


class Collector:
    """Each process plays its share, and every process gets them all."""

    def __init__(
        self,
        player: Player,
        critic: Agent | None,
        task_of_update: Callable[[int], Task],
        algorithm: Algorithm,
        seed: int,
        ranks: Ranks,
    ) -> None:
        self.player = player
        self.critic = critic
        self.task_of_update = task_of_update
        self.algorithm = algorithm
        self.seed = seed
        self.ranks = ranks
        self.count = algorithm.episodes or task_of_update(0).batch_episodes
        self.restore(starts(seed, range(self.count), task=task_of_update(0)) if algorithm.horizon else [], update=0)

    def restore(self, unfinished: list[Episode], update: int) -> None:
        """Take up these episodes, in the task of that update."""
        self.task = self.task_of_update(update)
        self.games = [Game(self.task, episode) for episode in self.ranks.share(unfinished)]

    def unfinished(self) -> list[Episode]:
        episodes = self.ranks.gather_episodes([game.episode for game in self.games], self.task)
        return sorted(episodes, key=lambda episode: episode.number % self.count)  # each back in its own slot

    def collect(self, update: int) -> Played:
        if self.task_of_update(update) is not self.task:  # a new stage begins new episodes
            numbers = [episode.number + self.count for episode in self.unfinished()]
            self.restore(starts(self.seed, numbers, task=self.task_of_update(update)), update)
        return self._play_horizon(self.algorithm.horizon) if self.algorithm.horizon else self._play_groups(update)

    def _play_horizon(self, horizon: int) -> Played:
        whole, pieces = play_horizon(self.player, self.task, self.games, horizon, self.seed, self.count)
        self._bootstrap(whole)
        for piece, episode in zip(pieces, whole, strict=True):
            piece.last_value = episode.last_value
        pieces = self.ranks.gather_episodes(pieces, self.task)
        finished = self.ranks.gather_episodes([episode for episode in whole if episode.done], self.task)
        return Played(pieces, pieces, finished, whole)

    def _play_groups(self, update: int) -> Played:
        """The algorithm may leave groups out, and have others played in their place for up to `redraws` rounds."""
        algorithm = self.algorithm
        wanted_groups = self.count // algorithm.group_size
        episodes: list[Episode] = []
        selected: list[Group] = []
        for round_number in range(algorithm.redraws + 1):
            first = update * self.count + round_number * REDRAWN_GROUPS_FROM * algorithm.group_size
            missing_episodes = (wanted_groups - len(selected)) * algorithm.group_size if selected else self.count
            new_episodes = self._play(range(first, first + missing_episodes))
            episodes += new_episodes
            selected += algorithm.select(groups_of(new_episodes))
            if len(selected) >= wanted_groups:
                break
        # If no group was selected there is no credit, but the KL penalty and the entropy bonus still apply.
        to_learn_from = [episode for group in selected for episode in group] or episodes[: self.count]
        return Played(episodes, to_learn_from, episodes, episodes)

    def _play(self, numbers: Sequence[int]) -> list[Episode]:
        fresh = starts(self.seed, self.ranks.share(numbers), self.algorithm.group_size, self.task)
        episodes = play(self.player, self.task, fresh)
        self._bootstrap(episodes)
        return self.ranks.gather_episodes(episodes, self.task)

    def _bootstrap(self, episodes: list[Episode]) -> None:
        if self.critic is not None and self.algorithm.needs_last_values:
            bootstrap(self.critic, self.task, episodes)
