"""The edits that a lesson invites its reader to make take effect."""

import re
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import torch
from helpers import ROOT, code_cells, recipe_of, run_lesson
from transformers import AutoModelForCausalLM

from llmrl_nb.settings.files import load_file
from llmrl_nb.settings.notebook_cells import declared
from llmrl_nb.settings.profiles import PROFILES
from llmrl_nb.sweeps.plan import read_plan


def run_cell(name, lesson, words, edits=None):
    """Run the first code cell that holds `words`, after replacing each key of `edits` with its value."""
    source = next(cell.source for cell in code_cells(name) if words in cell.source)
    for old, new in (edits or {}).items():
        assert old in source
        source = source.replace(old, new)
    exec(source.removeprefix("%lesson_only"), lesson)


def test_lesson_08_trains_on_the_readers_lake_with_the_readers_time_limit(tiny_folder):
    name = "08_your_own_task"
    lesson = run_lesson(name, tiny_folder(), until="LAKE = ")
    run_cell(name, lesson, "LAKE = ", {'["SFFF", "FHFH", "FFFH", "HFFG"]': '["SFF", "FFG"]'})
    run_cell(name, lesson, "class FrozenLake", {"max_steps = 100": "max_steps = 120"})
    run_cell(name, lesson, "run = rl.train(")

    task = lesson["task"]
    env = task.make_env()
    assert env.unwrapped.desc.shape == (2, 3) and task.describe(5) == "Row 2, column 3."
    assert lesson["run"].config["task"]["max_steps"] == env.spec.max_episode_steps == 120
    assert max(turn.observation for episode in lesson["run"].episodes("after") for turn in episode.turns) < 6


@pytest.mark.parametrize("profile", PROFILES)
def test_no_profile_of_lesson_08_sets_an_option_of_the_readers_class(profile):
    assert recipe_of("08_your_own_task", {"profile": profile}).task == {"name": "frozenlake"}


def test_lesson_11_exports_the_model_that_was_trained_on_the_readers_file(tiny_folder):
    name = "11_your_own_rewards"
    rows = [{"prompt": f"What comes after {number}?", "answer": "left right"} for number in range(200)]
    pd.DataFrame(rows).to_csv("mine.csv", index=False)
    lesson = run_lesson(name, tiny_folder(), until="my_file = ")
    run_cell(name, lesson, "my_file = ", {"my_file = None": 'my_file = "mine.csv"'})
    run_cell(name, lesson, "exported = ")

    def weights_in(folder):
        return torch.cat([weight.flatten() for weight in AutoModelForCausalLM.from_pretrained(folder).parameters()])

    mine, the_lessons = (lesson[run].load_agent(checkpoint="best").export(Path(run)) for run in ("my_run", "run"))
    assert torch.equal(weights_in(lesson["exported"]), weights_in(mine))
    assert not torch.equal(weights_in(mine), weights_in(the_lessons))
    assert lesson["question"].startswith("What comes after")


def test_lesson_01s_experiment_trains_with_the_readers_advantages_in_groups(tiny_folder):
    lesson = run_lesson("01_cartpole", tiny_folder(), until="run = rl.train(")
    readers_function, shapes = lesson["advantages_in_groups"], []

    def noting_shapes(returns):
        shapes.append(returns.shape)
        return readers_function(returns)

    lesson["advantages_in_groups"] = noting_shapes
    last_cell = nbformat.read(ROOT / "notebooks/01_cartpole.ipynb", as_version=4).cells[-1].source
    (experiment,) = re.findall(r"```python\n(.*?)```", last_cell, re.DOTALL)
    exec(experiment.replace("updates=14", "updates=1, eval_episodes=2"), lesson)
    assert (4, 8) in shapes and lesson["my_run"].finished


@pytest.mark.parametrize("notebook", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_the_laptop_profile_overrides_none_of_the_settings_in_the_readers_sight(notebook):
    def names_in(block):
        return {
            found for name, value in block.items() for found in (names_in(value) if name.startswith("when") else [name])
        }

    visible = names_in(declared(notebook).get("learning_settings", {}))
    laptop = load_file(ROOT / "data/profiles" / f"{notebook.stem}.yaml")["laptop"]
    others = ("when drrn", "when symbolic_ppo", "when data_dir")  # which the lessons' own settings are not for
    assert not visible & names_in({name: value for name, value in laptop.items() if name not in others})


def test_an_edit_to_the_learning_settings_lies_under_the_overrides_and_is_checked():
    edited = {"algorithm.gamma": 0.5, "when grpo": {"algorithm.lr": 0.25, "when numbers": {"algorithm.lr": 0.125}}}
    algorithm = recipe_of("01_cartpole", {"learning_settings": edited}).algorithm
    assert (algorithm.gamma, algorithm.lr) == (0.5, 0.25)
    parameters = {"learning_settings": edited, "wording": "numbers", "overrides": {"algorithm.gamma": 0.75}}
    parameters["algorithm"] = "grpo"
    algorithm = recipe_of("01_cartpole", parameters).algorithm
    assert (algorithm.gamma, algorithm.lr) == (0.75, 0.125)
    with pytest.raises(ValueError, match="Did you mean 'when numbers'"):
        recipe_of("01_cartpole", {"learning_settings": {"when grpo": {"when nubmers": {}}}})


@pytest.mark.parametrize(
    ("parameters", "name"),
    [({}, "grpo"), ({"wording": "numbers"}, "ppo"), ({"wording": "numbers", "algorithm": "reinforce"}, "reinforce")],
)
def test_a_wording_brings_its_own_algorithm_unless_one_is_asked_for(parameters, name):
    assert recipe_of("01_cartpole", parameters).settings["algorithm.name"] == name


def test_the_study_of_wordings_changes_nothing_else():
    arms = {cell.arm: cell for cell in read_plan(ROOT / "data/sweeps/cartpole_wording.yaml", Path("out")).cells}
    words, numbers = (recipe_of("01_cartpole", arms[arm].parameters).settings for arm in ("words", "numbers"))
    assert words | {"task.wording": "numbers"} == numbers


def test_lesson_11s_rewards_for_a_readers_file_tell_numbers_apart(tiny_folder):
    name = "11_your_own_rewards"
    lesson = run_lesson(name, tiny_folder(), until="my_file = ")
    run_cell(name, lesson, "my_file = ")
    for judge in (lesson["my_check"], lesson["my_reward"]):
        assert judge("-2.5.", -2.5) == judge("New York!", "new york") == 1
        assert judge("5", -5) == judge("5.2", 2.5) == 0


def test_lesson_06_follows_a_stepwise_training_with_several_replies_to_a_problem(tiny_folder):
    overrides = {"task.stepwise": True, "train.eval_samples": 2}
    lesson = run_lesson("06_gsm8k", tiny_folder(), until="display(QuestionBox(", overrides=overrides)
    assert lesson["at_first"]["episodes"] == lesson["trained"]["episodes"] == 8
    shown = []
    run_cell("06_gsm8k", lesson | {"display": shown.append}, "display(QuestionBox(")
    assert "\n" in lesson["agent"].framing["stop"]
    assert shown[0].framing["stop"] == ()
