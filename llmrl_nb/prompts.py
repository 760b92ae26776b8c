"""The words around a model: a history laid out as a prompt, and a reply split into its thought and its answer."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from llmrl_nb.episodes import Episode
from llmrl_nb.tasks import Task

if TYPE_CHECKING:
    from llmrl_nb.agent import Agent

PLACEHOLDER = " (invalid reply)"
Messages = Sequence[tuple[str, str]]


def lay_out(agent: "Agent", task: Task, episode: Episode, shown: int) -> tuple[Messages, str]:
    """The chat messages and the start of the assistant's text, with the last `shown` turns."""
    seen, turns = episode.observation, episode.turns
    names = ", ".join(task.choices(seen))
    instruction = agent.instruction if names else agent.instruction.replace(": {actions}", "")
    system = " ".join(filter(None, (task.system_prompt, task.goal(seen), instruction.replace("{actions}", names))))
    prefill = "" if agent.mode == "reason" else task.prefill
    told, replies = [], []
    for t in range(len(turns) - shown, len(turns) + 1):
        reminder = f"{agent.reminder} " if agent.reminder and t and turns[t - 1].action is None else ""
        told.append(reminder + task.describe(turns[t].observation if t < len(turns) else seen))
    for turn in turns[len(turns) - shown :]:
        replies.append(PLACEHOLDER if agent.reminder and turn.action is None else turn.reply)
    pairs = list(zip(told, [*replies, ""], strict=True))
    if agent.layout == "chat":
        chat = [item for a, b in pairs for item in (("user", a), ("assistant", prefill + b))]
        return (("system", system), *chat[:-1]), prefill
    if agent.layout == "numbered":
        return (), "\n".join([system, *(f"Observation {n}: {a}\nAction {n}:{b}" for n, (a, b) in enumerate(pairs))])
    transcript = "\n".join(f"{a} {(prefill + b).lstrip()}" for a, b in pairs)
    return (("system", system), ("user", task.opening)), transcript


def flatten(messages: Messages, begun: str) -> str:
    """For a model with no chat template."""
    return "\n".join([*(text for _, text in messages), begun])


def split_reply(reply: str, marker: str) -> tuple[str, str | None]:
    """What precedes the first marker, and what follows the last (None if there is none). Case and bold are ignored."""
    pattern = r"[*_\s]*".join(map(re.escape, re.findall(r"\w+|[^\w\s]+", marker)))
    edges = r"(?<![^\W_])" * marker[0].isalnum(), r"(?![^\W_])" * marker[-1].isalnum()
    thought, *answers = re.split(edges[0] + pattern + edges[1], reply, flags=re.IGNORECASE)
    return thought.strip("*_ \t\n"), answers[-1] if answers else None
