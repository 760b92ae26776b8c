"""The grader, the calculator, problem files, the download and the task."""

import csv
import hashlib
import io
import json
from fractions import Fraction
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import huggingface_hub
import pandas as pd
import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st

import llmrl_nb as rl
from llmrl_nb.course.causes import split_gain
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.rollout import Game, play, starts
from llmrl_nb.tasks.gsm8k import Problem, calculator, is_correct, load_problems, sources
from llmrl_nb.training.cloning import example
from llmrl_nb.training.warm_start import Teacher

SHARED = ROOT.parent / "shared"
shared = pytest.mark.skipif(not (SHARED / "gsm8k").is_dir(), reason="the reference data in ../shared is absent")
ROWS = [
    {"question": 'Zoë has 2, "big"; pies.\nAnd 3?', "answer": "2+3=5\n#### 5"},
    {"question": "Half of 5?", "answer": 2.5},
]
CLEAN = [Problem('Zoë has 2, "big"; pies.\nAnd 3?', "2+3=5", "5"), Problem("Half of 5?", "", "2.5")]


@shared
def test_the_grader_agrees_with_every_published_label():
    rows = list(map(json.loads, (SHARED / "reference/gsm8k_graded.jsonl").read_text(encoding="utf-8").splitlines()))
    assert [is_correct(row["reply"], row["gold"]) for row in rows] == [row["correct"] for row in rows]


@shared
def test_gsm8ks_own_solutions_score_one_and_the_splits_are_apart():
    task = rl.make_task("gsm8k", data_dir=SHARED / "gsm8k", shots=3, calculator=True)
    result = rl.evaluate(Teacher(1.0), task, 1319)
    assert result.mean_return == 1
    assert len({episode.observation["question"] for episode in result.episodes}) == 1319
    assert (len(task.pool), len(task.splits.validation)) == (7473 - 500 - 3, 500)
    assert not set(task.splits.train) & set(task.splits.validation + task.splits.test)


@pytest.mark.parametrize(
    ("reply", "gold"),
    [
        ("The answer is: $1,234.50.", "1234.5"),
        ("**The answer is -$5**", -5),
        ("So it is \u22125 degrees", "-5"),
        ("The answer is 3/4 of a cup", "0.75"),
        ("It takes 1 1/2 hours", "1.5"),
        ("It rose by 25%.", "25"),
        ("The answer is .5", "1/2"),
        (r"$\boxed{\frac{3}{4}}$", "0.75"),
        (r"\boxed{1{,}000 \text{ m}} after 3 tries", "1,000"),
        (r"\boxed{\$18.00}", "x\n#### 18"),
        ("#### 18\nI checked it 2 times.", "18"),
        ("The answer is 18. That is 9 more than before.", "18"),
        ("The answer is 18 dollars for 9 eggs.", "18"),
        ("The answer is 9 * 2 = 18", "18"),
        ("The final answer is 9 boxes x 2 eggs / box = 18 eggs", "18"),
        ("The answer is 18 boxes and she pays 18*2=36", "18"),
        ("Answer: She has 16 eggs, and so makes 18", "18"),
        ("Final answer:\n18", "18"),
        ("The area is 12 cm^2", "12"),
        ("10-3", "3"),
        ("#### Step 1\n3 + 4 = 7", "7"),
        ("The answer is 1.8 million", 1800000),
    ],
)
def test_right_answers(reply, gold):
    assert is_correct(reply, gold)


@pytest.mark.parametrize(
    "reply",
    [
        "", "no idea", "180", "-18", "1.8", "18/0", "9" * 5000, "The answer is 17. Later I saw 18",
        "The answer is 17 or 18", "The answer is 18, 19 or 20", "The answer is 18 (or maybe 20)", "16, 17, 18",
        "It is 17 or 18.", "17 18", "#### 17\n#### 18", r"\boxed{18} \boxed{19}", r"\boxed{17, 18}",
        "The answer is 18-20", r"\boxed{18\sqrt{3}}",
    ],
    ids=lambda reply: reply[:30],
)  # fmt: skip
def test_wrong_answers_and_guesses(reply):
    assert not is_correct(reply, "18")


@given(st.integers(-(10**9), 10**9), st.sampled_from(["{:,}", "${:,}.00", "**{}**", "\\boxed{{{}}}", "{} apples."]))
def test_any_number_in_any_dress(number, dress):
    for lead in ("The answer is ", "So we get "):
        assert is_correct(lead + dress.format(number), number)
        assert not is_correct(lead + dress.format(number), number + 1)


def test_latex_answers():
    pytest.importorskip("math_verify")
    assert is_correct(r"So \boxed{\sqrt{12}}.", r"2\sqrt{3}")
    assert is_correct("The answer is $1 + x$.", "x+1")
    assert not is_correct(r"\boxed{2}", r"2\sqrt{3}")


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


def table(delimiter=",", header=("question", "answer")):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, ROWS[0].values(), [], ["", ""], ROWS[1].values()])
    return text.getvalue()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS))),
        ("a.json", json.dumps({"data": ROWS})),
        ("a.CSV", "\ufeff" + table()),
        ("a.csv", "My problems, 2026\n\n" + table(";", (" Problem", "SOLUTION")).replace("2.5", "2,5")),
        ("a.tsv", table("\t")),
    ],
    ids=range(5),
)
def test_files_as_people_save_them(name, text):
    Path(name).write_bytes(text.encode())
    assert load_problems(name) == CLEAN


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_excels_own_encodings(encoding):
    Path("a.csv").write_bytes(table().encode(encoding))
    assert load_problems("a.csv") == CLEAN


def test_parquet_and_maths_style_rows():
    rows = {"problem": ["Why?"], "solution": [r"As $x^2=12$, \boxed{2\sqrt{3}}."], "level": [3]}
    pd.DataFrame(rows).to_parquet("a.parquet")
    assert load_problems("a.parquet") == [Problem("Why?", rows["solution"][0], r"2\sqrt{3}")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"question": "a", "answer": 1}\n\n{"question": ', "a.jsonl, line 3: this is not JSON"),
        ("a.jsonl", b'{"question": "a"}', "line 1: the answer is missing"),
        ("a.csv", b'question,answer\n"a\nb",1\nc, d,2\n', "line 4: it has 3 cells"),
        ("a.csv", b'question,answer\n"a,1\n', "line 2"),
        ("a.csv", b"question;answer\na;1,000\n", "thousands or a decimal"),
        ("a.csv", b"question,answer\na,So she has 3 of the 4\n", "no marked answer"),
        ("a.csv", b"q,a\n1,2", "no header"),
        ("a.json", b"[]", "no problems"),
        ("a.parquet", b"text", "not a Parquet file"),
        ("a.xlsx", b"", "not an Excel workbook"),
        ("a.docx", b"", ".csv"),
    ],
    ids=range(11),
)
def test_broken_files(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        load_problems(name)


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
    with pytest.warns(UserWarning, match="NOT GSM8K"):
        assert "PRACTICE" in rl.make_task("gsm8k").label()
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


def test_a_gain_is_split_into_causes_that_add_up():
    same = {"numbers": list(range(5)), "problems": "these"}
    before = same | {"correct": "00010", "finished": "01111", "formatted": "00111"}
    after = same | {"correct": "11101", "finished": "11111", "formatted": "11111"}
    assert split_gain(before, after)["gain"].tolist() == pytest.approx([0.6, 0.2, 0.2, 0.2, 1 / 3])
    with pytest.raises(ValueError, match="paired"):
        split_gain(before, after | {"numbers": [4, 3, 2, 1, 0]})
