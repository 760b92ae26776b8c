"""What lesson 06 says of its saved study."""

from pathlib import Path

import pytest
from helpers import ROOT

import llmrl_nb as rl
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


def test_the_longer_training_is_scored_on_the_lessons_problems_beside_its_controls():
    short = Study(ROOT / "data/runs/gsm8k_granite")
    longer = LongStudy(ROOT / "data/runs/gsm8k_long", ROOT / "data/runs/gsm8k_controls", short)
    solved = longer.table()["solved"]
    scored_arms = {
        "trained on 2,048 replies, sampled": "gsm8k_long/after_leg_1",
        "untrained, at temperature 0.7": "gsm8k_controls/untrained_cooler",
    }
    for row, arm in scored_arms.items():
        score = rl.load_run(ROOT / "data/runs" / arm / "run/main").summary["after"]
        assert score["numbers"] == short.untrained["numbers"]
        assert solved[row] == f"{score['correct'].count('1') / 300:.1%}"


def parameters_of(sweep, arm):
    plan = read_plan(ROOT / "data/sweeps" / f"{sweep}.yaml", Path("out"))
    return next(cell.parameters for cell in plan.cells if cell.arm == arm)


def test_the_random_reward_control_trains_as_the_first_leg_does_but_for_its_rewards():
    real, control = parameters_of("gsm8k_long", "leg_1"), parameters_of("gsm8k_controls", "random_rewards")
    del real["overrides"]["train.eval_episodes"]  # a leg is scored by an arm of its own
    assert control["overrides"].pop("task.random_rewards") is True
    assert control == real
