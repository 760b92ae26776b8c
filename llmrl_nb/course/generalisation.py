"""GLAM's generalisation tests: a trained agent, unchanged, on BabyAI tasks that differ from its own in one way."""

import warnings
from collections.abc import Iterable
from typing import Any

import pandas as pd

from llmrl_nb.checks import check_name
from llmrl_nb.evaluation import evaluate
from llmrl_nb.rollout import Player
from llmrl_nb.runs.run import Run
from llmrl_nb.tasks import Task, make_task
from llmrl_nb.tasks.babyai.vocabulary import vocabulary_files
from llmrl_nb.tasks.players import RandomAgent

# Success rates of Flan-T5-large after 1.5M steps, read off the plots of Carta et al. (2023).
PAPER = {
    "unchanged": 0.89,
    "new_nouns": 0.87,
    "invented_words": 0.77,
    "composition": 0.12,
    "synonym_actions": 0.12,
    "french": 0.01,
}


def changes() -> dict[str, dict[str, Any]]:
    """Each test, as the task options that it changes. Every file in data/vocabularies/ is one."""
    others = {"unseen_pairs": {"goals": "held_out"}, "composition": {"level": "pickup_then_pickup"}}
    return {"unchanged": {}} | others | {name: {"vocabulary": name} for name in vocabulary_files()}


def changed_task(task: Task, test: str) -> Task:
    """The task of one test, for an agent that was trained on `task`."""
    check_name("test", test, changes())
    settings = task.settings
    if settings["name"] != "babyai":
        raise ValueError(f"The generalisation tests are for an agent trained on babyai, not on {settings['name']}.")
    if test == "unseen_pairs" and settings["goals"] != "seen":
        raise ValueError("No pair was held out of this agent's goals. Train with goals='seen'.")
    return make_task(**settings | changes()[test])


def run_tests(agent: Player, task: Task, tests: Iterable[str], episodes: int = 200, seed: int = 1) -> pd.DataFrame:
    """A row for each test. Any that cannot apply is refused before the first is played."""
    tasks = {test: changed_task(task, test) for test in tests}
    return _table({test: (evaluate(agent, each, episodes, seed).summary(), each, seed) for test, each in tasks.items()})


def saved_tests(runs: dict[str, Run]) -> pd.DataFrame:
    """The same table, from runs of notebook 04, whose `before` is the test."""
    for test, run in runs.items():
        if run.files_changed():
            warnings.warn(f"The saved score for {test} is from before its vocabulary was edited.", stacklevel=2)
    return _table(
        {test: ((r.summary or {})["before"], r.load_task(), r.config["train"]["seed"]) for test, r in runs.items()}
    )


def _table(results: dict[str, tuple[dict[str, Any], Task, int]]) -> pd.DataFrame:
    rows = {}
    for test, (score, task, seed) in results.items():
        low, high = score["success_interval"]
        chance = evaluate(RandomAgent(), task, score["episodes"], seed).success_rate
        rows[test] = {"success": score["success_rate"], "low": low, "high": high, "mean_return": score["mean_return"]}
        rows[test] |= {"episodes": score["episodes"], "random": chance, "paper": PAPER.get(test, float("nan"))}
    return pd.DataFrame.from_dict(rows, orient="index")
