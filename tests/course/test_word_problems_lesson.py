"""Lesson 06: its strict task, its tables, and what it says of its saved study."""

import math
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from helpers import ROOT, recipe_of
from scipy import stats

import llmrl_nb as rl
from lessons import word_problems
from lessons.shared.scores import saved_run
from lessons.word_problems.studies import LongRun
from llmrl_nb.sweeps.plan import read_plan
from llmrl_nb.tasks.gsm8k import GSM8K
from llmrl_nb.training.warm_start import Teacher

STUDIES = ROOT / "data/runs"


def paired_interval(before, after):
    return stats.ttest_rel(after, before).confidence_interval()


class Unpaid(GSM8K):
    def grade(self, reply, answer):
        return False


def test_a_subclass_decides_the_reward_and_the_lenient_grader_still_looks_on():
    score = rl.evaluate(Teacher(1.0), Unpaid(problems="practice"), 5).summary()
    assert score["mean_return"] == 0
    assert list(word_problems.score_table({"model": score}).iloc[0]) == ["0.0%", "100.0%", "0.0%"]


@pytest.mark.parametrize("answer", [10, "10", "10.0"])
def test_a_problem_of_ones_own_keeps_the_grader_and_takes_any_form_of_answer(answer):
    for kind, reward in ((GSM8K, 1), (Unpaid, 0)):
        task = word_problems.one_problem(kind(problems="practice"), "What is 5 + 5?", answer, Path("own"))
        assert rl.evaluate(Teacher(1.0), task, 1).mean_return == reward


def test_a_problem_of_ones_own_is_played_line_by_line_if_the_training_was():
    task = word_problems.one_problem(GSM8K(problems="practice", stepwise=True), "What is 5 + 5?", 10, Path("own"))
    assert task.stepwise and task.stop_texts == ("\n",)


def test_a_gain_is_paired_by_problem_and_a_problem_counts_once():
    same = {"numbers": [2, 1, 0] * 2, "problems": "these"}
    before, after = (same | {"paid": digits, "correct": "111111"} for digits in ("000000", "110100"))
    assert word_problems.by_problem(after, "strict").tolist() == [0, 0.5, 1]
    row = word_problems.gain_table({"RL": (before, after)}, paired_interval).loc["RL"]
    assert row["strict grader"] == "+50.0 (-74.2 to +174.2), no clear change"
    with pytest.raises(ValueError, match="paired"):
        word_problems.gain_table({"RL": (before, after | {"numbers": [0, 1, 3] * 2})}, paired_interval)


def test_a_loss_that_falls_is_a_gain():
    mostly, none = torch.tensor([1.0] * 19 + [0.0]), torch.zeros(20)
    losses = {"untrained": (none, mostly, mostly), "trained": (mostly, mostly.flip(0), none)}
    verdicts = word_problems.cause_table(losses, paired_interval)["points"].str.split(", ").str[1]
    assert list(verdicts) == ["a clear loss", "no clear change", "a clear gain"]


@pytest.mark.parametrize(
    ("reply", "has_it"), [("So.\n#### $1,200\n", True), ("#### 3\nDone.", False), ("So #### 3", False), ("####", False)]
)
def test_has_the_line(reply, has_it):
    assert word_problems.has_the_line(reply) == has_it


@pytest.fixture
def long_run():
    return LongRun(STUDIES / "gsm8k_test", STUDIES / "gsm8k_long")


def test_the_lessons_words_on_the_test_set_hold(long_run):
    sampled, greedy, tries = long_run.gains().splitlines()
    assert "+8.1" in sampled and "a clear gain" in sampled
    assert "no clear change" in greedy and "no clear change" in tries
    assert long_run.shares["untrained"]["greedy"].mean() > long_run.shares["trained"]["sampled"].mean()


def test_the_readers_estimator_draws_the_pass_at_k_that_each_run_recorded(long_run):
    _, axes = long_run.plot(lambda n, c, k: 1 - math.comb(n - c, k) / math.comb(n, k)).axes
    for line, arm in zip(axes.lines, ("gsm8k_test/untrained_8_tries", "gsm8k_long/test_8_tries"), strict=True):
        recorded = saved_run(STUDIES / arm).summary["after"]["pass_at"]
        assert list(line.get_ydata()) == pytest.approx(list(recorded.values()))


def test_the_long_run_is_one_chain_of_legs():
    legs = [saved_run(arm) for arm in sorted(STUDIES.glob("gsm8k_long/leg_*"))]
    assert sum(leg.metrics["episodes"].sum() for leg in legs) == 10_048
    for earlier, later in pairwise([*legs, saved_run(STUDIES / "gsm8k_long/test_sampled")]):
        assert ROOT / later.config["train"]["start_from"] == earlier.path


@pytest.mark.parametrize("study", ["gsm8k_long", "gsm8k_test"])
def test_the_sweep_files_still_give_the_settings_of_the_saved_runs(study):
    for cell in read_plan(ROOT / f"data/sweeps/{study}.yaml", Path("out")).cells:
        recipe, saved = recipe_of("06_gsm8k", cell.parameters), saved_run(STUDIES / study / cell.arm).config
        assert recipe.task["system_prompt"] == saved["task"]["system_prompt"].replace("{calculator}", "")
        assert recipe.task["reply_tokens"] == saved["task"]["reply_tokens"]
        if saved["train"]["updates"]:
            assert recipe.task["most_lines"] == saved["task"]["most_lines"]
            for name in ("lr", "episodes", "group_size", "minibatches", "cut_off_penalty"):
                assert getattr(recipe.algorithm, name) == saved["algorithm"][name]


@pytest.mark.parametrize("way", ["sampled", "greedy", "8_tries"])
def test_both_models_sit_the_same_test(way):
    untrained = saved_run(STUDIES / f"gsm8k_test/untrained_{way}")
    trained = saved_run(STUDIES / f"gsm8k_long/test_{way}")
    assert trained.summary["after"]["numbers"] == untrained.summary["after"]["numbers"]
    assert trained.config["task"] | {"most_lines": None} == untrained.config["task"]  # which limits only training
    assert trained.config["agent"] == untrained.config["agent"]
    assert trained.config["train"]["eval_greedy"] == untrained.config["train"]["eval_greedy"] == (way == "greedy")
