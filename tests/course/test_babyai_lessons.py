"""Notebooks 03 and 04 beyond their defaults, and the sweep files that are not run at full size."""

import shutil
from itertools import cycle
from pathlib import Path
from statistics import fmean

import papermill
import pytest
from helpers import ROOT, build_seq2seq, recipe_of

import llmrl_nb as rl
from lessons.grounding import mixed, place_of_goal
from lessons.grounding.buttons import Buttons
from lessons.reasoning import studies
from llmrl_nb.api import SmallLearner, train_small
from llmrl_nb.sweeps.plan import read_plan
from llmrl_nb.tasks.babyai.bot import Bot
from llmrl_nb.tasks.babyai.thinking import target

SMALL = {"algorithm.episodes": 2, "algorithm.horizon": 3, "algorithm.epochs": 1, "algorithm.minibatches": 2}
SMALL |= {"task.max_steps": 4, "train.eval_episodes": 2, "train.updates": 1}


@pytest.mark.parametrize("name", ["glam_mixed", "glam_action_sets", "glam_distractors"])
def test_each_arm_of_the_papers_sweeps_trains_a_tiny_encoder_decoder(name, tmp_path):
    model = build_seq2seq(tmp_path / "t5")
    cells = read_plan(ROOT / f"data/sweeps/{name}.yaml", tmp_path).cells
    for cell in [cell for cell in cells if cell.parameters["seed"] == 0]:
        full = recipe_of(cell.notebook.stem, cell.parameters)
        steps = full.train["updates"] * full.algorithm.episodes * full.algorithm.horizon
        assert steps == pytest.approx(1.5e6 if name == "glam_mixed" else 4e5, rel=0.01)
        overrides = cell.parameters.get("overrides", {}) | SMALL
        settings = recipe_of(cell.notebook.stem, cell.parameters | {"model": model, "overrides": overrides})
        task = rl.make_task(**settings.task)
        if isinstance(settings.algorithm, SmallLearner):
            run = train_small(settings.algorithm, task, **settings.train)
        else:
            run = rl.train(rl.Agent(**settings.agent), task, settings.algorithm, **settings.train)
        assert run.summary["env_steps"] == 6


@pytest.mark.slow
def test_04_tests_a_users_own_run_and_vocabulary(tiny):
    for folder in ("profiles", "vocabularies"):
        shutil.copytree(ROOT / "data" / folder, Path("data", folder))
    Path("data/vocabularies/mirror.yaml").write_text("words: {left: right, right: left}", encoding="utf-8")
    task = rl.make_task("babyai", level="pickup", distractors=1, wording="short")
    rl.train(rl.Agent(tiny), task, rl.PPO(episodes=2, horizon=4), 1, run_dir="mine", eval_episodes=2, progress=False)
    parameters = {"profile": "smoke", "agent_run": "mine", "test": "mirror", "run_dir": "run"}
    notebook = ROOT / "notebooks/04_babyai_generalization.ipynb"
    text = str(papermill.execute_notebook(notebook, "out.ipynb", parameters, progress_bar=False))
    assert "french is left out" in text and "<th>mirror</th>" in text
    config = rl.load_run("run/main").config
    assert (config["task"]["level"], config["task"]["vocabulary"]) == ("pickup", "mirror")
    assert Path(config["train"]["start_from"]).name == "mine"


def test_the_buttons_play_an_episode_and_then_another():
    task = rl.make_task("babyai", distractors=3)
    buttons = Buttons(task, seed=4)
    row, page = buttons.widget().children
    episode = buttons.episode
    while not episode.done:
        assert "You see" in page.value and "<img" not in page.value
        row.children[Bot().act(task, [episode])[0].action].click()
    assert "Success" in page.value and "<img" in page.value and row.children[0].disabled
    row.children[-1].click()
    assert "Step 1" in page.value and not row.children[0].disabled


def test_the_goals_place_is_the_one_that_the_package_finds():
    task = rl.make_task("babyai", level="goto_or_pickup", distractors=8)
    turns = [turn for episode in rl.evaluate(rl.RandomAgent(), task, 10).episodes for turn in episode.turns]
    in_view = [target(turn.observation)[1] for turn in turns]
    expected = [(seen[0].right, seen[0].forward) if len(seen) == 1 else None for seen in in_view]
    assert [place_of_goal(turn.observation) for turn in turns] == expected
    assert len(set(expected)) > 10


