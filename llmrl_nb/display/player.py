"""rl.watch: an episode player that stays readable when the notebook is saved."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from llmrl_nb.checks import check_count
from llmrl_nb.display.frames import Frames
from llmrl_nb.display.gif import write_gif
from llmrl_nb.display.kernel import Live
from llmrl_nb.display.pages import EPISODES, Sides, fold, headline, still_page, turn_page, turns_in
from llmrl_nb.episodes import Episode
from llmrl_nb.runs.run import Run

FILTERS: dict[str, Callable[[Episode], bool]] = {
    "all episodes": lambda episode: True,
    "failures": lambda episode: not episode.success,
    "invalid replies": lambda episode: any(turn.action is None for turn in episode.turns),
}


class Player(Live):
    """Each episode plays beside the one in `before` that has its seed, if there is one."""

    def __init__(self, episodes: Sequence[Episode], before: Sequence[Episode] = ()) -> None:
        self.episodes, self.before = episodes, {episode.seed: episode for episode in before}

    def sides(self, index: int) -> Sides:
        episode = self.episodes[index]
        if episode.seed not in self.before:
            return {"": Frames(episode)}
        return {"Before": Frames(self.before[episode.seed]), "After": Frames(episode)}

    def widget(self) -> widgets.VBox:
        kind = widgets.Dropdown(options=list(FILTERS), description="Show", layout={"width": "230px"})
        picker = widgets.Dropdown(description="Episode", layout={"width": "440px"})
        play, slider = widgets.Play(min=1, value=1), widgets.IntSlider(min=1, description="Turn")
        widgets.jslink((play, "value"), (slider, "value"))
        page = widgets.HTML()
        sides: Sides = {}

        def show_turn(_: Any = None) -> None:
            page.value = turn_page(sides, slider.value - 1) if sides else f"There are no {kind.value}."

        def show_episode(_: Any = None) -> None:
            nonlocal sides
            sides, start = {} if picker.value is None else self.sides(picker.value), 0
            if sides and kind.value == "invalid replies":
                start = [turn.action for turn in self.episodes[picker.value].turns].index(None)
            play.playing, play.value, slider.value = False, 1, 1
            play.max = slider.max = turns_in(sides) + 1 if sides else 1
            play.value = slider.value = start + 1
            play.interval = 120 if play.max > 100 else 400 if play.max > 10 else 900
            show_turn()

        def narrow(_: Any = None) -> None:
            kept = [index for index, episode in enumerate(self.episodes) if FILTERS[kind.value](episode)]
            picker.value = None
            picker.options = [(f"{index + 1}: {headline(self.episodes[index])}", index) for index in kept]
            picker.value = kept[0] if kept else None
            show_turn()

        kind.observe(narrow, "value")
        picker.observe(show_episode, "value")
        slider.observe(show_turn, "value")
        narrow()
        return widgets.VBox([widgets.HBox([kind, picker, play, slider], layout={"flex_flow": "row wrap"}), page])

    def page(self) -> str:
        title = f"<b>Episode {{}}</b> of {len(self.episodes)}: {{}}"
        return "".join(
            fold(title.format(index + 1, headline(episode)), still_page(self.sides(index)), index == 0)
            for index, episode in enumerate(self.episodes[:EPISODES])
        )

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
            return Player(run.episodes("after"), before or run.episodes("before"))
        during = [e for file in sorted(run.path.glob("episodes/update-*.jsonl")) for e in run.episodes(file.stem)]
        return Player(during[::-1] + run.episodes("before"))
    episodes = check_episodes(episodes)
    if before and not {episode.seed for episode in check_episodes(before)} & {episode.seed for episode in episodes}:
        raise ValueError("No episode in `before` has the same start. Evaluate both agents with the same seed.")
    return Player(episodes, before)


def check_episodes(episodes: Sequence[Episode] | Episode) -> Sequence[Episode]:
    episodes = [episodes] if isinstance(episodes, Episode) else episodes
    if not (isinstance(episodes, Sequence) and episodes and isinstance(episodes[0], Episode)):
        raise ValueError("Give at least one episode, such as rl.evaluate(agent, task).episodes or run.episodes().")
    return episodes
