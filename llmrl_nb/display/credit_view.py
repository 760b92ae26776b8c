"""rl.watch_credit: the same episodes under each algorithm's credit, worked out by the algorithms themselves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from html import escape
from textwrap import shorten
from typing import Any

import ipywidgets as widgets
import numpy as np

from llmrl_nb.display.kernel import Live
from llmrl_nb.display.pages import EPISODES, done, fold, headline, seen
from llmrl_nb.display.player import check_episodes
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.learning.algorithms import GRPO, PPO, REINFORCE
from llmrl_nb.learning.credit import Array

ROWS, BATCH = 12, 20_000  # turns in view at once, and turns whose credit is worked out as a slider moves
UP, DOWN = "0,114,178", "213,94,0"  # blue and vermilion
CELL = '<td style="text-align:left;padding:3px 8px;line-height:1.6;max-width:420px">{}</td>'
TOKEN = '<span title="{:+.2f}" style="padding:1px 2px;margin-right:2px;background-color:rgba({},{:.2f})">{}</span>'
KEY = "Blue is made more likely, orange less, and a tool's tokens are in italics. Advantages are standardised."


class CreditView(Live):
    """The episodes are taken as one batch."""

    def __init__(self, episodes: Sequence[Episode], gamma: float, lam: float, token_values: Any) -> None:
        starts = np.cumsum([0, *(len(episode.turns) for episode in episodes)])
        kept = int((starts[:-1] < BATCH).sum())
        self.left_out, episodes, self.starts = len(episodes) - kept, episodes[:kept], starts[: kept + 1]
        self.gamma, self.lam, self.token_values = gamma, lam, token_values and token_values[: starts[kept]]
        self.grouped = len({episode.seed for episode in episodes}) < len(episodes)
        # An evaluation does not ask the critic about the state after a time limit, so the last turn's stands in.
        self.episodes = [
            replace(e, group=e.seed if self.grouped else 0, last_value=e.last_value or e.turns[-1].value)
            for e in episodes
        ]
        self.credit = lru_cache(maxsize=4)(self._credit)

    def _credit(self, gamma: float, lam: float) -> dict[str, Sequence[Any] | Array]:
        """For each algorithm and each turn, its advantage or its tokens'."""
        episodes, ppo = self.episodes, PPO(gamma=gamma, lam=lam)
        order = sorted(range(len(episodes)), key=lambda index: episodes[index].group)
        places = np.concatenate([np.arange(*self.starts[index : index + 2]) for index in order])
        by_group = GRPO(gamma=gamma).credit([episodes[index] for index in order]).advantages[places.argsort()]
        given: dict[str, Sequence[Any] | Array] = {"REINFORCE": REINFORCE(gamma=gamma).credit(episodes).advantages}
        given["GRPO"], (given["PPO"], targets) = by_group, ppo.credit(episodes)
        if (values := self.token_values) and targets is not None:
            nested = ppo.nest(targets, values, [np.zeros(len(own)) for own in values]).advantages
            given["PPO"] = np.split(nested, np.cumsum([len(own) for own in values])[:-1])
        return given

    def table(self, index: int, gamma: float, lam: float, turns: Sequence[int]) -> str:
        episode, given = self.episodes[index], self.credit(gamma, lam)
        rows = [[f"<b>{name}</b>" for name in ("Turn", "State", "Reward", "Value", *given)]]
        for t in turns:
            turn = episode.turns[t]
            state = escape(shorten(seen(episode, turn), 110, placeholder=" …"))
            replies = [_coloured(episode, turn, own[self.starts[index] + t]) for own in given.values()]
            rows.append([str(t + 1), state, f"{turn.reward + turn.shaping:.3g}", f"{turn.value:.2f}", *replies])
        return "<table>" + "".join(f"<tr>{''.join(map(CELL.format, row))}</tr>" for row in rows) + "</table>"

    def key(self) -> str:
        alone = " No two episodes share a start, so GRPO takes them all as one group." * (not self.grouped)
        rest = f" The last {self.left_out:,} episodes are left out." * bool(self.left_out)
        return f"<div>{KEY}{alone}{rest}</div>"

    def widget(self) -> widgets.VBox:
        options = [(f"{index + 1}: {headline(episode)}", index) for index, episode in enumerate(self.episodes)]
        picker = widgets.Dropdown(options=options, description="Episode", layout={"width": "440px"})
        small = bool(self.starts[-1] < 2000)  # a large batch is worked out when the slider is let go
        gamma, lam = (
            widgets.FloatSlider(value, min=0, max=1, step=0.01, description=name, continuous_update=small)
            for name, value in (("gamma", self.gamma), ("lambda", self.lam))
        )
        first, page = widgets.IntSlider(1, min=1, description="From turn"), widgets.HTML()

        def show(_: Any = None) -> None:
            count = len(self.episodes[picker.value].turns)
            first.max, first.disabled = max(count - ROWS + 1, 1), count <= ROWS
            page.value = self.table(picker.value, gamma.value, lam.value, range(count)[first.value - 1 :][:ROWS])

        for control in (controls := [picker, first, gamma, lam]):
            control.observe(show, "value")
        show()
        return widgets.VBox([widgets.HBox(controls, layout={"flex_flow": "row wrap"}), page, widgets.HTML(self.key())])

    def page(self) -> str:
        """The last turns of a few episodes, at three values of lambda."""
        parts = []
        for index, episode in enumerate(self.episodes[:EPISODES]):
            turns = range(len(episode.turns))[-ROWS:]
            folds = "".join(
                fold(f"gamma {self.gamma:g}, lambda {lam:g}", self.table(index, self.gamma, lam, turns), not place)
                for place, lam in enumerate(dict.fromkeys((self.lam, 0, 1)))
            )
            parts.append(fold(f"<b>Episode {index + 1}</b>: {headline(episode)}", folds, index == 0))
        return "".join(parts) + self.key()


def _coloured(episode: Episode, turn: Turn, advantage: Any) -> str:
    pieces = turn.pieces or (turn.reply or done(episode, turn),)
    forced = turn.forced if turn.pieces else ()
    own = np.atleast_1d(advantage) - turn.penalty
    each = iter(own if len(own) == len(pieces) - len(forced) else np.full(len(pieces), own.mean()))
    spans = []
    for place, piece in enumerate(pieces):
        text = escape(piece.replace("\n", "↵").strip() or "␣")
        if place in forced:
            spans.append(f"<i>{text}</i>")
        else:
            spans.append(TOKEN.format(a := next(each), UP if a > 0 else DOWN, min(abs(a) * 0.35, 0.7), text))
    return " ".join(spans) + f" {own.mean():+.2f}"


def watch_credit(
    episodes: Sequence[Episode],
    gamma: float = 0.99,
    lam: float = 0.95,
    token_values: Sequence[Sequence[float]] | None = None,
) -> CreditView:
    """With `token_values`, from `agent.decision_values(turns)`, PPO's credit is nested, and differs by token."""
    episodes = check_episodes(episodes)
    PPO(gamma=gamma, lam=lam)  # checks them
    decisions = (len(turn.log_probs) for episode in episodes for turn in episode.turns)
    if token_values is not None and list(map(len, token_values)) != list(decisions):
        raise ValueError("token_values must be agent.decision_values(turns), for all these episodes' turns in order.")
    return CreditView(episodes, gamma, lam, token_values)