def test_the_shipped_agent_still_plays():
    run = rl.load_run(ROOT / "data/runs/babyai_distractors/ppo/seed=0/main")
    assert rl.evaluate(run.load_agent(dtype="float32"), run.load_task(), 12).mean_return > 0.55


def settings_of_arms(study):
    cells = read_plan(ROOT / f"data/sweeps/{study}.yaml", Path("out")).cells
    return {cell.arm: recipe_of(cell.notebook.stem, cell.parameters) for cell in cells if cell.parameters["seed"] == 0}


def test_glams_count_is_that_of_the_first_episodes_to_finish():
    """Five environments, each with one kind of goal, play their episodes over and over for the same time."""
    task = rl.make_task("babyai", level="mixed", distractors=2)
    played = rl.evaluate(rl.RandomAgent(task.wandering_odds()), task, 50)
    finished = []
    for kind in range(5):
        clock = 0
        for episode in cycle(played.episodes[kind::5]):
            clock += len(episode.turns)
            if clock > 100_000:
                break
            finished.append(episode.success)
    score = played.summary()
    assert mixed.success_as_glam_counts(score) == pytest.approx(fmean(finished), abs=0.003)
    assert fmean(finished) > score["success_rate"] + 0.05
    assert mixed.table({"random": score}).loc["random", "pick up"] == round(score["pickup_success"], 2)


@pytest.mark.parametrize("study", ["babyai_mixed", "babyai_mixed_bot", "babyai_glam_wording"])
def test_lesson_03s_settings_are_those_of_the_saved_runs(study):
    for arm, recipe in settings_of_arms(study).items():
        saved = rl.load_run(ROOT / "data/runs" / study / arm / "seed=0/main").config
        for name, value in recipe.settings.items():
            section, setting = name.split(".")
            if setting in saved[section] and setting not in ("name", "start_from"):
                assert saved[section][setting] == value, name


@pytest.mark.parametrize(("study", "warm_start"), [("reasoning_granite", 30), ("reasoning_granite_unaided", 0)])
def test_granites_two_arms_differ_only_in_how_they_reply(study, warm_start):
    reason, direct = settings_of_arms(study).values()
    assert (reason.task, reason.algorithm, reason.train) == (direct.task, direct.algorithm, direct.train)
    differing = {name for name in reason.agent if reason.agent[name] != direct.agent.get(name)}
    assert differing == {"mode", "instruction", "thought_prefill", "max_new_tokens"}
    assert reason.train["updates"] * reason.algorithm.episodes * reason.algorithm.horizon == 3000
    assert reason.train["warm_start"] == warm_start


def test_granites_control_has_the_direct_arms_warm_start_but_for_the_afterthought():
    direct = settings_of_arms("reasoning_granite")["direct"]
    control = settings_of_arms("reasoning_granite_control")["control"]
    assert (control.task, control.agent) == (direct.task, direct.agent)
    assert control.train["afterthought"] and not direct.train.get("afterthought")
    for name in ("warm_start", "teacher_skill", "eval_episodes"):
        assert control.train[name] == direct.train[name]


def test_lesson_05s_words_on_the_small_model_hold():
    table = studies.returns_by_seed(ROOT / "data/runs/reasoning")
    leads = (table["reason"] - table["direct"]).loc["mean"]
    after = table["reason", "after RL"]
    assert list(table.index) == [0, 1, 2, "mean"]
    assert leads["warm start"] < 0 < leads["after RL"] < after.max() - after.min()


def test_lesson_05s_words_on_granite_hold():
    study, control = (ROOT / "data/runs" / name for name in ("reasoning_granite", "reasoning_granite_control"))
    table = studies.returns_by_seed(study)
    assert list(table.index) == [*range(6), "mean"]
    assert list((table["reason"] - table["direct"]).loc["mean"].round(2)) == [0.30, 0.39]
    assert table["reason", "after RL"].min() > table["direct", "after RL"].max() + 0.2

    means = studies.warm_starts(study, control).loc["mean"]
    share_from_teaching = (means["control"] - means["direct"]) / (means["reason"] - means["direct"])
    assert share_from_teaching == pytest.approx(0.5, abs=0.1)

    thoughts = studies.thoughts_table(study)
    assert (thoughts["words in a thought"].round() == 7).all()
    assert (thoughts["true thoughts"] > 0.95).all()
    assert thoughts["swap effect"].iloc[-1] > 2 * thoughts["swap effect"].iloc[0]
