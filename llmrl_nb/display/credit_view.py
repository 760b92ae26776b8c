"""rl.watch_credit: the same episodes under each algorithm's credit, worked out by the algorithms themselves."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from html import escape
from textwrap import shorten
from typing import Any, NamedTuple

import ipywidgets as widgets
import numpy as np

from llmrl_nb.display.controls import episode_picker
from llmrl_nb.display.kernel import Live
from llmrl_nb.display.pages import EPISODES, done, fold, headline, seen
from llmrl_nb.display.player import check_episodes
from llmrl_nb.display.tokens import coloured, figure
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.learning.algorithms import GRPO, PPO, REINFORCE
from llmrl_nb.learning.credit import EPSILON, Array, returns

ROWS, BATCH = 12, 20_000  # turns in view at once, and turns whose credit is worked out as a slider moves
MEMBERS = 8  # of a group, side by side
CELL = '<td style="text-align:left;padding:3px 8px;line-height:1.6;max-width:420px">{}</td>'
STATE = '<span style="display:inline-block;min-width:180px">{}</span>'
KEY = "Blue is made more likely, and orange less. A tool's tokens are underlined."

Advantages = dict[str, Sequence[Any] | Array]  # for each algorithm and each turn, its advantage or its tokens'


class _Figures(NamedTuple):
    """For each turn of the batch, at one gamma and lambda. Only the advantages are standardised."""

    turn_returns: Array
    gae: Array
    advantages: Advantages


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
        self._figures = lru_cache(maxsize=4)(self._work_out)

    def credit(self, gamma: float, lam: float) -> Advantages:
        return self._figures(gamma, lam).advantages

    def _work_out(self, gamma: float, lam: float) -> _Figures:
        ppo = PPO(gamma=gamma, lam=lam)
        ppo_credit = ppo.credit(self.episodes)
        targets = np.asarray(ppo_credit.targets)
        advantages: Advantages = {
            "REINFORCE": REINFORCE(gamma=gamma).credit(self.episodes).advantages,
            "GRPO": self._group_advantages(gamma),
            "PPO": self._nested_advantages(ppo, targets) if self.token_values else ppo_credit.advantages,
        }
        turn_returns = np.concatenate([returns(episode.learning_rewards, gamma) for episode in self.episodes])
        turn_values = [turn.value for episode in self.episodes for turn in episode.turns]
        return _Figures(turn_returns, targets - turn_values, advantages)

    def _group_advantages(self, gamma: float) -> Array:
        """GRPO takes the episodes group by group, so its advantages are put back in the view's order."""
        order = sorted(range(len(self.episodes)), key=lambda index: self.episodes[index].group)
        places = np.concatenate([np.arange(*self.starts[index : index + 2]) for index in order])
        advantages = GRPO(gamma=gamma).credit([self.episodes[index] for index in order]).advantages
        return advantages[places.argsort()]

    def _nested_advantages(self, ppo: PPO, targets: Array) -> list[Array]:
        """For each turn, an advantage for each of its tokens."""
        token_counts = [len(values) for values in self.token_values]
        no_costs = [np.zeros(count) for count in token_counts]
        advantages = ppo.nest(targets, self.token_values, no_costs).advantages
        return np.split(advantages, np.cumsum(token_counts)[:-1])

    def table(self, index: int, gamma: float, lam: float, turns: Sequence[int]) -> str:
        episode = self.episodes[index]
        turn_returns, gae, advantages = self._figures(gamma, lam)
        rows = [[f"<b>{name}</b>" for name in ("Turn", "State", "Reward", "Return", "Value", "GAE", *advantages)]]
        for t in turns:
            turn, place = episode.turns[t], self.starts[index] + t
            state = STATE.format(escape(shorten(seen(episode, turn), 110, placeholder=" …")))
            figures = map(figure, (turn.reward + turn.shaping, turn_returns[place], turn.value, gae[place]))
            replies = [_coloured(episode, turn, by_turn[place]) for by_turn in advantages.values()]
            rows.append([str(t + 1), state, *figures, *replies])
        return _as_table(rows)

    def working(self, index: int, gamma: float, lam: float) -> str:
        """What a reader needs to check the table's advantages by hand."""
        turn_returns, gae, advantages = self._figures(gamma, lam)
        group = [n for n, episode in enumerate(self.episodes) if episode.group == self.episodes[index].group]
        group_returns = turn_returns[self.starts[group]]
        is_tied = not any(advantages["GRPO"][self.starts[member]] for member in group)
        by_group = "0, since the group is tied" if is_tied else _formula("the episode's return", group_returns, "group")
        by_critic = _formula("GAE", gae, "batch")
        if self.token_values:
            by_critic = "GAE + Value is paid to the last token, shared out by the tokens' own values, and standardised"
        lines = {"REINFORCE": _formula("Return", turn_returns, "batch"), "GRPO": by_group, "PPO": by_critic}
        formulas = "".join(f"<div><b>{name}</b>: {line}.</div>" for name, line in lines.items())
        return formulas + self._group_table(index, group, gamma, lam)

    def _group_table(self, index: int, group: list[int], gamma: float, lam: float) -> str:
        turn_returns, _, advantages = self._figures(gamma, lam)
        baseline = turn_returns[self.starts[group]].mean()
        first = group.index(index) // MEMBERS * MEMBERS
        columns = [[f"<b>{name}</b>" for name in ("Its group", "Played", "Reward", "Return", "Baseline", "Advantage")]]
        for member in group[first : first + MEMBERS]:
            episode, place = self.episodes[member], self.starts[member]
            played = ", ".join(turn.reply or done(episode, turn) for turn in episode.turns[:ROWS])
            columns.append(
                [
                    f"<b>Episode {member + 1}</b>" if member == index else f"Episode {member + 1}",
                    escape(shorten(played, 80, placeholder=" …")),
                    *map(_closely, (sum(episode.learning_rewards), turn_returns[place], baseline)),
                    figure(advantages["GRPO"][place], signed=True),
                ]
            )
        more = f"<div>The group has {len(group):,} episodes in all.</div>" if len(group) > MEMBERS else ""
        return _as_table(zip(*columns, strict=True)) + more

    def _page_of(self, index: int, gamma: float, lam: float, turns: Sequence[int]) -> str:
        return self.table(index, gamma, lam, turns) + self.working(index, gamma, lam)

    def key(self) -> str:
        alone = " No two episodes share a start, so GRPO takes them all as one group." * (not self.grouped)
        rest = f" The last {self.left_out:,} episodes are left out." * bool(self.left_out)
        return f"<div>{KEY}{alone}{rest}</div>"

    def widget(self) -> widgets.VBox:
        picker = episode_picker(self.episodes)
        small = bool(self.starts[-1] < 2000)  # a large batch is worked out when the slider is let go
        gamma, lam = (
            widgets.FloatSlider(value, min=0, max=1, step=0.01, description=name, continuous_update=small)
            for name, value in (("gamma", self.gamma), ("lambda", self.lam))
        )
        first, page = widgets.IntSlider(1, min=1, description="From turn"), widgets.HTML()

        def show(_: Any = None) -> None:
            count = len(self.episodes[picker.value].turns)
            first.max, first.disabled = max(count - ROWS + 1, 1), count <= ROWS
            page.value = self._page_of(picker.value, gamma.value, lam.value, range(count)[first.value - 1 :][:ROWS])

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
                fold(f"gamma {self.gamma:g}, lambda {lam:g}", self._page_of(index, self.gamma, lam, turns), not place)
                for place, lam in enumerate(dict.fromkeys((self.lam, 0, 1)))
            )
            parts.append(fold(f"<b>Episode {index + 1}</b>: {headline(episode)}", folds, index == 0))
        return "".join(parts) + self.key()


