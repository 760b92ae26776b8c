"""Collecting an update's episodes: whole ones, or a fixed horizon of games that carry on."""

from llmrl_nb.agent import Agent
from llmrl_nb.episodes import Episode
from llmrl_nb.learning.algorithms import Algorithm
from llmrl_nb.learning.curriculum import Stages
from llmrl_nb.learning.ranks import Ranks
from llmrl_nb.rollout import Game, play, play_horizon, starts


class Collector:
    """Each rank plays its share, and every rank gets them all."""

    def __init__(self, agent: Agent, stages: Stages, algorithm: Algorithm, seed: int, ranks: Ranks) -> None:
        self.agent, self.stages, self.seed, self.ranks = agent, stages, seed, ranks
        self.player = algorithm.player(agent)
        self.count = algorithm.episodes or stages.goal.batch_episodes
        self.group_size: int = getattr(algorithm, "group_size", 1)
        self.horizon: int | None = getattr(algorithm, "horizon", None)
        self.critic = hasattr(algorithm, "value_weight")
        self.restore(starts(seed, range(self.count)) if self.horizon else [], update=0)

    def restore(self, unfinished: list[Episode], update: int) -> None:
        """Take up these episodes, in the task of that update."""
        self.task = self.stages.task(update)
        self.games = [Game(self.task, episode) for episode in self.ranks.share(unfinished)]

    def unfinished(self) -> list[Episode]:
        episodes = self.ranks.gather_episodes([game.episode for game in self.games], self.task)
        return sorted(episodes, key=lambda episode: episode.number % self.count)  # each back in its own slot

    def collect(self, update: int) -> tuple[list[Episode], list[Episode]]:
        """The episodes (or pieces) to learn from, and the whole episodes that ended."""
        if self.stages.task(update) is not self.task:  # a new stage begins new episodes
            self.restore(starts(self.seed, [episode.number + self.count for episode in self.unfinished()]), update)
        agent, task, ranks = self.agent, self.task, self.ranks
        if self.horizon:
            whole, pieces = play_horizon(self.player, task, self.games, self.horizon, self.seed, self.count)
        else:
            numbers = ranks.share(range(update * self.count, (update + 1) * self.count))
            whole = pieces = play(self.player, task, starts(self.seed, numbers, self.group_size))
        if self.critic:  # a cut-off or a time limit is not the end of the world: ask what would have followed
            cut = [index for index, episode in enumerate(whole) if not episode.terminated]
            for index, value in zip(cut, agent.values(task, [whole[index] for index in cut]), strict=True):
                pieces[index].last_value = value
        pieces = ranks.gather_episodes(pieces, task)
        return pieces, ranks.gather_episodes([e for e in whole if e.done], task) if self.horizon else pieces
