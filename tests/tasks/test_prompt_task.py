"""rl.PromptTask: tables, splits, reward functions and tools."""

import _thread
import asyncio
import csv
import json
import random
import re
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import MARKUP, ROOT, final_weights, stopping_at
from hypothesis import given
from hypothesis import strategies as st

import llmrl_nb as rl
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.rollout import play, starts
from llmrl_nb.tasks.prompts.rewards import PACKAGES_NAME
from llmrl_nb.tasks.prompts.tools import LONGEST_RESULT, Tools
from llmrl_nb.tasks.tables import read_table

COLOURS = ("red", "blue")
ROWS = [
    {"prompt": f"{a} {b} {colour}", "answer": colour} for a in range(2, 12) for b in range(2, 8) for colour in COLOURS
]
AWKWARD = [
    {"prompt": 'Zoë said "hi", then; left\nfor €5', "answer": "007"},
    {"prompt": "Namibia's code?", "answer": "NA"},
    {"prompt": "None at all", "answer": "1.10"},
]
QUIET = {"eval_episodes": 8, "progress": False}


def exact(reply, answer):
    return float(reply.strip() == answer)


def shaped(completions, answer, **columns):
    return [0.1 * (a in c) for c, a in zip(completions, answer, strict=True)]


def lookup(name: str, count: int = 1) -> str:
    """Find a colour.

    Args:
        name: Whose colour to find.
    """
    return {"Ada": "red"}[name] * count


def task_of(rows=ROWS, rewards=(exact,), **options):
    return rl.PromptTask(rows, rewards=rewards, **{"reply_tokens": 2} | options)


class Says:
    """A player that gives these replies in turn, in every episode."""

    def __init__(self, *replies):
        self.replies = replies

    def act(self, task, episodes, greedy=False):
        return [Turn(e.observation, self.replies[len(e.turns)], reply_ids=(5, 6)) for e in episodes]


def read(source):
    return read_table(source, lambda keys: "prompt" in keys, "a prompt").rows


@pytest.mark.parametrize(
    ("suffix", "delimiter", "encoding"),
    [("csv", ",", "utf-8"), ("csv", ";", "utf-8-sig"), ("CSV", ",", "cp1252"), ("tsv", "\t", "utf-16")],
)
def test_a_spreadsheets_text_file_reads_like_a_clean_one(suffix, delimiter, encoding):
    with Path(f"a.{suffix}").open("w", encoding=encoding, newline="") as file:
        rows = [
            ["My prompts", ""],
            [],
            ["prompt ", "answer", ""],
            *([*row.values(), ""] for row in AWKWARD),
            ["", "", ""],
        ]
        csv.writer(file, delimiter=delimiter).writerows(rows)
    assert read(f"a.{suffix}") == AWKWARD


def test_a_table_pasted_from_a_chat_loses_its_code_fence():
    Path("a.csv").write_text("```csv\nprompt,answer\nHello,007\n```\n", encoding="utf-8")
    assert read("a.csv") == [{"prompt": "Hello", "answer": "007"}]


