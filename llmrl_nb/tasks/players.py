"""Agents with no language model, played and scored as any other."""

from collections.abc import Sequence
from dataclasses import dataclass

from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.seeds import derive, draw
from llmrl_nb.tasks.base import Task


@dataclass(eq=False)  # so that it can be a dict's key
class RandomAgent:
    """A player that gives every open action the same probability, unless it has `odds` for them.

    Anything with a method `act(task, episodes, greedy)`, which returns each episode's next Turn, can play in place of
    an agent. `task.experts()` gives a task's own such players, such as BabyAI's bot.
    """

    odds: Sequence[float] = ()

    def act(self, task: Task, episodes: Sequence[Episode], greedy: bool = False) -> list[Turn]:
        return [self._turn(task, episode) for episode in episodes]

    def _turn(self, task: Task, episode: Episode) -> Turn:
        names = task.choices(episode.observation)
        if not names:
            raise ValueError(f"{type(task).__name__} lists no actions to draw from. Give it `actions` or `choices`.")
        seed = derive(episode.seed, episode.number, len(episode.turns))
        index = draw(self.odds[: len(names)], seed) if self.odds else seed % len(names)
        return Turn(episode.observation, task.action_of(names[index]))


@dataclass
class ConstantAgent:
    """One action, whatever it sees."""

    action: int | str

    def act(self, task: Task, episodes: Sequence[Episode], greedy: bool = False) -> list[Turn]:
        return [Turn(episode.observation, self.action) for episode in episodes]
