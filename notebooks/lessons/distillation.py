"""Lesson 14: the bookkeeping of a budget, the comparison of the arms, and a view of where a teacher disagrees."""

import time
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from html import escape
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from IPython.display import HTML, display
from matplotlib.ticker import PercentFormatter
from torch import Tensor

import llmrl_nb as rl
from lessons.shared.charts import BLUE, COLOURS, ORANGE, Plot, count_along, legend
from lessons.shared.diagrams import PALE_BLUE, PALE_GREY, PALE_ORANGE, canvas, grid, label
from lessons.shared.pages import as_html
from lessons.shared.scores import Score, prompt_of, score_of
from llmrl_nb.runs.run import Run

VALIDATIONS = 8  # in each arm, at even shares of its budget
VALIDATION_PROMPTS = 24
REPLIES_SHOWN = 4
DARKEST_AT = 8.0  # nats of disagreement
Divergence = Callable[[Tensor, Tensor], Tensor]


# The budget.


def groups_of(episodes: Sequence[rl.Episode]) -> list[list[rl.Episode]]:
    return [list(group) for _, group in groupby(episodes, key=lambda episode: episode.group)]


def chosen_algorithm(settings: Any, **choices: Any) -> rl.Algorithm:
    """The notebook's `algorithm`, with those of `choices` that it has. An override of the reader's wins."""
    known = {setting.name for setting in fields(settings.algorithm)}
    applying = {name for name in choices if name in known and f"algorithm.{name}" not in settings.overrides}
    return replace(settings.algorithm, **{name: choices[name] for name in applying})


def folder_for(lesson_folder: Path, name: str, budget: int) -> Path:
    """A run does not know its budget. So each later budget gets a folder of its own, or the old run would be loaded."""
    note = lesson_folder / f"{name}_budget.txt"
    if not note.exists():
        lesson_folder.mkdir(parents=True, exist_ok=True)
        note.write_text(str(budget), encoding="utf-8")
    is_first_budget = note.read_text(encoding="utf-8") == str(budget)
    return lesson_folder / (name if is_first_budget else f"{name}_{budget}")


def validation_score(student: rl.Agent, task: rl.PromptTask, settings: Any) -> float:
    prompts = min(VALIDATION_PROMPTS, settings.train["eval_episodes"])
    return rl.evaluate(student, task.with_options(split="validation"), prompts, settings.train["seed"]).success_rate


@dataclass(repr=False)
class Arm:
    """What one method made of its budget."""

    student: rl.Agent
    history: pd.DataFrame  # a row for each update: the `cost` and the `seconds` so far, and at times a `validation`
    score: Score  # on the test prompts
    episodes: list[rl.Episode]  # the first of those
    run: Run | None = None

    @classmethod
    def of(cls, run: Run, student: rl.Agent) -> "Arm":
        history = run.metrics.reindex(columns=["cost", "seconds", "validation"])
        return cls(student, history, score_of(run), run.episodes("after"), run)

    def total(self, column: str) -> float:
        return float(max(self.history[column], default=0))

    def __repr__(self) -> str:
        replies = [repr(episode.turns[0].reply) for episode in self.episodes[:REPLIES_SHOWN]]
        spending = f"After {len(self.history)} updates, which cost {self.total('cost'):,.0f},"
        outcome = f"it is right on {self.score['success_rate']:.0%} of the test prompts. Its first replies there:"
        return "\n    ".join([f"{spending} {outcome}", *replies])


class Meter:
    """Adds up an arm's cost, shows it as a bar, and now and then scores the student on validation prompts."""

    def __init__(self, student: rl.Agent, task: rl.PromptTask, budget: int, settings: Any) -> None:
        self.student = student
        self.task = task
        self.budget = budget
        self.settings = settings
        self.cost = 0
        self.rows: list[dict[str, float]] = []
        self.began = time.perf_counter()
        self.bar = display(self._bar(), display_id=True)  # which is None outside a notebook

    @property
    def is_spent(self) -> bool:
        return self.cost >= self.budget

    def charge(self, cost: int) -> dict[str, float]:
        """Returns the metrics to record for this update."""
        validations_before = self.cost * VALIDATIONS // self.budget
        self.move_to(self.cost + cost)
        metrics: dict[str, float] = {"cost": self.cost}
        if self.cost * VALIDATIONS // self.budget > validations_before:
            metrics["validation"] = validation_score(self.student, self.task, self.settings)
        self.rows.append(metrics | {"seconds": time.perf_counter() - self.began})
        return metrics

    def move_to(self, cost: int) -> None:
        self.cost = cost
        if self.bar:
            self.bar.update(self._bar())

    def arm(self) -> Arm:
        """For a loop of one's own. The test is the one that `rl.train` ends with."""
        train = self.settings.train
        test = rl.evaluate(
            self.student, self.task, train["eval_episodes"], train["seed"], train.get("eval_greedy", False)
        )
        history = pd.DataFrame(self.rows, columns=["cost", "seconds", "validation"])
        return Arm(self.student, history, test.summary(), list(test.episodes))

    def _bar(self) -> HTML:
        return HTML(f'<progress value="{self.cost}" max="{self.budget}"></progress> {self.cost:,} of {self.budget:,}')


