"""What lesson 06 says of its saved study."""

import pytest
from helpers import ROOT

from llmrl_nb.course.word_problems import Study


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