def test_every_other_kind_of_table_gives_the_same_rows():
    from datasets import Dataset

    frame = pd.DataFrame(AWKWARD)
    frame.to_parquet("a.parquet")
    frame.to_excel("a.xlsx", index=False, startrow=2)
    Path("a.json").write_text(json.dumps({"data": AWKWARD}), encoding="utf-8")
    Path("a.jsonl").write_text("\r\n".join(map(json.dumps, AWKWARD)), encoding="utf-8")
    for source in ("a.parquet", "a.xlsx", "a.json", Path("a.jsonl"), frame, Dataset.from_list(AWKWARD), AWKWARD):
        assert read(source) == AWKWARD
    pd.DataFrame({"prompt": ["Seven?"], "answer": [7]}).to_excel("numbers.xlsx", index=False)
    assert read("numbers.xlsx") == [{"prompt": "Seven?", "answer": "7"}]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([{"text": "a"}], {}, "needs a `prompt` column, and has text"),
        ([*ROWS, {"prompt": " ", "answer": "a"}], {}, "row 121: the prompt is missing"),
        ([*ROWS, {"prompt": [{"content": "a"}], "answer": "a"}], {}, "row 121: a chat message needs a role"),
        ([*ROWS, {"prompt": float("nan"), "answer": "a"}], {}, "row 121: the prompt is missing"),
        ([{"prompt": [{"role": "user", "content": [7]}]}], {}, "row 1: a chat message needs"),
        ([{"prompt": [{"role": "user", "content": float("nan")}]}], {}, "row 1: a chat message needs"),
        ([{"prompt": [{"role": "user", "content": [{"type": "image"}]}]}], {}, "row 1: a chat message needs"),
        ([{"prompt": [{"role": "assistant", "content": "Once"}]}], {}, "row 1: .* `prefill` column"),
        ([{"messages": '[{"role": "user", "content": "cut'}], {}, "row 1: the messages are neither JSON nor"),
        ([{"messages": '[{"role": ' + "[" * 100_000}], {}, "row 1: the messages are neither JSON nor"),
        ([{"messages": '[{"speaker": "user"}]'}], {}, "row 1: a chat message needs"),
        ([{"prompt": "a " * 5_000_000}], {}, "row 1: .* limit of 1,000,000 characters"),
        (ROWS, {"split_rule": 3}, "split_rule"),
        ([*ROWS, {"prompt": "a"}], {}, "row 121 has no `answer`, which exact takes"),
        (ROWS, {"rewards": [lambda reply, answers: 0]}, "reward_1 takes `answers`.*Did you mean `answer`"),
        (ROWS, {"weights": [1, 2]}, "for each of the 1 rewards"),
        (ROWS, {"tools": [lambda name: 0]}, "named function"),
        (ROWS, {"max_turn": 2}, "Did you mean 'max_turns'"),
        (ROWS[:2], {}, "No train prompts are left"),
    ],
)
def test_bad_input_is_named_before_training(rows, options, message):
    with pytest.raises(ValueError, match=message):
        task_of(rows, **options)


def test_an_overlong_prompt_is_named_with_its_row_before_any_file(tiny):
    with pytest.raises(ValueError, match=r"row 121: A prompt and its reply need"):
        rl.train(rl.Agent(tiny, "write"), task_of([*ROWS, {"prompt": "red " * 300, "answer": "red"}]), rl.GRPO())
    assert not Path("runs").exists()


@given(st.integers(30, 120), st.integers(0, 99))
def test_splits_are_apart_and_ignore_order_repeats_and_added_rows(count, seed):
    def split_of(rows):
        task = task_of(rows)
        return {name: {row["prompt"] for row in task.rows(name)} for name in ("train", "validation", "test")}

    some = split_of(ROWS[:count])
    assert sum(map(len, some.values())) == len(set().union(*some.values())) == count
    assert split_of(random.Random(seed).sample(ROWS[:count] * 2, 2 * count)) == some
    assert some["test"] <= split_of(ROWS)["test"]


def test_an_overlap_is_reported_and_never_trained_on():
    with pytest.warns(UserWarning, match="10 prompts overlap with the test prompts.*row 1"):
        task = task_of(test=ROWS[:10])
    assert not [row for row in task.rows("train") + task.rows("validation") if row in ROWS[:10]]


def test_training_goes_through_the_prompts_in_shuffled_epochs(tiny):
    task, seen = task_of(ROWS[:24], test=ROWS[24:30], validation=ROWS[30:36]), []
    note = [lambda training: seen.extend(episode.observation["row"] for episode in training.episodes[::2])]
    rl.train(rl.Agent(tiny, "write"), task, rl.GRPO(episodes=24, group_size=2), 4, callbacks=note, **QUIET)
    assert sorted(seen[:24]) == sorted(seen[24:]) == list(range(24)) and seen[:24] != seen[24:]


def test_rewards_are_weighted_logged_by_name_and_shown():
    def entropy(text, Answer, missing=3):
        return missing

    task = task_of(rewards=[exact, shaped, entropy], weights=[1, 10, 0.5])
    result = rl.evaluate(Says(" red"), task)
    assert len(result.episodes) == len(task.rows("test"))
    for episode in result.episodes:
        right = task.describe(episode.turns[0].observation).endswith("red")
        assert episode.turns[0].scores == {"exact": right, "shaped": 0.1 * right, "entropy_3": 3}
        assert (episode.total_reward, episode.success) == (2 * right + 1.5, right)
    assert result.summary()["exact"] == result.success_rate
    assert "<b>entropy_3</b> 3" in rl.watch(result.episodes).page()