class StopWhenSpent(rl.Callback):
    """Charges the meter for each update's episodes."""

    def __init__(self, meter: Meter, cost_of: Callable[[list[rl.Episode]], int]) -> None:
        self.meter = meter
        self.cost_of = cost_of

    def on_start(self, training: Any) -> None:
        if training.update:  # a stopped run carries on from what it had spent
            self.meter.move_to(int(training.run.metrics["cost"].iloc[training.update - 1]))

    def on_update(self, training: Any) -> None:
        training.metrics.update(self.meter.charge(self.cost_of(training.episodes)))
        if self.meter.is_spent:
            training.stop()


# Tables.


def reply_table(episodes: Sequence[rl.Episode]) -> HTML:
    rows = [
        {"prompt": prompt_of(episode), "right reply": episode.row["answer"], "reply": episode.turns[0].reply}
        for episode in episodes
    ]
    return HTML(as_html(pd.DataFrame(rows)))


def score_table(arms: Mapping[str, Arm]) -> pd.DataFrame:
    rows = {}
    for name, arm in arms.items():
        low, high = arm.score["success_interval"]
        rows[name] = {
            "right on test prompts": f"{arm.score['success_rate']:.0%}",
            "95% interval": f"{low:.0%} to {high:.0%}",
            "cost": f"{arm.total('cost'):,.0f}",
            "updates": len(arm.history),
            "seconds": round(arm.total("seconds")),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def replies_over_time(arms: Mapping[str, Arm], every: int = 5) -> HTML:
    """Each arm's first reply in every so many updates. A run keeps those of the updates that it checkpoints."""
    columns = {}
    for name, arm in arms.items():
        assert arm.run is not None
        kept = [int(file.stem.removeprefix("update-")) for file in sorted(arm.run.path.glob("episodes/update-*"))]
        updates = [update for update in kept if update % every == 0] or kept
        columns[name] = {f"update {update}": arm.run.episodes(update)[0].turns[0].reply for update in updates}
    return HTML(as_html(pd.DataFrame(columns).fillna("")))


def likeliest_text(agent: rl.Agent, contexts: Sequence[Sequence[int]], tokens: int) -> list[str]:
    replies = agent.model.sample(contexts, tokens, temperature=0)
    return [agent.model.tokenizer.decode(reply.tokens) for reply in replies]


def carry_on(agents: Mapping[str, rl.Agent], episodes: Sequence[rl.Episode], opening: int = 4) -> HTML:
    """How each agent would go on from the first `opening` tokens of the episodes' replies."""
    turns = [episode.turns[0] for episode in episodes]
    kept = [min(opening, len(turn.reply_ids) - 1) for turn in turns]  # which leaves out a stop token
    contexts = [turn.prompt_ids + turn.reply_ids[:count] for turn, count in zip(turns, kept, strict=True)]
    table = {
        "right reply": [episode.row["answer"] for episode in episodes],
        "wrong opening": ["".join(turn.pieces[:count]) for turn, count in zip(turns, kept, strict=True)],
    }
    table |= {f"{name} goes on": likeliest_text(agent, contexts, tokens=12) for name, agent in agents.items()}
    return HTML(as_html(pd.DataFrame(table)))


# The viewer.


def show_disagreement(distill: rl.Distill, student: rl.Agent, episodes: Sequence[rl.Episode]) -> HTML:
    """Each token of each reply, shaded by `distill`'s divergence there, above the teacher's likeliest token."""
    replies = []
    for episode in episodes:
        turn = episode.turns[0]
        (divergences,) = distill.disagreement(student, episode)
        written = [student.model.tokenizer.decode([token]) for token in turn.reply_ids]
        preferred = [student.model.tokenizer.decode([token]) for token in teachers_choices(distill, student, episode)]
        replies.append(shaded_reply(prompt_of(episode), written, preferred, divergences.tolist()))
    return HTML(f'<div class="tex2jax_ignore mathjax_ignore">{"".join(replies)}</div>')


def teachers_choices(distill: rl.Distill, student: rl.Agent, episode: rl.Episode) -> list[int]:
    """The teacher's likeliest token at each place in the reply, after it has read any hint.

    Only `divergence` is given the teacher's distribution, so a copy of `distill` reports a token's id in its place.
    """

    def likeliest_token(log_probs: Tensor, teacher_log_probs: Tensor) -> Tensor:
        return teacher_log_probs.argmax(dim=-1).float()

    reporter: Any = copy(distill)
    reporter.divergence = likeliest_token
    (token_ids,) = reporter.disagreement(student, episode)
    return token_ids.long().tolist()


def shaded_reply(prompt: str, written: Sequence[str], preferred: Sequence[str], divergences: Sequence[float]) -> str:
    columns = [_column(["student", "teacher", "KL"], "font-weight:bold")]
    for token, teachers_token, divergence in zip(written, preferred, divergences, strict=True):
        divergence = max(divergence, 0.0)  # rounding can leave it just below 0
        opacity = 0.7 * min(divergence / DARKEST_AT, 1)
        style = f"font-family:monospace;background-color:rgba(213,94,0,{opacity:.2f})"
        columns.append(_column([_visible(token), _visible(teachers_token), f"{divergence:.1f}"], style))
    return f'<div style="margin-bottom:12px"><div>{escape(prompt)}</div>{"".join(columns)}</div>'


def _column(lines: Sequence[str], style: str) -> str:
    shape = "display:inline-block;margin:1px;padding:2px 5px;white-space:pre;vertical-align:top"
    return f'<span style="{shape};{style}">{"<br>".join(map(escape, lines))}</span>'


def _visible(token: str) -> str:
    return token.replace(" ", "·").replace("\n", "↵")


# Figures.


def draw_methods() -> Any:
    axes = canvas(9, 2.9)
    rows = [
        [("RL alone\nExpert iteration", PALE_GREY), ("", "white")],
        [("On-policy distillation", PALE_BLUE), ("Fine-tuning on a teacher's replies\nDemonstrations", PALE_ORANGE)],
    ]
    grid(axes, rows, left=2.4, top=2.3, width=3.2, height=1.1)
    label(axes, 4.0, 2.55, "The student writes the reply")
    label(axes, 7.2, 2.55, "Someone else writes it")
    label(axes, 1.2, 1.75, "One reward\nfor the whole reply")
    label(axes, 1.2, 0.65, "A target\nat every token")
    return axes.figure


def plot_two_directions(divergences: Mapping[str, Divergence]) -> Plot:
    """For each divergence, the single bump that is nearest to a teacher with two, found by trying a grid of bumps."""
    tokens = torch.arange(60.0)

    def bumps(centres: Tensor, widths: Tensor) -> Tensor:
        """[bumps] twice -> log-probabilities [bumps, tokens]"""
        return (-0.5 * ((tokens - centres[:, None]) / widths[:, None]) ** 2).log_softmax(dim=-1)

    shares = torch.tensor([[0.6], [0.4]])
    teacher = (shares.log() + bumps(torch.tensor([18.0, 42.0]), torch.tensor([3.0, 3.0]))).logsumexp(dim=0)
    students = bumps(*torch.cartesian_prod(tokens, torch.arange(1, 20, 0.5)).T)
    figure = Plot(9, 2.6)
    for place, (name, divergence) in enumerate(divergences.items(), start=1):
        nearest = students[divergence(students, teacher.expand_as(students)).argmin()]
        axes = figure.add_subplot(1, len(divergences), place, title=name, xlabel="token", ylim=(0, 0.14))
        axes.bar(tokens, teacher.exp(), color=ORANGE, alpha=0.5, label="teacher")
        axes.plot(tokens, nearest.exp(), color=BLUE, label="best student")
    figure.axes[0].set_ylabel("probability")
    legend(axes)
    return figure


def plot_arms(arms: Mapping[str, Arm], start: float) -> Plot:
    """`start` is the validation score that all of them began with. Hollow markers keep equal curves in sight."""
    figure = Plot(9, 3.3)
    axes = figure.add_subplot(xlabel="cost, in token passes", ylabel="right on validation prompts", ylim=(-0.05, 1.05))
    axes.set_prop_cycle(color=[*COLOURS, "#444444"], marker=list("os^Dv*x"))
    for name, arm in arms.items():
        scored = arm.history.dropna()
        axes.plot([0, *scored["cost"]], [start, *scored["validation"]], label=name, fillstyle="none", markersize=7)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    count_along(axes)
    legend(axes)
    return figure
