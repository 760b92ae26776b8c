"""What lesson 06 says of its saved study."""

from itertools import pairwise
from pathlib import Path

import pytest
from helpers import ROOT

import llmrl_nb as rl
from llmrl_nb.course.causes import split_gain
from llmrl_nb.course.word_problems import LongStudy, Study
from llmrl_nb.sweeps.plan import read_plan


@pytest.mark.parametrize(
    ("trained", "greedy", "verdict"),
    [
        ("greedy", "untrained", "It is clearly ahead"),
        ("trained", "untrained", "It is not clearly ahead"),
        ("trained", "greedy", "It is clearly behind"),
    ],
)
def test_the_conclusion_follows_the_interval(trained, greedy, verdict):
    """The study's three scores take each other's places, which gives an interval above, around and below zero."""
    study = Study(ROOT / "data/runs/gsm8k_granite")
    study.trained, study.greedy = getattr(study, trained), getattr(study, greedy)
    assert verdict in study.conclusion()


@pytest.fixture
def longer():
    short = Study(ROOT / "data/runs/gsm8k_granite")
    return LongStudy(ROOT / "data/runs/gsm8k_long", ROOT / "data/runs/gsm8k_controls", short)


def test_the_longer_training_is_scored_on_the_lessons_problems_beside_its_controls(longer):
    solved = longer.table()["solved"]
    scored_arms = {
        "trained on 2,048 replies, sampled": "gsm8k_long/after_leg_1",
        "trained on 3,584 replies, sampled": "gsm8k_long/after_leg_2",
        "trained on 5,120 replies, sampled": "gsm8k_long/after_leg_3",
        "trained to the end, greedy": "gsm8k_long/last_leg_greedy",
        "untrained, at temperature 0.7": "gsm8k_controls/untrained_cooler",
    }
    for row, arm in scored_arms.items():
        score = rl.load_run(ROOT / "data/runs" / arm / "run/main").summary["after"]
        assert score["numbers"] == longer.short.untrained["numbers"]
        assert solved[row] == f"{score['correct'].count('1') / 300:.1%}"


def test_the_validation_curve_starts_untrained_and_has_a_point_after_each_leg(longer):
    (axes,) = longer.plot_validation().axes
    replies, shares = axes.lines[0].get_data()
    assert list(replies[:3]) == [0, 32 * 64, (32 + 24) * 64]
    assert list(shares[:3]) == pytest.approx([105 / 300, 102 / 300, 130 / 300])
    assert len(replies) == 1 + len(longer.legs)


def test_the_lessons_words_on_the_longer_training_hold_for_its_last_leg(longer):
    """A new leg that changes any of these needs the lesson rewritten."""
    causes = split_gain(longer.short.untrained, longer.trained)
    assert causes.loc["in all", "low"] > 0
    assert causes.loc["from format", "problems"] > 0.9 * 300
    assert longer.trained["formatted_rate"] < 0.15
    assert split_gain(longer.short.greedy, longer.trained_greedy).loc["in all", "low"] < 0
    assert "It is not clearly ahead" in longer.conclusion()


def test_each_leg_starts_from_the_one_before_and_only_the_last_keeps_its_adapter(longer):
    for earlier, later in pairwise(longer.legs):
        assert earlier.path.relative_to(ROOT).as_posix() in later.config["train"]["start_from"]
        assert earlier.config["train"]["seed"] != later.config["train"]["seed"]
        assert not earlier.checkpoints
    assert longer.legs[-1].checkpoints
    greedy_run = rl.load_run(ROOT / "data/runs/gsm8k_long/last_leg_greedy/run/main")
    assert ROOT / greedy_run.config["train"]["start_from"] == longer.legs[-1].path


def parameters_of(sweep, arm):
    plan = read_plan(ROOT / "data/sweeps" / f"{sweep}.yaml", Path("out"))
    return next(cell.parameters for cell in plan.cells if cell.arm == arm)


def test_the_random_reward_control_trains_as_the_first_leg_does_but_for_its_rewards():
    real, control = parameters_of("gsm8k_long", "leg_1"), parameters_of("gsm8k_controls", "random_rewards")
    del real["overrides"]["train.eval_episodes"]  # a leg is scored by an arm of its own
    assert control["overrides"].pop("task.random_rewards") is True
    assert control == real