def test_an_option_takes_effect_however_it_is_set():
    task = task_of()
    task.rewards = [lambda reply: 5]
    task.rewards.append(lambda reply: 1)
    task.weights = [2, 1]
    for form in (task, task.for_validation()):
        assert rl.evaluate(Says("red"), form).mean_return == 11
    task.tools, task.max_turns = [lookup], 6
    assert len(rl.evaluate(Says(*[call()] * 9), task, 1).episodes[0].turns) == 6

    pd.DataFrame(ROWS[:40]).assign(answer="easy").to_csv("easy.csv", index=False)
    easy = task.with_options(data="easy.csv")
    assert {row["answer"] for row in easy.rows("train")} == {"easy"} != {row["answer"] for row in task.rows("train")}
    assert (easy.settings["data"], task.settings["data"]) == ("easy.csv", None)
    task.data = "easy.csv"
    assert (task.rows("test"), task.file_contents()) == (easy.rows("test"), easy.file_contents())


@pytest.mark.parametrize("answers", [["7", "-12", "0"], ["2.5", "7", "0.125"]])
def test_numeric_answers_score_alike_from_every_source(answers):
    rows = [{"prompt": f"{n} {answer}", "answer": json.loads(answer)} for n in range(40) for answer in answers]
    Path("a.csv").write_text("prompt,answer\n" + "".join(f"{r['prompt']},{r['answer']}\n" for r in rows), "utf-8")
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    frame = pd.read_csv("a.csv")
    frame.to_parquet("a.parquet")
    for source in ("a.csv", "a.jsonl", "a.parquet", frame, rows):
        task = task_of(source, [exact, lambda reply, answer: reply != answer], weights=[1, 0])
        for reply in (*answers, "seven"):
            for episode in rl.evaluate(Says(reply), task).episodes:
                is_right = task.describe(episode.turns[0].observation).endswith(f" {reply}")
                assert list(episode.turns[0].scores.values()) == [is_right, not is_right]
    as_numbers = task_of(rows, [lambda reply, answer: answer in {json.loads(text) for text in answers}])
    assert rl.evaluate(Says("a"), as_numbers).mean_return == 1


def test_a_reward_cannot_change_the_table():
    def pops(completions, prompts, items):
        return [len(prompt.pop()) + own.pop() for prompt, own in zip(prompts, items, strict=True)]

    rows = [{"prompt": [{"role": "user", "content": [row["prompt"]]}], "items": [1, 2]} for row in ROWS]
    task = task_of(rows, [pops, lambda reply, items: items.pop()])
    assert [rl.evaluate(Says("a"), task, samples=2).mean_return for _ in range(2)] == [6, 6]


def test_a_reply_that_no_reward_scores_is_counted_and_in_no_mean():
    def only_red(completions, answer):
        return [1.0 if right == "red" else None for right in answer]

    task = task_of(rewards=[only_red])
    summary = rl.evaluate(Says("red"), task).summary()
    assert (summary["mean_return"], summary["success_rate"]) == (1, 1)
    assert summary["unscored"] == sum(row["answer"] != "red" for row in task.rows("test")) > 0
    task.rewards = [only_red, exact]
    summary = rl.evaluate(Says("red"), task).summary()
    assert "unscored" not in summary and np.isnan(summary["success_rate"])


def test_no_reward_can_take_the_name_of_a_column_or_a_figure(tiny):
    def validation_return(completions, log_metric):
        log_metric("prompt_tokens", -1)
        return [-len(reply) for reply in completions]

    task, algorithm = task_of(rewards=[validation_return]), rl.PPO(episodes=4, kl=0.1)
    run = rl.train(rl.Agent(tiny, "write"), task, algorithm, 1, validate_every=1, eval_samples=2, **QUIET)
    table = (ROOT / "docs/parameters.md").read_text(encoding="utf-8").partition("## Metrics")[2]
    table = table.partition("\n## ")[0]
    documented = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE)))
    names = {*run.metrics.columns, *run.summary["after"], *documented}
    assert {name for name in names if not PACKAGES_NAME.fullmatch(name)} == {
        "validation_return_1",
        "logged_prompt_tokens",
    }
    assert run.metrics["prompt_tokens"].iloc[0] > 0


