"""rl.watch: an episode player that stays readable when the notebook is saved."""

from collections.abc import Sequence
from typing import Any

import ipywidgets as widgets

from llmrl_nb.display.frames import Frames
from llmrl_nb.display.kernel import someone_is_watching
from llmrl_nb.display.pages import headline, still_page, turn_page
from llmrl_nb.episodes import Episode


class Player:
    """Shows as a live widget in JupyterLab, and as plain HTML to unfold everywhere else."""

    def __init__(self, episodes: Sequence[Episode]) -> None:
        self.episodes = episodes

    def widget(self) -> widgets.VBox:
        options = [(f"{index + 1}: {headline(episode)}", index) for index, episode in enumerate(self.episodes)]
        picker = widgets.Dropdown(options=options, description="Episode", layout={"width": "420px"})
        play, slider = widgets.Play(min=1, value=1, interval=120), widgets.IntSlider(min=1, description="Turn")
        widgets.jslink((play, "value"), (slider, "value"))
        page, frames = widgets.HTML(), Frames(self.episodes[0])

        def show_turn(_: Any = None) -> None:
            page.value = turn_page(frames.episode, min(slider.value - 1, len(frames.episode.turns)), frames)

        def show_episode(_: Any = None) -> None:
            nonlocal frames
            frames = Frames(self.episodes[picker.value])
            play.value = slider.value = 1
            play.max = slider.max = len(frames.episode.turns) + 1
            play.interval = 120 if play.max > 10 else 900
            show_turn()

        picker.observe(show_episode, "value")
        slider.observe(show_turn, "value")
        show_episode()
        return widgets.VBox([widgets.HBox([picker, play, slider], layout={"flex_flow": "row wrap"}), page])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        live = self.widget()._repr_mimebundle_() if someone_is_watching() else {}
        return live | {"text/html": still_page(self.episodes), "text/plain": repr(self)}

    def __repr__(self) -> str:
        return f"{len(self.episodes)} episodes. The first: {headline(self.episodes[0])}"


def watch(episodes: Sequence[Episode] | Episode) -> Player:
    """Replay episodes, from `rl.evaluate(...).episodes` or `run.episodes()`. End a cell with it, or `display` it."""
    episodes = [episodes] if isinstance(episodes, Episode) else episodes
    if not (isinstance(episodes, Sequence) and episodes and isinstance(episodes[0], Episode)):
        raise ValueError(
            "watch needs at least one episode, such as rl.evaluate(agent, task).episodes or run.episodes()."
        )
    return Player(episodes)