def _as_table(rows: Iterable[Sequence[str]]) -> str:
    lines = "".join(f"<tr>{''.join(map(CELL.format, row))}</tr>" for row in rows)
    return f'<div style="overflow-x:auto"><table style="margin:8px 0">{lines}</table></div>'


def _closely(number: float) -> str:
    """To four digits, since the returns of a group can lie close together."""
    return np.format_float_positional(number + 0.0, precision=4, fractional=False, trim="-")


def _formula(name: str, scores: Array, among: str) -> str:
    if np.ptp(scores) == 0:
        return f"0, since {name} is the same throughout the {among}"
    mean, deviation = scores.mean(), scores.std(ddof=1) + EPSILON
    sign = "+" if mean < 0 else "-"
    return (
        f"({name} {sign} {_closely(abs(mean))}) / {_closely(deviation)}, from the {among}'s mean and standard deviation"
    )


def _coloured(episode: Episode, turn: Turn, advantage: Any) -> str:
    pieces = turn.pieces or (turn.reply or done(episode, turn),)
    forced = turn.forced if turn.pieces else ()
    penalised = np.atleast_1d(advantage) - turn.penalty
    decisions = len(pieces) - len(forced)
    amounts = penalised if len(penalised) == decisions else np.full(decisions, penalised.mean())
    penalty = f", after a penalty of {figure(turn.penalty)}" if turn.penalty else ""
    return f"{coloured(pieces, forced, amounts.tolist())} {figure(penalised.mean(), signed=True)}{penalty}"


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
