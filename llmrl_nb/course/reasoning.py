"""Lesson 05's bookkeeping: the trained agent's thoughts, and what the saved studies show."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from llmrl_nb.agent import Agent
from llmrl_nb.agent.prompts import split_reply
from llmrl_nb.analysis.comparison import compare
from llmrl_nb.analysis.thoughts import Mind
from llmrl_nb.analysis.verdict import verdicts
from llmrl_nb.course.dashboards import plot_metrics
from llmrl_nb.course.grounding import place_of_goal
from llmrl_nb.course.thought_box import ThoughtBox
from llmrl_nb.display.credit_view import CreditView, watch_credit
from llmrl_nb.display.plots import Plot, plot_panels
from llmrl_nb.episodes import Turn
from llmrl_nb.rollout import Game, starts
from llmrl_nb.runs.files import read_json
from llmrl_nb.runs.run import Run
from llmrl_nb.tasks import Task
from llmrl_nb.tasks.babyai.thinking import FORWARD, LEFT, PICK_UP, RIGHT

COLUMNS = {
    "mean_return": "mean return",
    "success_rate": "success rate",
    "goto_success": "success at go to",
    "pickup_success": "success at pick up",
    "invalid_rate": "invalid replies",
}
EASY_TO_READ = 7  # turns in an episode
FEWEST_CHECKED = 10  # thoughts, for their true share to be shown
# What a thought calls for. The first of these words that it holds decides, and with none it is to look around.
OBEDIENT_ACTIONS = {"front": PICK_UP, "forward": FORWARD, "right": RIGHT}
# rl-llm's success rates in per cent, on go to and on pick up, by the distractors and the mode.
PUBLISHED = {
    (0, "direct"): ("94 → 100, 100", "68 → 100, 100"),
    (0, "reason"): ("66 → 100, 100", "64 → 88, 100"),
    (3, "direct"): ("80 → 98, 100", "42 → 74, 82"),
    (3, "reason"): ("46 → 98, 14", "18 → 96, 22"),
    (5, "direct"): ("72 → 100", "32 → 80"),
    (5, "reason"): ("46 → 86", "20 → 86"),
}

PolicyAfter = Callable[[Turn, str], Tensor]  # a turn and a thought -> probabilities [actions]


def first_turns(agent: Agent, task: Task, count: int) -> list[Turn]:
    return agent.act(task, [Game(task, episode).episode for episode in starts(0, range(count))])


def scores(run: Run) -> pd.DataFrame:
    summary, held_out = run.summary or {}, run.path / "held_out.json"
    rows = {"after the warm start": summary["before"]}
    if summary["updates"]:
        rows["after RL"] = summary["after"]
    if held_out.exists():
        rows["after RL, on unseen pairs"] = read_json(held_out)
    return pd.DataFrame.from_dict(rows, orient="index").reindex(columns=list(COLUMNS)).rename(columns=COLUMNS)


def credit_view(run: Run, agent: Agent) -> CreditView:
    episodes = sorted(run.episodes("after"), key=lambda episode: abs(len(episode.turns) - EASY_TO_READ))[:4]
    token_values = agent.decision_values([turn for episode in episodes for turn in episode.turns])
    algorithm = run.config["algorithm"]
    return watch_credit(episodes, gamma=algorithm["gamma"], lam=algorithm.get("lam", 0.8), token_values=token_values)


def thought_box(run: Run, agent: Agent, task: Task) -> ThoughtBox:
    """On the turn whose goal's object is most plainly to one side, where a thought could matter."""

    def sideways(turn: Turn) -> tuple[bool, int]:
        right, forward = place_of_goal(turn.observation) or (0, 0)
        return right != 0, -forward

    turn = max((turn for episode in run.episodes("after") for turn in episode.turns), key=sideways)
    policy_after = policy_of(agent, task)
    thoughts = list(dict.fromkeys([task.thought(turn.observation), "left two", "right two", "in front"]))
    return ThoughtBox(turn.prompt, task.actions, lambda thought: policy_after(turn, thought).tolist(), thoughts)


def some_thoughts(run: Run, agent: Agent, count: int) -> tuple[list[Turn], list[str]]:
    """Valid turns of the trained agent and their thoughts, in a random order, with no prompt twice."""
    valid = [turn for episode in run.episodes("after") for turn in episode.turns if turn.action is not None]
    distinct = list({turn.prompt: turn for turn in valid}.values())
    turns = [distinct[index] for index in np.random.default_rng(0).permutation(len(distinct))[:count]]
    return turns, [split_reply(turn.reply, agent.marker)[0] for turn in turns]


