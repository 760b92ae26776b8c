"""Lesson 12's figures, conversations, tables and verdicts."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import llmrl_nb as rl
from lessons.shared.charts import Plot, bar_chart, line_chart
from lessons.shared.diagrams import PALE_BLUE, PALE_GREY, PALE_ORANGE, box, canvas, flow_chart, label
from lessons.shared.scores import Score
from llmrl_nb.runs.run import Run

SIGNIFICANCE = 0.05
CHARACTERS_IN_A_LINE = 125


class Transcript(NamedTuple):
    token_ids: list[int]
    opening: list[int]  # what the chat template puts between one message's stop token and the model's reply
    stop_id: int


def draw_tool_loop() -> Any:
    """One episode with tools."""
    axes = canvas(9, 2.5)
    boxes = (
        (1.1, 1.9, "The user asks\na question", PALE_GREY),
        (4.3, 1.9, "The model reads all so far,\nand writes a reply", PALE_BLUE),
        (7.8, 1.9, "The reward function\nscores that reply", PALE_GREY),
        (4.3, 0.5, "We run the tool, and add\nits result as a message", PALE_ORANGE),
    )
    flow_chart(axes, boxes, [(0, 1), (1, 2), (1, 3), (3, 1)], width=2.1, height=0.75)
    label(axes, 6.05, 2.05, "if it has no call")
    label(axes, 5.2, 1.2, "if it has a call")
    label(axes, 3.6, 1.2, "next turn")
    return axes.figure


def draw_signal_by_success(group_sizes: Sequence[int]) -> Plot:
    success_rates = np.geomspace(1e-4, 1, 400).tolist()
    curves = {f"G = {size}": [_chance_not_tied(p, size) for p in success_rates] for size in group_sizes}
    xlabel = "p, the chance that an episode succeeds"
    return line_chart(curves, success_rates, xscale="log", xlabel=xlabel, ylabel="chance of a signal")


def _chance_not_tied(p: float, group_size: int) -> float:
    all_succeed = p**group_size
    all_fail = (1 - p) ** group_size
    return 1 - all_succeed - all_fail


def as_tokens(agent: rl.Agent, task: rl.PromptTask, messages: Sequence[tuple[str, str]]) -> Transcript:
    """A whole conversation, laid out as the task's own prompts are."""
    stop_id = agent.chat.end_of_turn()
    if stop_id is None:
        raise ValueError(f"{agent.model.name} ends its messages with no special token. Choose a chat model that does.")
    system = [("system", task.system_prompt)] if task.system_prompt else []
    with_next_opening = list(agent.chat.encode(agent.chat.render((*system, *messages), task.tools_json)))
    end = 1 + max(place for place, token in enumerate(with_next_opening) if token == stop_id)
    return Transcript(with_next_opening[:end], with_next_opening[end:], stop_id)


def draw_mask(tokenizer: Any, transcript: Transcript, mask: Sequence[bool]) -> Any:
    """A box for each token after the system message, blue if it is trained. A unit of width is one character."""
    tokens = list(zip(transcript.token_ids, mask, strict=True))
    boxes, line, column = [], 0, 0
    for token, is_trained in tokens[transcript.token_ids.index(transcript.stop_id) + 1 :]:
        text = tokenizer.decode(token).replace("\n", "\\n")
        width = len(text) + 1
        if column + width > CHARACTERS_IN_A_LINE:
            line, column = line + 1, 0
        boxes.append((column + width / 2, line, width, text, PALE_BLUE if is_trained else PALE_GREY))
        column += width
        if token == transcript.stop_id:
            line, column = line + 1, 0
    axes = canvas(CHARACTERS_IN_A_LINE, 4 * line, inches_a_unit=0.085)
    for x, row, width, text, colour in boxes:
        box(axes, x, 4 * (line - row) - 2, text, colour, width, height=3)
    return axes.figure


def print_conversations(episodes: Sequence[rl.Episode]) -> None:
    for episode in episodes:
        for message in (episode.observation["prompt"][-1], *episode.observation["written"]):
            role, text = message["role"], message.get("as_written", message["content"])
            print(f"{role + ':':<11}{text}".replace("\n", "\n" + " " * 11))
        print(f"The reward is {episode.total_reward:g}.\n")


def _successes(score: Any) -> int:
    successes: int = round(score["success_rate"] * score["episodes"])
    return successes


def describe_exploration(untrained: Score, run: Run) -> str:
    updates = run.metrics.to_dict("records")
    successes, episodes = sum(map(_successes, updates)), sum(update["episodes"] for update in updates)
    outcome = "So your run had a little to learn from, by luck." if successes else "So RL had nothing to learn from."
    return (
        f"The untrained model answered {_successes(untrained)} of {untrained['episodes']} test questions.\n"
        f"In training, {successes} of {episodes} episodes succeeded. {outcome}"
    )


def score_table(scores: Mapping[str, Score]) -> pd.DataFrame:
    rows = {
        name: {
            "right": f"{_successes(score)} of {score['episodes']}",
            "success rate": f"{score['success_rate']:.0%}",
            "95% interval": "{:.0%} to {:.0%}".format(*score["success_interval"]),
            "calls": f"{score['tool_calls']:.2f}",
            "failed calls": f"{score['failed_tool_calls']:.2f}",
        }
        for name, score in scores.items()
    }
    return pd.DataFrame(rows).T


def compare_with_control(with_rl: Score, control: Score) -> str:
    """By Fisher's exact test, on the two counts of right answers."""
    right = [_successes(with_rl), _successes(control)]
    wrong = [with_rl["episodes"] - right[0], control["episodes"] - right[1]]
    counts = f"RL answered {right[0]} of {with_rl['episodes']} test questions, and the control {right[1]}."
    if right[0] == right[1]:
        return f"{counts} Neither did better."
    better = "RL" if right[0] > right[1] else "The control"
    if stats.fisher_exact([right, wrong]).pvalue < SIGNIFICANCE:
        return f"{counts} {better} did better, by more than the luck of sampling explains."
    return f"{counts} {better} did better, but so small a difference could be luck."


def plot_scores(scores: Mapping[str, Score]) -> Plot:
    table = pd.DataFrame(scores).T
    return bar_chart(table["success_rate"], table["success_interval"], "success rate on the test questions")