def test_one_interrupt_stops_an_async_reward_that_hangs():
    cancelled = threading.Event()

    async def hangs(reply):
        _thread.interrupt_main()
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            cancelled.set()
            raise

    with pytest.raises(KeyboardInterrupt):
        rl.evaluate(Says("a"), task_of(rewards=[hangs]), 1)
    assert cancelled.wait(30)


def test_a_function_in_trls_form_gets_what_grpotrainer_passes(tiny):
    calls = []

    async def theirs(prompts, completions, completion_ids, trainer_state, log_extra, log_metric, **kwargs):
        calls.append((len(completions), trainer_state.global_step, set(kwargs)))
        assert prompts[0][0]["role"] == "user" and completions[0][0]["role"] == "assistant" and completion_ids[0]
        log_extra("note", [MARKUP] * len(prompts))
        log_metric("logged", 2)
        return [None if answer == "red" else 1.0 for answer in kwargs["answer"]]

    rows = [row | {"prompt": [{"role": "user", "content": row["prompt"]}]} for row in ROWS]
    run = rl.train(rl.Agent(tiny, "write"), task_of(rows, [theirs]), rl.GRPO(episodes=64, group_size=2), 2, **QUIET)
    assert [call for call in calls if call[0] == 64] == [(64, 0, {"answer"}), (64, 1, {"answer"})]
    assert run.metrics["theirs"].tolist() == [1, 1] and run.metrics["logged"].tolist() == [2, 2]
    assert "<script>" not in rl.watch(run).page() and "&lt;script&gt;" in rl.watch(run).page()


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("wrong", [lambda: 1 / 0, lambda: float("nan"), lambda: "1"], ids=["raises", "nan", "text"])
def test_a_failing_reward_is_named_with_its_row_and_reply_and_the_run_resumes(tiny, wrong, batched):
    def train(failing_row, folder, **options):
        def one(reply, prompt):
            return wrong() if prompt == failing_row else len(reply)

        def judge(completions, prompts):
            return list(map(one, completions, prompts))

        task = task_of(ROWS[:8], [judge if batched else one], test=ROWS[8:10], validation=ROWS[10:12])
        return rl.train(
            rl.Agent(tiny, "write"), task, rl.GRPO(episodes=4, group_size=2), 4, run_dir=folder, **QUIET | options
        )

    last_row = train(None, "whole").episodes(4)[0].observation["row"]
    with pytest.raises(
        (RuntimeError, ValueError), match=rf"function (one|judge) .* row {last_row + 1}, for the reply '"
    ):
        train(ROWS[last_row]["prompt"], "broken")
    assert len(rl.load_run("broken").metrics) == 3
    train(None, "broken", accept_changes=True)
    assert torch.equal(final_weights("broken"), final_weights("whole"))


def test_a_mended_reward_carries_on_in_the_stopped_runs_folder_even_if_that_was_not_named(tiny):
    agent, algorithm = rl.Agent(tiny, "write"), rl.GRPO(episodes=4, group_size=2)
    with stopping_at(2), pytest.raises(KeyboardInterrupt):
        rl.train(agent, task_of(ROWS, [lambda reply: len(reply)]), algorithm, 3, **QUIET)
    run = rl.train(agent, task_of(ROWS, [lambda reply: -len(reply)]), algorithm, 3, accept_changes=True, **QUIET)
    assert list(Path("runs").iterdir()) == [Path("runs", run.path.name)]
    assert list(run.metrics["mean_return"] > 0) == [True, True, False]


