"""The calculator, the download and the task."""

import hashlib
import json
import re
from fractions import Fraction
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import llmrl_nb as rl
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.rollout import Game, play, starts
from llmrl_nb.tasks.gsm8k import calculator, is_correct, sources
from llmrl_nb.training.cloning import example
from llmrl_nb.training.warm_start import Teacher

SHARED = ROOT.parent / "shared"
shared = pytest.mark.skipif(not (SHARED / "gsm8k").is_dir(), reason="the reference data in ../shared is absent")


@shared
def test_gsm8ks_own_solutions_score_one_and_the_splits_are_apart():
    task = rl.make_task("gsm8k", data_dir=SHARED / "gsm8k", shots=3, calculator=True)
    result = rl.evaluate(Teacher(1.0), task, 1319)
    assert result.mean_return == 1
    assert len({episode.observation["question"] for episode in result.episodes}) == 1319
    assert (len(task.pool), len(task.splits.validation)) == (7473 - 500 - 3, 500)
    assert not set(task.splits.train) & set(task.splits.validation + task.splits.test)


@given(st.integers(0, 999), st.integers(1, 99), st.integers(1, 99))
def test_the_calculator_is_exact_to_two_decimals(a, b, c):
    assert abs(Fraction(calculator.calculate(f"({a}-{b})/{c}+.5*{b}")) - (Fraction(a - b, c) + Fraction(b, 2))) <= 0.005


@pytest.mark.parametrize(
    "sum_",
    ["9**9**9**9", "9^9^9", "1/0", "0**-1", "1e999", "9" * 99, "(" * 59 + "1", "2**0.5", "2(3)", "()", "...", "",
     "__import__('os').getcwd()", "[1]*9", "(2**100)**100"],
)  # fmt: skip
def test_the_calculator_refuses(sum_):
    assert calculator.continuation(f"It is <<{sum_}=") == ""


