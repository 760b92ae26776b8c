"""Released programs compute what they did, and released run folders open, load and resume."""

import json
from contextlib import suppress

import pandas as pd
import pytest
import trainings
from helpers import final_weights, timeless
from safetensors.torch import load_file
from trainings import FORMAT_1_RUNS, RELEASE, copy_saved_run

import llmrl_nb as rl
from llmrl_nb.model.replies import Replies

METRICS = json.loads((RELEASE / "metrics.json").read_text(encoding="utf-8"))
WEIGHTS = load_file(RELEASE / "weights.safetensors")
ROUNDING = 1e-5  # how far another CPU may move the edge between the slices of two tokens
REAL_DRAW = Replies.draw
pytestmark = pytest.mark.filterwarnings("ignore:In update 1 every group tied")


def assert_as_released(run, name):
    """Adam magnifies rounding in the few weights whose gradient is near 0, so the bound is on the whole vector.

    The release's own code ends up to 2.5e-4 away from these weights on another CPU. The bound is twice that.
    """
    released = pd.DataFrame(METRICS[name])
    if not run.config["algorithm"]["entropy"]:  # tied groups are then left out of these, which no weight depends on
        released = released.drop(columns=["entropy", "approx_kl", "clip_fraction"], errors="ignore")
    pd.testing.assert_frame_equal(timeless(run)[released.columns], released, atol=2e-4, rtol=2e-3, check_dtype=False)
    assert (final_weights(run.path) - WEIGHTS[name]).norm() < 5e-4 * WEIGHTS[name].norm()


@pytest.fixture
def close_calls(monkeypatch):
    """A dict that sampling fills: each random number within rounding of an edge -> one on that edge's other side."""
    found = {}
    real_pick = Replies.pick

    def pick_and_note(replies, logits, draws, likeliest=0):
        picks = real_pick(replies, logits, draws, likeliest)
        low, high, _, _ = picks[:, : draws.shape[1]].unbind(-1)
        is_near_low = (low > 0) & (draws - low < ROUNDING)
        is_near_high = (high < 1) & (high - draws < ROUNDING)
        for draw in draws[is_near_low].tolist():
            found[draw] = draw - ROUNDING
        for draw in draws[is_near_high].tolist():
            found[draw] = draw + ROUNDING
        return picks

    monkeypatch.setattr(Replies, "pick", pick_and_note)
    return found


def draw_with_one_moved(number, moved):
    """A stand-in for Replies.draw, which gives `moved` wherever that gives `number`."""

    def draw(*arguments):
        drawn = REAL_DRAW(*arguments)
        return moved if drawn == number else drawn

    return draw


@pytest.mark.parametrize(("mode", "algorithm"), trainings.CASES)
def test_each_mode_and_algorithm_trains_as_released(mode, algorithm, close_calls, monkeypatch):
    """On the CPU that recorded the release, one close call may have gone the other way. All else must agree."""
    name = f"{mode} {algorithm}"
    try:
        assert_as_released(trainings.train(mode, algorithm, "run"), name)
    except AssertionError:
        for number, moved in list(close_calls.items()):
            monkeypatch.setattr(Replies, "draw", draw_with_one_moved(number, moved))
            with suppress(AssertionError):
                assert_as_released(trainings.train(mode, algorithm, f"run-{number}"), name)
                return
        raise


@pytest.mark.parametrize("mode", trainings.MODES)
def test_a_format_1_run_loads_with_the_prompts_that_it_was_trained_with(mode):
    run = rl.load_run(copy_saved_run(FORMAT_1_RUNS / mode), task=trainings.Essay() if mode == "writing" else None)
    assert (run.config["format"], run.finished, len(run.metrics)) == (1, False, 3)
    agent, task = run.load_agent("cpu"), run.load_task()
    saved_settings = dict(run.config["agent"], max_new_tokens=agent.max_new_tokens)
    assert {name: agent.settings[name] for name in saved_settings} == saved_settings
    for episode in run.episodes("before"):
        for number, turn in enumerate(episode.turns):
            moment = type(episode)(episode.seed, turns=episode.turns[:number], observation=turn.observation)
            assert agent.prompt(task, moment)[:2] == (turn.prompt, turn.prompt_ids)


@pytest.mark.parametrize(("mode", "algorithm"), trainings.SAVED_FOLDERS.items())
def test_a_format_1_run_resumes_to_the_released_result(mode, algorithm):
    folder = copy_saved_run(FORMAT_1_RUNS / mode)
    seconds_so_far = rl.load_run(folder).metrics["seconds"].tolist()
    run = trainings.train(mode, algorithm, folder)
    assert run.metrics["seconds"].tolist()[:2] == seconds_so_far[:2]  # so it did not start again
    assert_as_released(run, f"resumed {mode}")
    assert trainings.train(mode, algorithm, folder).summary == run.summary


def resume_prompts(task=None):
    run = rl.load_run("run")
    task = task or trainings.set_up("prompts")[1]
    return rl.train(run.load_agent("cpu"), task, trainings.ALGORITHMS["grpo"], 4, run_dir="run", eval_episodes=2)


def test_a_format_2_run_on_prompts_resumes_with_its_split_and_its_rows_count_as_taught():
    task = trainings.set_up("prompts")[1]
    run = rl.load_run(copy_saved_run(RELEASE / "prompts"), task)
    assert run.load_agent("cpu").model.taught == task.training_prompts()
    run = resume_prompts()
    assert run.config["task"]["split_rule"] == 1
    assert_as_released(run, "prompts grpo")


def test_a_format_2_run_is_compared_by_a_replay_of_its_sample_episodes():
    def letters(reply):
        return len(set(reply)) / 5

    letters.__qualname__ = "letters"
    copy_saved_run(RELEASE / "prompts")
    with pytest.raises(ValueError, match="recorded episodes now get other rewards"):
        resume_prompts(trainings.set_up("prompts")[1].with_options(rewards=[letters]))
