"""The widgets with which a reader chooses an episode, and steps through it."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from llmrl_nb.display.pages import Sides, headline, turn_page, turns_in
from llmrl_nb.episodes import Episode
from llmrl_nb.runs.run import Run

if TYPE_CHECKING:
    from llmrl_nb.display.player import Player

FILTERS: dict[str, Callable[[Episode], bool]] = {
    "all episodes": lambda episode: True,
    "failures": lambda episode: not episode.success,
    "invalid replies": lambda episode: any(turn.action is None for turn in episode.turns),
}
ORDERS: dict[str, Callable[[Episode], float]] = {
    "as played": lambda episode: 0,
    "highest reward": lambda episode: -episode.total_reward,
    "lowest reward": lambda episode: episode.total_reward,
}
EVALUATION = "the evaluation"
WHILE_BUSY = "<small>The controls answer only when no cell is running.</small>"


def episode_picker(episodes: Sequence[Episode]) -> widgets.Dropdown:
    """Its value is the chosen episode's index."""
    options = _picker_options(episodes, range(len(episodes)))
    return widgets.Dropdown(options=options, description="Episode", layout={"width": "440px"})


def _picker_options(episodes: Sequence[Episode], indices: Iterable[int]) -> list[tuple[str, int]]:
    return [(f"{index + 1}: {headline(episodes[index])}", index) for index in indices]


class Controls:
    """The live form of a player. One row chooses an episode, and the next a turn."""

    def __init__(self, player: "Player") -> None:
        self.player, self.episodes = player, player.episodes
        self.sides: Sides = {}
        updates = kept_updates(player.run) if player.run and player.run.finished else []
        sources = [(EVALUATION, None), *((f"update {update}", update) for update in updates)]
        narrow = {"width": "230px"}
        self.source = widgets.Dropdown(options=sources, description="From", layout=narrow)
        self.source.layout.display = None if updates else "none"
        self.kind = widgets.Dropdown(options=list(FILTERS), description="Show", layout=narrow)
        self.order = widgets.Dropdown(options=list(ORDERS), description="Order", layout=narrow)
        self.picker = episode_picker([])
        self.play = widgets.Play(min=1, value=1, show_repeat=False)
        self.slider = widgets.IntSlider(min=1, description="Turn", layout={"flex": "1 1 560px"})
        self.length, self.page = widgets.Label(), widgets.HTML()
        # The link goes through the kernel. One in the browser would let the counter run on while the kernel is busy.
        widgets.link((self.play, "value"), (self.slider, "value"))

        for control in (self.source, self.kind, self.order):
            control.observe(self._list_episodes, "value")
        self.picker.observe(self._show_episode, "value")
        self.slider.observe(self._show_turn, "value")
        self._list_episodes()
        rows = (
            [self.source, self.kind, self.order, self.picker],
            [self.play, self._step_button("Back", -1), self._step_button("Forward", 1), self.slider, self.length],
        )
        boxes = [widgets.HBox(row, layout={"flex_flow": "row wrap"}) for row in rows]
        self.box = widgets.VBox([*boxes, self.page, widgets.HTML(WHILE_BUSY)])

    def _step_button(self, name: str, step: int) -> widgets.Button:
        def on_click(_: Any) -> None:
            self.play.playing = False
            self.slider.value += step  # which the slider keeps within its range

        button = widgets.Button(description=name, layout={"width": "80px"})
        button.on_click(on_click)
        return button

    def _list_episodes(self, _: Any = None) -> None:
        run, update = self.player.run, self.source.value
        self.picker.value = None
        self.episodes = run.episodes(update) if run and update else self.player.episodes
        kept = [index for index, episode in enumerate(self.episodes) if FILTERS[self.kind.value](episode)]
        kept.sort(key=lambda index: ORDERS[self.order.value](self.episodes[index]))
        self.picker.options = _picker_options(self.episodes, kept)
        self.picker.value = kept[0] if kept else None
        self._show_turn()

    def _show_episode(self, _: Any) -> None:
        episode = None if self.picker.value is None else self.episodes[self.picker.value]
        self.sides = self.player.sides_of(episode) if episode else {}
        turns = turns_in(self.sides) if episode else 0
        self.play.playing, self.slider.value = False, 1
        self.play.max = self.slider.max = turns + 1
        self.play.interval = 120 if turns >= 100 else 400 if turns >= 10 else 900
        self.length.value = f"of {turns:,}, and then the outcome"
        if episode and self.kind.value == "invalid replies":
            self.slider.value = 1 + [turn.action for turn in episode.turns].index(None)
        self._show_turn()

    def _show_turn(self, _: Any = None) -> None:
        if self.sides:
            self.page.value = turn_page(self.sides, self.slider.value - 1, self.player.value_label)
        else:
            self.page.value = f"There are no {self.kind.value}."


def kept_updates(run: Run) -> list[int]:
    return sorted(int(file.stem.removeprefix("update-")) for file in run.path.glob("episodes/update-*.jsonl"))
