"""rl.watch: an episode player that stays readable when the notebook is saved."""

from collections.abc import Sequence
from pathlib import Path

import ipywidgets as widgets

from llmrl_nb.checks import check_count
from llmrl_nb.display.controls import Controls, kept_updates
from llmrl_nb.display.frames import Frames
from llmrl_nb.display.gif import write_gif
from llmrl_nb.display.kernel import Live
from llmrl_nb.display.pages import EPISODES, Sides, fold, headline, still_page
from llmrl_nb.episodes import Episode
from llmrl_nb.runs.run import Run

UNKNOWN_CRITIC = "Value (which only PPO trains)"


class Player(Live):
    """Each episode plays beside the one in `before` that has its seed, if there is one.

    With a `run`, the episodes that it kept from its updates can be chosen too.
    """

    def __init__(self, episodes: Sequence[Episode], before: Sequence[Episode] = (), run: Run | None = None) -> None:
        self.episodes, self.before = episodes, {episode.seed: episode for episode in before}
        self.run = run
        if run is None:
            self.value_label = UNKNOWN_CRITIC
        else:
            trained_a_critic = "value_loss" in run.metrics
            self.value_label = "Value" if trained_a_critic else ""

    def sides(self, index: int) -> Sides:
        return self.sides_of(self.episodes[index])

    def sides_of(self, episode: Episode) -> Sides:
        if episode.seed not in self.before:
            return {"": Frames(episode)}
        return {"Before": Frames(self.before[episode.seed]), "After": Frames(episode)}

    def widget(self) -> widgets.VBox:
        return Controls(self).box

    def page(self) -> str:
        parts = []
        for index, episode in enumerate(self.episodes[:EPISODES]):
            title = f"<b>Episode {index + 1}</b> of {len(self.episodes)}: {headline(episode)}"
            parts.append(fold(title, still_page(self.sides(index), self.value_label), index == 0))
        return "".join(parts)

    def save_gif(self, path: str | Path, episode: int = 1) -> Path:
        """`episode` counts from 1, as the picker does."""
        check_count("episode", episode)
        if episode > len(self.episodes):
            raise ValueError(f"There is no episode {episode}. Give a number from 1 to {len(self.episodes)}.")
        write_gif(self.sides(episode - 1), path := Path(path).expanduser())
        return path

    def __repr__(self) -> str:
        return f"{len(self.episodes)} episodes. The first: {headline(self.episodes[0])}"


def watch(episodes: Sequence[Episode] | Episode | Run | str | Path, before: Sequence[Episode] = ()) -> Player:
    """Replay episodes, or a run's from before and after training. End a cell with it, or `display` it."""
    if isinstance(episodes, str | Path | Run):
        run = episodes if isinstance(episodes, Run) else Run(episodes)
        if run.finished:
            return Player(run.episodes("after"), before or run.episodes("before"), run)
        during = [episode for update in reversed(kept_updates(run)) for episode in run.episodes(update)]
        return Player(during + run.episodes("before"), run=run)
    episodes = check_episodes(episodes)
    if before and not {episode.seed for episode in check_episodes(before)} & {episode.seed for episode in episodes}:
        raise ValueError("No episode in `before` has the same start. Evaluate both agents with the same seed.")
    return Player(episodes, before)


def check_episodes(episodes: Sequence[Episode] | Episode) -> Sequence[Episode]:
    episodes = [episodes] if isinstance(episodes, Episode) else episodes
    if not (isinstance(episodes, Sequence) and episodes and isinstance(episodes[0], Episode)):
        raise ValueError("Give at least one episode, such as rl.evaluate(agent, task).episodes or run.episodes().")
    return episodes