def call(name="lookup", **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        (call(name="lookup").replace("{}", '{"name": "Ada"}'), "red"),
        ('{"name": "lookup", "parameters": {"name": "Ada", "count": 2}}', "redred"),
        ('[TOOL_CALLS][{"name": "lookup", "arguments": {"name": "Ada"}}]', "red"),
        ('<tool_call>{"name": "lookup", "arguments": {"name": "Bo"}}', "Error: KeyError: 'Bo'"),
        ("<tool_call>__import__('os').abort()</tool_call>", "Error: ValueError: the call is malformed"),
        (call("eval"), "Error: ValueError: there is no tool 'eval'"),
        (call(), "Error: TypeError: lookup() missing 1 required"),
        (call(count="2"), "Error: TypeError: count must be of type integer"),
    ],
)
def test_a_call_gets_its_result_or_an_error_message(reply, result):
    task = task_of(tools=[lookup])
    evaluation = rl.evaluate(Says(reply, "red"), task, 1)
    message = evaluation.episodes[0].observation["written"][1]
    text = message["content"]
    assert message["role"] == "tool" and text.startswith(result)
    figures = evaluation.summary()
    assert (figures["tool_calls"], figures["failed_tool_calls"], figures["turns"]) == (1, text.startswith("Error"), 2)


def test_results_and_turns_are_limited():
    long_result = Tools([lookup]).carry_out("lookup", {"name": "Ada", "count": 9999})
    assert LONGEST_RESULT < len(long_result.text) < LONGEST_RESULT + 40
    assert len(rl.evaluate(Says(*[call()] * 9), task_of(tools=[lookup], max_turns=3), 1).episodes[0].turns) == 3


def test_a_call_as_the_last_reply_is_no_answer():
    def said(reply, conversation):
        return "red" in reply + conversation[-1]["content"]

    task = task_of(rewards=[said], tools=[lookup], max_turns=2)
    assert rl.evaluate(Says(call(), "red"), task).mean_return == 1
    result = rl.evaluate(Says(call(), call(colour="red")), task)
    assert (result.mean_return, result.success_rate, result.summary()["tool_calls"]) == (0, 0, 1)


def test_a_replay_runs_no_tool_and_gives_each_episode_its_own_results():
    rolls = []

    def roll() -> int:
        """Roll a die."""
        rolls.append(len(rolls))
        return 1 // (len(rolls) % 5) + len(rolls)

    def replay(task):
        episodes = play(Says(call("roll") * 2, call("roll"), "red"), task, starts(0, range(6), 3, task))
        return [Episode(each.seed, observation=json.loads(json.dumps(each.observation))) for each in episodes]

    task = task_of(tools=[roll])
    recorded = replay(task)
    replaying = task.replaying(recorded)
    assert replay(replaying) == replay(replaying) == recorded
    assert len(rolls) == 18 and any(episode.observation["failed_calls"] for episode in recorded)
    assert replay(task) != recorded


@pytest.mark.parametrize("mode", ["write", "direct"])
def test_the_whole_job_learns_validates_extends_and_exports(tiny, mode):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    agent, task = rl.Agent(tiny, mode, lora_layers=None), task_of(rewards=[exact, shaped])
    examples = [{"prompt": row["prompt"], "reply": colour} for row in task.rows("train") for colour in COLOURS]
    losses = rl.finetune(agent, examples, epochs=2, lr=5e-3)
    assert losses[-1] < 0.6 < losses[0]
    algorithm, options = rl.GRPO(lr=2e-3, episodes=64), {"validate_every": 4, "progress": False, "eval_greedy": True}
    run = rl.train(agent, task, algorithm, 10, **options)
    run = rl.train(agent, task, algorithm, 30, run_dir=run.path, extend=True, **options)
    assert run.metrics["exact"].iloc[0] < 0.7 and run.summary["after"]["success_rate"] > 0.9
    curve = run.metrics.set_index("update")["validation_return"].dropna()
    assert curve.index.tolist() == [4, 8, 10, 12, 16, 20, 24, 28, 30]
    best = run.load_agent(checkpoint="best")
    assert rl.evaluate(best, task.for_validation(), greedy=True).mean_return == pytest.approx(curve.max())

    folder, turn = agent.export("my-model"), rl.evaluate(agent, task, 1).episodes[0].turns[0]
    ids = AutoTokenizer.from_pretrained(folder).encode(turn.prompt) + list(turn.reply_ids)
    log_probs = AutoModelForCausalLM.from_pretrained(folder)(torch.tensor([ids])).logits[0].log_softmax(-1)
    assert [log_probs[n - 1, ids[n]].item() for n in range(len(turn.prompt_ids), len(ids))] == pytest.approx(
        turn.log_probs, abs=1e-4
    )
    assert not list(folder.glob("adapter*"))
    with pytest.raises(FileExistsError, match="overwrite=True"):
        agent.export(folder)


