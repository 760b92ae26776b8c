"""Episodes as plain HTML. It uses only what an untrusted notebook keeps, and escapes all text."""

from collections.abc import Sequence
from html import escape

import numpy as np

from llmrl_nb.display.frames import Frames
from llmrl_nb.episodes import Episode

EPISODES, TURNS = 3, 6  # how much a saved notebook keeps
SHADED = "white-space:pre-wrap;margin:0 0 6px 0;padding:4px;line-height:1.3;background-color:rgba(128,128,128,0.12)"
TEXT = f'<pre style="{SHADED}">{{}}</pre>'
BAR = '<span style="display:inline-block;height:10px;width:{:.0f}px;background-color:#0072B2"></span>'


def headline(episode: Episode) -> str:
    ending = "ended" if episode.terminated else "reached the time limit" if episode.truncated else "unfinished"
    invalid = sum(turn.action is None for turn in episode.turns)
    text = f"return {episode.total_reward:g}, {ending} after {len(episode.turns)} turn{'s' * (len(episode.turns) != 1)}"
    return text + (f", {invalid} invalid" if invalid else "")


def turn_page(episode: Episode, index: int, frames: Frames) -> str:
    """The picture beside the prompt, reply, probabilities and reward. One past the last turn is the outcome."""
    picture = frames[index]
    image = f'<div><img src="{picture}" alt="The environment at turn {index + 1}"></div>' if picture else ""
    words = _words(episode, index) if index < len(episode.turns) else f"<b>Outcome</b>: {headline(episode)}"
    column = f'<div style="flex:1;min-width:260px">{words}</div>'
    return f'<div style="display:flex;flex-wrap:wrap;gap:12px">{image}{column}</div>'


def _words(episode: Episode, index: int) -> str:
    turn, task = episode.turns[index], episode.task
    names = task.choices(turn.observation) if task else [f"action {n}" for n in range(len(turn.probabilities))]
    if turn.prompt:
        parts = [
            "<b>Prompt</b>",
            TEXT.format(escape(turn.prompt)),
            "<b>Reply</b>",
            TEXT.format(escape(turn.reply) or " "),
        ]
    else:
        seen = task.describe(turn.observation) if task else str(turn.observation)
        parts = ["<b>Observation</b>", TEXT.format(escape(seen))]
    parts.append(bars(names, turn.probabilities))
    action = "the reply" if turn.action == turn.reply else task.name_of(turn.action) if task else str(turn.action)
    action = f"none: the reply is invalid (penalty {turn.penalty:g})" if turn.action is None else action
    action += ", cut off at the token limit" * turn.cut_off
    return "".join(parts) + f"<div><b>Action</b> {escape(action)} &nbsp; <b>Reward</b> {turn.reward:g}</div>"


def bars(names: Sequence[str], odds: Sequence[float]) -> str:
    row = '<div><span style="display:inline-block;width:120px">{}</span> {:.1%} {}</div>'
    return "".join(row.format(BAR.format(120 * p), p, escape(name)) for name, p in zip(names, odds, strict=False))


def still_page(episodes: Sequence[Episode]) -> str:
    """The first few episodes, each with a few evenly spaced turns to unfold."""
    parts = []
    for number, episode in enumerate(episodes[:EPISODES]):
        frames, count = Frames(episode), len(episode.turns)
        folds = [
            _fold(
                f"Turn {index + 1} of {count}" if index < count else "Outcome",
                turn_page(episode, index, frames),
                index == 0,
            )
            for index in np.unique(np.linspace(0, count, TURNS).round().astype(int)).tolist()
        ]
        parts.append(
            _fold(f"<b>Episode {number + 1}</b> of {len(episodes)}: {headline(episode)}", "".join(folds), number == 0)
        )
    return "".join(parts)


def _fold(title: str, body: str, unfolded: bool) -> str:
    return (
        f'<details{" open" * unfolded}><summary>{title}</summary><div style="margin-left:16px">{body}</div></details>'
    )
