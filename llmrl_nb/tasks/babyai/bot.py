"""BabyAI's planning bot, which reads the true grid and not the text."""

from collections.abc import Sequence

from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.tasks.babyai.planner import Planner
from llmrl_nb.tasks.base import Task


class Bot:
    """Follows each episode in a copy of its world, since the planner must see an episode from its start."""

    def __init__(self) -> None:
        self.following: dict[int, tuple[Episode, Planner, int]] = {}  # by id: the planner, and the turns it has seen

    def act(self, task: Task, episodes: Sequence[Episode], greedy: bool = False) -> list[Turn]:
        if not isinstance(task.experts().get("bot"), Bot):
            raise ValueError(f"The bot plays BabyAI alone, not {type(task).__name__}.")
        known, self.following, turns = self.following, {}, []
        for episode in episodes:
            if id(episode) in known:
                _, planner, seen = known[id(episode)]
            else:
                env = task.make_env()
                env.reset(seed=episode.seed)
                planner, seen = Planner(env), 0
            for turn in episode.turns[seen:]:
                if turn.action is not None:
                    planner.step(turn.action)
            self.following[id(episode)] = episode, planner, len(episode.turns)
            action = planner.action if planner.action < len(task.actions) else 0
            turns.append(Turn(episode.observation, None if planner.has_given_up else action))
        return turns