def test_the_best_checkpoint_outlives_later_ones_in_any_task_and_resuming_is_exact(tiny, monkeypatch):
    def train(folder):
        task = rl.make_task("cartpole", max_steps=9)
        return rl.train(rl.Agent(tiny), task, rl.PPO(episodes=4), 6, run_dir=folder, validate_every=1, **QUIET)

    with pytest.raises(KeyboardInterrupt), stopping_at(3):
        train("broken")
    assert train("broken").metrics["validation_return"].equals(train("whole").metrics["validation_return"])
    scores = iter([1, 5, 2, 3, 4, 0])
    monkeypatch.setattr("llmrl_nb.training.writer.Writer._validate", lambda _: {"validation_return": next(scores)})
    run = train("known")
    assert [path.name[-1] for path in run.checkpoints] == ["2", "5", "6"]
    assert (
        run.load_agent(checkpoint="best").model.weights_digest() == run.load_agent(checkpoint=2).model.weights_digest()
    )


def test_the_defaults_for_writing_give_way_to_the_users_and_leave_other_tasks_alone(tiny):
    agent = rl.Agent(tiny, "write")
    assert (agent.settings["lora_layers"], rl.Agent(tiny, "write", lora_layers=2).settings["lora_layers"]) == (12, 2)
    usual, asked = (each.with_defaults(agent, task_of()) for each in (rl.GRPO(), rl.GRPO(whiten=True, max_kl=0.03)))
    assert (usual.whiten, usual.max_kl, asked.whiten, asked.max_kl) == (False, None, True, 0.03)
    assert rl.GRPO().with_defaults(rl.Agent(tiny, "direct"), rl.make_task("gsm8k", problems="practice")).whiten


def test_pass_at_k_is_the_chance_over_every_subset_of_the_samples(tiny):
    from itertools import combinations

    task = task_of(rewards=[lambda reply: len(reply) % 3 == 0])
    result = rl.evaluate(rl.Agent(tiny, "write", temperature=3.0), task, episodes=5, samples=6)
    groups = np.array([episode.success for episode in result.episodes]).reshape(5, 6)
    for k in (1, 3, 6):
        assert result.pass_at(k) == pytest.approx(
            np.mean([any(some) for group in groups for some in combinations(group, k)])
        )
    assert result.pass_at(1) < result.pass_at(3)
    with pytest.raises(ValueError, match="samples=7"):
        result.pass_at(7)


@pytest.mark.parametrize(
    ("rewards", "causes"),
    [
        ([lambda reply: 1], {"replies are cut off", "all rewards are equal"}),
        ([lambda reply: len(reply), lambda reply: 0], {"replies are cut off", "a reward never fires"}),
    ],
)
def test_check_task_says_whether_there_is_anything_to_learn_from(tiny, rewards, causes):
    findings = rl.check_task(task_of(rewards=rewards), rl.Agent(tiny, "write", temperature=3.0))
    assert {finding.cause for finding in findings} == causes


def test_the_trl_bridge_pays_what_the_task_does(tiny):
    agent, task = rl.Agent(tiny, "write"), task_of(rewards=[exact, shaped])
    bridge = rl.TRLBridge(agent, task, episodes=6)
    paid = bridge.reward(["red"] * 6, seed=list(bridge.dataset["seed"]))
    assert paid == [1.1 * ("red" in prompt) for prompt in bridge.dataset["prompt"]]
    with pytest.raises(ValueError, match="rollout_func"):
        rl.TRLBridge(agent, task_of(tools=[lookup]), 1).reward(["red"], seed=[0])