def test_the_calculators_tokens_are_context_and_not_decisions(real):
    task = rl.make_task("gsm8k", problems="practice", calculator=True, shots=3, reply_tokens=24)
    agent = rl.Agent(real, "direct")
    episodes = rl.evaluate(agent, task, 3, greedy=True).episodes
    sampled = next(episode.turns[0] for episode in episodes if episode.turns[0].forced)
    start = Game(task, Episode(1)).episode
    for turn in (sampled, example(agent, task, start, task.rule(start.observation))):
        written = real.tokenizer.decode([turn.reply_ids[place] for place in turn.forced])
        assert written.startswith(calculator.continuation(turn.reply[: turn.reply.index("=") + 1]))
        assert len(agent.score([turn]).log_probs) == len(turn.log_probs) == len(turn.reply_ids) - len(turn.forced)
    assert agent.score([sampled]).log_probs.tolist() == pytest.approx(sampled.log_probs, abs=1e-3)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A local server that stands in for GSM8K's makers, with the practice problems as its files."""
    folder = tmp_path / "served"
    folder.mkdir()
    for name in sources.SHA256:
        (folder / name).write_bytes(content := (ROOT / "data/practice" / name).read_bytes())
        monkeypatch.setitem(sources.SHA256, name, hashlib.sha256(content).hexdigest())
    (tmp_path / "cache").mkdir()
    monkeypatch.setattr(huggingface_hub, "cached_assets_path", lambda *_: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(sources, "SOURCE", f"http://127.0.0.1:{server.server_port}")
        yield folder
        server.shutdown()


def test_the_download_is_checked_and_made_once(served):
    whole = (served / "test.jsonl").read_bytes()
    (served / "test.jsonl").write_bytes(whole[:-9])
    with pytest.raises(ConnectionError, match="wrong checksum"):
        sources.download()
    with pytest.raises(ConnectionError, match='problems="practice"'):
        rl.make_task("gsm8k").label()
    (served / "test.jsonl").write_bytes(whole)
    assert (sources.download() / "test.jsonl").read_bytes() == whole
    (served / "test.jsonl").unlink()
    assert rl.make_task("gsm8k").label().startswith("GSM8K")


def test_test_problems_stay_out_of_training_and_examples():
    rows = [json.dumps({"question": f"Q{n}?", "answer": n}) for n in range(30)]
    Path("train.jsonl").write_text("\n".join(rows), encoding="utf-8")
    Path("test.jsonl").write_text("\n".join(rows[:5]), encoding="utf-8")
    for source in (".", "train.jsonl"):
        task = rl.make_task("gsm8k", data_dir=source, shots=2)
        shown = {
            text
            for e in play(Teacher(1), task, starts(0, range(300)))
            for _, text in task.conversation(e.observation)[0]
        }
        assert not shown & {problem.question for problem in task.splits.test + task.splits.validation}


def test_a_line_at_a_time_a_step_cap_and_a_head_start():
    Path("a.jsonl").write_text(
        "\n".join(json.dumps({"question": q, "answer": "1\n2\n3\n#### 3"}) for q in "ab"), "utf-8"
    )
    task = rl.make_task("gsm8k", data_dir="a.jsonl", stepwise=True)
    assert [turn.reward for turn in rl.evaluate(Teacher(1), task, 1).episodes[0].turns] == [0, 0, 0, 1]
    capped = rl.evaluate(Teacher(1), rl.make_task(**task.settings | {"max_steps": 2}), 2).summary()
    assert (capped["mean_return"], capped["finished"]) == (0, "00")
    game = Game(rl.make_task("gsm8k", data_dir="a.jsonl", lines_left=1), Episode(0))
    assert game.episode.observation["written"] == "1\n2\n"
    game.step(Turn(game.episode.observation, ""))
    assert game.episode.done and not game.episode.success


@pytest.mark.parametrize(
    "algorithm", [rl.REINFORCE(replay=8, episodes=4), rl.GRPO(episodes=8), rl.PPO(per="token", episodes=4)]
)
def test_every_algorithm_runs(tiny, algorithm):
    task = rl.make_task("gsm8k", problems="practice", stepwise=True, calculator=True, reply_tokens=6, shots=1)
    stages = [{"share": 0.5, "lines_left": 1}]
    run = rl.train(rl.Agent(tiny, "direct"), task, algorithm, 2, eval_episodes=4, warm_start=1, curriculum=stages)
    assert "PRACTICE" in run.summary["after"]["problems"]
    assert (
        rl.evaluate(run.load_agent(), run.load_task(), 4, seed=0).summary()["correct"]
        == run.summary["after"]["correct"]
    )


def write_problems(answers, repeats=1):
    rows = [{"question": f"Q{number}?", "answer": answer} for number, answer in enumerate(answers)] * repeats
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")


def test_repeated_problems_count_once():
    write_problems(range(30), repeats=20)
    task = rl.make_task("gsm8k", data_dir="a.jsonl")
    assert (task.label(), len(task.splits.train) + len(task.splits.validation)) == ("a.jsonl: 6 test problems", 24)
    held_out = rl.PromptTask("a.jsonl", rewards=[lambda reply: 0]).rows("test")
    assert len(held_out) == len({row["question"] for row in held_out})


def test_one_problem_gives_no_narrow_interval_however_often_it_is_played():
    write_problems(range(5))
    summary = rl.evaluate(Teacher(1), rl.make_task("gsm8k", data_dir="a.jsonl"), 20).summary()
    assert np.isnan(summary["interval"]).all()
    assert summary["success_interval"] == pytest.approx(stats.binomtest(1, 1).proportion_ci())


def test_a_missing_data_dir_is_named_in_full():
    with pytest.raises(FileNotFoundError, match=re.escape(str(Path.cwd() / "mine"))):
        rl.make_task("gsm8k", data_dir="mine")


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("2,50 €", "It costs 5/2 = 2.5\nThe answer is:\n2.50", "The answer is: 50"),
        (r"So the answer is $3\sqrt{2}$ by Pythagoras.", "#### 1. Square\n" + r"\boxed{\sqrt{18}}", r"\boxed{3}"),
        (r"It is \boxed{2} or \boxed{5}.", r"<think>\boxed{1}</think> \boxed{5, 2}", r"\boxed{5}"),
    ],
    ids=["money", "root", "two boxes"],
)
def test_a_reply_is_graded_the_same_by_every_route(tiny, gold, right, wrong):
    write_problems([gold] * 20)
    agent = rl.Agent(tiny, "direct", max_new_tokens=8)
    tasks = [
        rl.make_task("gsm8k", data_dir="a.jsonl"),
        rl.PromptTask("a.jsonl", rewards=[lambda reply, answer: is_correct(reply, answer)]),
    ]
    for reply, reward in ((right, 1), (wrong, 0)):
        player = SimpleNamespace(act=lambda task, episodes, _, reply=reply: [Turn(episodes[0].observation, reply)])
        assert is_correct(reply, gold) == reward
        for task in tasks:
            assert rl.evaluate(player, task, 1).returns == [reward]
            assert rl.TRLBridge(agent, task, 1).reward([reply], seed=[0]) == [reward]


def test_a_line_at_a_time_ends_at_the_answer_and_not_at_a_heading():
    write_problems([7] * 5)
    game = Game(rl.make_task("gsm8k", data_dir="a.jsonl", stepwise=True), Episode(0))
    for line in ("#### 1. Add the pens\n", "The answer is:\n", "7\n"):
        assert not game.episode.done
        game.step(Turn(game.episode.observation, line))
    assert game.episode.success


def rewards_for(task, seed, replies):
    env = task.make_env()
    rewards = []
    for reply in replies:
        env.reset(seed=seed)
        rewards.append(env.step(reply.format(answer=env.problem.answer))[1])
    return rewards


@pytest.mark.parametrize("ending", ["The answer is: {answer}", "The answer is: -12345"])
def test_random_rewards_pay_half_of_a_groups_replies_whether_right_or_wrong(ending):
    task = rl.make_task("gsm8k", problems="practice", random_rewards=True)
    replies = [f"Try {number}. {ending}" for number in range(400)]
    rewards = rewards_for(task, 8, replies)
    assert stats.binomtest(int(sum(rewards)), len(rewards), p=0.5).pvalue > 0.001
    assert rewards == rewards_for(task, 8, replies)  # so a resumed run is paid the same
    assert rewards != rewards_for(task, 10, replies)  # and no wording is lucky on every problem


def test_random_rewards_leave_evaluation_graded():
    task = rl.make_task("gsm8k", problems="practice", random_rewards=True)
    assert rl.evaluate(Teacher(1.0), task, 40).success_rate == 1
    assert not any(rewards_for(task, 9, [f"Try {number}. The answer is: -12345" for number in range(40)]))