def policy_of(agent: Agent, task: Task) -> PolicyAfter:
    mind = Mind(agent, task)
    return lambda turn, thought: torch.tensor(mind.action_odds([(turn, thought)])[0])


def obedient_policy(task: Task) -> PolicyAfter:
    """The teacher's rule, applied to what the thought says and to nothing else."""

    def policy_after(_: Turn, thought: str) -> Tensor:
        action = next((action for word, action in OBEDIENT_ACTIONS.items() if word in thought), LEFT)
        return torch.eye(len(task.actions))[action]

    return policy_after


def describe_truth(task: Task, turns: Sequence[Turn], thoughts: Sequence[str]) -> str:
    truths = [task.is_true(thought, turn.observation) for turn, thought in zip(turns, thoughts, strict=True)]
    checkable = len(truths) - truths.count(None)
    return f"Of its own thoughts there, {checkable} can be checked, and {truths.count(True)} of those are true."


class Study:
    """Reasoning against direct action, and the control."""

    def __init__(self, folder: Path, control_folder: Path) -> None:
        self.comparison = compare(folder)
        self.arms = self.comparison.arms
        self.control = compare(control_folder).arms

    def table(self) -> pd.DataFrame:
        arms = self.arms | self.control
        tables = {(arm, seed): scores(run) for arm, seeds in arms.items() for seed, run in seeds.items()}
        return pd.concat(tables).groupby(level=[0, 2], sort=False).mean()

    def plot(self) -> Plot:
        return plot_panels(self.arms, ["reward_per_step", "invalid_rate"])

    def verdicts(self) -> str:
        def mean_returns(when: str) -> dict[str, dict[int, float]]:
            return {
                arm: {seed: (run.summary or {})[when]["mean_return"] for seed, run in seeds.items()}
                for arm, seeds in self.arms.items()
            }

        _, at_equal_tokens = self.comparison.scores_at_equal("reply_tokens")
        comparisons = {
            "Mean return after the warm start": mean_returns("before"),
            "Mean return after RL, at equal steps": mean_returns("after"),
            "Reward per step in training, at equal tokens": at_equal_tokens,
        }
        return "\n".join(f"{title}: {_in_words(by_arm)}" for title, by_arm in comparisons.items())

    def beside_published(self, other_distractors: Path) -> pd.DataFrame:
        rows = {}
        for seeds in (self.arms | compare(other_distractors).arms).values():
            config = next(iter(seeds.values())).config
            distractors, mode = config["task"]["distractors"], config["agent"]["mode"]
            ours = [_before_and_after(list(seeds.values()), name) for name in ("goto_success", "pickup_success")]
            rows[f"{distractors} distractors", mode] = [*ours, *PUBLISHED[distractors, mode]]
        names = ["ours: go to", "ours: pick up", "rl-llm: go to", "rl-llm: pick up"]
        return pd.DataFrame(rows, index=names).T.sort_index()

    def replies_beside(self, induced: Run) -> pd.DataFrame:
        """The last reply of some episodes."""
        replies = {
            (name, f"{when} RL"): [episode.turns[-1].reply.strip() for episode in run.episodes(when)[:4]]
            for name, run in (("the study", self.arms["reason"][0]), ("induced", induced))
            for when in ("before", "after")
        }
        return pd.DataFrame({name: pd.Series(column) for name, column in replies.items()})


def plot_thoughts(run: Run, title: str) -> Plot:
    metrics = run.metrics.set_index("update")
    checked = metrics["steps"] * (1 - metrics["invalid_rate"]) * (1 - metrics["thought_unchecked"])
    panels = {
        "words_in_a_thought": metrics["thought_words"],
        "empty_or_only_the_action": metrics["thought_restates"],
        "invalid_rate": metrics["invalid_rate"],
        "true_thoughts": metrics["thought_true"].where(checked >= FEWEST_CHECKED),
    }
    figure = plot_metrics(pd.DataFrame(panels), baselines={})
    figure.suptitle(title, size=10)
    return figure


def _in_words(scores_by_arm: Mapping[str, Mapping[int, float]]) -> str:
    (verdict,) = verdicts(scores_by_arm)
    low, high = verdict.interval
    clarity = "a clear difference" if verdict.outcome == "better" else verdict.outcome
    return f"{verdict.first} leads by {verdict.difference:.3f} ({low:.3f} to {high:.3f}), {clarity}."


def _before_and_after(runs: Sequence[Run], name: str) -> str:
    summaries = [run.summary or {} for run in runs]
    before = fmean(summary["before"][name] for summary in summaries)
    return f"{100 * before:.0f} → " + ", ".join(f"{100 * summary['after'][name]:.0f}" for summary in summaries)
