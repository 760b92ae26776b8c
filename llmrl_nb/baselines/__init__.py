"""Agents with no language model, played and scored as any other."""

from collections.abc import Sequence
from dataclasses import dataclass

from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.seeds import derive
from llmrl_nb.tasks import Task


class RandomAgent:
    """Every action with the same probability."""

    def act(self, task: Task, episodes: Sequence[Episode], greedy: bool = False) -> list[Turn]:
        turns = []
        for e in episodes:
            if not (names := task.choices(e.observation)):
                raise ValueError(
                    f"{type(task).__name__} lists no actions to draw from. Give it `actions` or `choices`."
                )
            turns.append(
                Turn(e.observation, task.action_of(names[derive(e.seed, e.number, len(e.turns)) % len(names)]))
            )
        return turns


@dataclass
class ConstantAgent:
    """One action, whatever it sees."""

    action: int

    def act(self, task: Task, episodes: Sequence[Episode], greedy: bool = False) -> list[Turn]:
        return [Turn(episode.observation, self.action) for episode in episodes]
