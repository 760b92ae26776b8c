"""A run knows what produced it: a change is refused by name, and what is no change is not."""

import json
import shutil
import socket
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch
from helpers import ROOT, Lamp, build_model, contents, disturb, stopping_at, weights
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

import llmrl_nb as rl
from llmrl_nb.model import devices

USER_CODE = """
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from helpers import Lamp

import llmrl_nb as rl

BONUS = 0.5
TABLE = np.array([1.0, 2.0])
CALLS = []


def make_reward(scale):
    def reward(value, floor=0.0):
        CALLS.append(value)  # working state
        return max(floor, scale * math.fabs(value)) + BONUS * TABLE[0] + len(Path("data.txt").read_text("utf-8"))

    return reward


class Judge:
    def __init__(self, strictness):
        self.strictness = strictness

    def weigh(self, value):
        return value * self.strictness


class Mine(Lamp):
    rewards = [make_reward(2.0)]
    tally = {"steps": 0, "bonus": 1}
    colours = {"red", "blue", "green"}

    def __init__(self, offset=0.0):
        super().__init__()
        self.offset, self.judge, self.steps = offset, Judge(1.0), 0

    def shaping(self, reward, terminated):
        self.steps += 1
        self.tally["steps"] += 1
        return self.judge.weigh(self.rewards[0](reward)) + self.offset


@dataclass(kw_only=True)
class Plain(rl.REINFORCE):
    def credit(self, episodes):
        return [turn.reward - 0.5 for episode in episodes for turn in episode.turns]


task, algorithm = Mine(), Plain(episodes=4)
"""
QUIET = {"eval_episodes": 2, "progress": False}


@pytest.fixture(autouse=True)
def _data_file(_own_directory):
    Path("data.txt").write_text("abc", encoding="utf-8")


def define(old="", new=""):
    """Run the user's code afresh, as when its cell is run again, after an edit."""
    assert old in USER_CODE
    namespace = {"__name__": "__main__"}
    exec(USER_CODE.replace(old, new), namespace)
    return namespace


def train(model, code, updates=2, **options):
    agent = model if isinstance(model, rl.Agent) else rl.Agent(model)
    return rl.train(agent, code["task"], code["algorithm"], updates, **{"run_dir": "run"} | QUIET | options)


def lamp(**options):
    return {"task": Lamp(**options), "algorithm": rl.PPO(episodes=4)}


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("+ self.offset", "- 100", r"Mine\.shaping has changed"),
        ("turn.reward - 0.5", "turn.reward - 0.4", r"Plain\.credit has changed"),
        ("max(floor", "min(floor", r"task\.rewards \(reward\) has changed"),
        ("make_reward(2.0)", "make_reward(3.0)", "scale in task.rewards"),
        ("floor=0.0", "floor=0.1", "floor in task.rewards"),
        ("BONUS = 0.5", "BONUS = 5", "BONUS in task.rewards"),
        ("[1.0, 2.0]", "[1.5, 2.0]", "TABLE in task.rewards"),
        ("Mine(), Plain", "Mine(offset=1), Plain", r"task\.offset has changed"),
        ("Judge(1.0), 0", "Judge(2.0), 0", r"task\.judge\.strictness has changed"),
        ("value * self.strictness", "value + self.strictness", r"Judge\.weigh has changed"),
        ('"bonus": 1', '"bonus": 2', r"task\.tally has changed"),
        ('"blue", "green"', '"blue"', r"Mine\.colours has changed"),
        ("class Mine(Lamp):", "class Other(Lamp): ...\nclass Mine(Other):", "the task's class has changed"),
    ],
)
def test_a_change_is_refused_by_name_and_nothing_is_touched(tiny, old, new, named):
    agent = rl.Agent(tiny)
    saved = contents(train(agent, define()).path)
    trained = weights(agent)
    with pytest.raises(ValueError, match=f"{named}.*new run_dir.*accept_changes=True"):
        train(agent, define(old, new))
    assert contents(Path("run").absolute()) == saved
    assert torch.equal(weights(agent), trained)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# working state", "# another comment"),
        ("BONUS = 0.5", "\n\n\nUNUSED = 1\nBONUS = 0.5"),
        ("        self.steps += 1", '        """A new docstring."""\n        self.steps += (\n1\n)'),
    ],
)
def test_comments_and_layout_are_no_change(tiny, old, new):
    first = train(tiny, define()).summary
    assert train(tiny, define(old, new)).summary == first


def test_working_state_counts_as_it_was_at_first_use(tiny):
    code = define()
    with pytest.raises(KeyboardInterrupt), stopping_at(1):
        train(tiny, code)
    assert code["CALLS"] and code["task"].steps
    with warnings.catch_warnings(action="error", category=UserWarning):
        train(tiny, code)
        train(tiny, code, run_dir="second")
        assert train(tiny, define(), run_dir="second").finished


def test_a_global_that_is_set_again_or_edited_in_place_is_a_change(tiny):
    code = define()
    train(tiny, code)
    code["TABLE"][1] = 9  # which no episode reads
    with pytest.raises(ValueError, match=r"TABLE in .* has changed"):
        train(tiny, code)
    code["TABLE"][1], code["BONUS"] = 2, 7
    with pytest.raises(ValueError, match="BONUS"):
        train(tiny, code)


def test_a_new_process_and_moved_files_are_no_change(tiny_folder):
    shutil.copytree(tiny_folder(), "here/model")
    shutil.copy("data.txt", "here")
    call = "print(rl.train(rl.Agent('model'), task, algorithm, 2, run_dir='run', eval_episodes=2, progress=False))"
    Path("here/job.py").write_text(f"import sys; sys.path.append({str(ROOT / 'tests')!r}){USER_CODE}{call}", "utf-8")
    first = subprocess.check_output([sys.executable, "job.py"], cwd="here", encoding="utf-8")
    Path("here").rename("there")
    summary = rl.load_run("there/run").summary
    assert str(train("there/model", define(), run_dir="there/run")) == first.strip()
    assert rl.load_run("there/run").summary == summary
    assert rl.load_run("there/run").load_agent().model.name == str(Path("there/model").resolve())


def test_a_file_that_the_code_reads_is_data_and_one_that_it_writes_is_not(tiny):
    logging = "self.steps += 1", "with open('log.txt', 'a') as log: log.write('step')"
    Path("log.txt").touch()
    train(tiny, define(*logging))
    train(tiny, define(*logging))
    Path("data.txt").write_text("abcd", encoding="utf-8")
    with pytest.raises(ValueError, match=r"the file data\.txt, which .* reads has changed"):
        train(tiny, define(*logging))


def test_a_function_in_a_module_of_the_users_own_is_followed(tiny, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def with_bonus(bonus):
        Path("my_rewards.py").write_text(f"def bonus():\n    return {bonus}\n", encoding="utf-8")
        monkeypatch.delitem(sys.modules, "my_rewards", raising=False)
        return define("self.steps += 1", "import my_rewards; reward += my_rewards.bonus()")

    train(tiny, with_bonus(1))
    with pytest.raises(ValueError, match=r"my_rewards\.bonus"):
        train(tiny, with_bonus(20))


def test_an_accepted_change_carries_on_and_is_recorded(tiny):
    with pytest.raises(KeyboardInterrupt), stopping_at(1):
        train(tiny, define())
    edit = "BONUS = 0.5", "BONUS = 5"
    run = train(tiny, define(*edit), accept_changes=True)
    assert run.config["changes"] == [{"update": 1, "what": ["BONUS in task.rewards (reward) has changed"]}]
    assert "changed at update 1" in repr(run)
    assert "was changed after it began: BONUS" in str(rl.compare("."))
    assert train(tiny, define(*edit)).config == run.config
    with pytest.raises(ValueError, match=r"train\.seed.*Undo that"):
        train(tiny, define(*edit), seed=3, accept_changes=True)


def test_runs_of_other_code_are_not_pooled_as_one_arm(tiny):
    train(tiny, define(), run_dir="runs/a")
    train(tiny, define(), run_dir="runs/b", seed=1)
    train(tiny, define("+ self.offset", "- 100"), run_dir="runs/c", seed=2)
    assert sorted(map(len, rl.compare("runs").arms.values())) == [1, 2]


def test_runs_after_other_fine_tunings_are_not_pooled_as_one_arm(tiny):
    task = rl.PromptTask([{"prompt": f"left {n}", "answer": "right"} for n in range(30)], rewards=[lambda reply: 0.0])
    task.reply_tokens = 2
    for seed, recipe in enumerate([{}, {}, {"epochs": 2}, {"lr": 0.01}]):
        agent = rl.Agent(tiny, "write", seed)
        rl.finetune(agent, task, seed=seed, **recipe)
        rl.train(agent, task, rl.GRPO(), 0, seed, run_dir=f"runs/{seed}", eval_episodes=2, progress=False)
    arms = rl.compare("runs").arms
    assert sorted(map(sorted, arms.values())) == [[0, 1], [2], [3]]
    assert any("epochs=2" in name for name in arms)


def test_edited_problems_are_a_change_and_moved_ones_are_not(tiny):
    def problems(folder):
        task = rl.make_task("gsm8k", data_dir=f"{folder}/problems.csv", reply_tokens=2)
        return rl.Agent(tiny, "direct"), {"task": task, "algorithm": rl.REINFORCE(episodes=2)}

    Path("a").mkdir()
    rows = "question,answer\n" + "".join(f"with {n},{n}\n" for n in range(2, 22))
    Path("a/problems.csv").write_text(rows, encoding="utf-8")
    train(*problems("a"))
    Path("a").rename("b")
    assert train(*problems("b")).load_task().data_dir == "b/problems.csv"
    Path("b/problems.csv").write_text(rows + "with 3 4,5\n", encoding="utf-8")
    with pytest.raises(ValueError, match=r"task\.data_dir has changed"):
        train(*problems("b"))


def test_an_edited_vocabulary_is_a_change(tiny):
    def with_vocabulary(text):
        Path("words.yaml").write_text(text, encoding="utf-8")
        task = rl.make_task("babyai", vocabulary="words.yaml", wording="short", distractors=0, max_steps=2)
        return {"task": task, "algorithm": rl.PPO(episodes=2)}

    train(tiny, with_vocabulary("words: {key: chair}"), 1)
    train(tiny, with_vocabulary("words: {key: chair}  # a comment"), 1)
    with pytest.raises(ValueError, match=r"task\.vocabulary has changed"):
        train(tiny, with_vocabulary("words: {key: table}"), 1)


def test_other_weights_under_the_same_name_are_a_change(tmp_path):
    folder = build_model(tmp_path / "model")
    train(folder, lamp())
    tensors = {name: tensor * 1.1 for name, tensor in load_file(f"{folder}/model.safetensors").items()}
    save_file(tensors, f"{folder}/model.safetensors")
    with pytest.raises(ValueError, match=r"agent\.model has changed"):
        train(folder, lamp())


def test_another_revision_is_a_change(tiny):
    agents = rl.Agent(tiny), rl.Agent(tiny)
    agents[0].model.revision, agents[1].model.revision = "abc", "def"
    train(agents[0], lamp())
    with pytest.raises(ValueError, match="the model's revision has changed"):
        train(agents[1], lamp())


def test_what_start_from_holds_is_a_change_and_a_refusal_leaves_the_agent_alone(tiny):
    train(tiny, lamp(), run_dir="source")
    train(tiny, lamp(), start_from="source")
    shutil.rmtree("source")
    assert train(tiny, lamp(), start_from="source").finished  # a run that has begun no longer needs its source
    train(tiny, lamp(), run_dir="source", seed=1)
    agent = rl.Agent(tiny)
    with pytest.raises(ValueError, match=r"starting point .* has changed"):
        train(agent, lamp(), start_from="source")
    assert torch.equal(weights(agent), weights(rl.Agent(tiny)))


def test_an_agent_trained_elsewhere_is_not_overwritten_and_the_runs_own_is_taken_back(tiny):
    own, other = rl.Agent(tiny), rl.Agent(tiny)
    run = train(own, lamp())
    train(other, lamp(delay=1), run_dir="elsewhere")
    for stranger in (other, disturb(run.load_agent())):
        before = weights(stranger)
        with pytest.raises(ValueError, match="starting point"):
            train(stranger, lamp())
        assert torch.equal(weights(stranger), before)
    for agent in (own, run.load_agent(), rl.Agent(tiny)):
        train(agent, lamp())
        assert torch.equal(weights(agent), weights(own))


def test_an_automatic_dtype_may_differ_on_another_machine(tiny_folder, monkeypatch):
    pick = devices.pick_dtype
    monkeypatch.setattr(devices, "pick_dtype", lambda name, device: torch.float32)
    train(tiny_folder(), lamp(), run_dir="runs/a")
    with pytest.raises(KeyboardInterrupt), stopping_at(1):
        train(tiny_folder(), lamp(), run_dir="runs/b", seed=1)
    monkeypatch.setattr(devices, "pick_dtype", lambda name, device: pick("bfloat16", device))
    with pytest.raises(ValueError, match=r"agent\.dtype was 'float32'"):
        train(rl.Agent(tiny_folder(), dtype="bfloat16"), lamp(), run_dir="runs/b", seed=1)
    assert train(tiny_folder(), lamp(), run_dir="runs/b", seed=1).finished
    train(tiny_folder(), lamp(), run_dir="runs/c", seed=2)
    assert [len(seeds) for seeds in rl.compare("runs").arms.values()] == [3]


def test_an_upgrade_of_the_package_is_no_change_and_one_of_python_must_be_accepted(tiny):
    run = train(tiny, define())
    config = run.config
    del config["task"]["time_counts"], config["algorithm"]["whiten_every"], config["algorithm"]["max_ratio"]
    config["versions"]["llmrl-nb"] = "0.1.5"
    Path("run/config.json").write_text(json.dumps(config), encoding="utf-8")
    assert train(tiny, define()).summary == run.summary
    Path("run/fingerprint.json").write_text(json.dumps(run.fingerprint | {"python": "3.0"}), encoding="utf-8")
    with pytest.raises(ValueError, match=r"began under Python 3\.0.*accept_changes"):
        train(tiny, define())


def test_a_tokenizer_counts_by_its_vocabulary_and_not_by_how_it_was_last_used(tiny, tiny_folder):
    def with_a_tokenizer():
        code = lamp()
        code["task"].tokenizer = AutoTokenizer.from_pretrained(tiny_folder(), pad_token="<end>")
        return code

    used, extended = with_a_tokenizer(), with_a_tokenizer()
    used["task"].tokenizer(["on", "on off"], padding=True)
    extended["task"].tokenizer.add_tokens(["lighthouse"])
    with warnings.catch_warnings(action="error", category=UserWarning):
        train(tiny, with_a_tokenizer())
        assert train(tiny, used).finished
    with pytest.raises(ValueError, match=r"task\.tokenizer has changed"):
        train(tiny, extended)


def test_what_has_no_digest_is_no_obstacle(tiny):
    for _ in range(2):
        code = lamp()
        with socket.socket() as unconnected, warnings.catch_warnings(action="error", category=UserWarning):
            code["task"].connection, code["task"].compiled, code["task"].itself = unconnected, torch.abs, code
            assert train(tiny, code).finished


def test_an_edit_to_the_reward_of_a_curriculums_stage_is_refused(tiny):
    def train_with(bonus):
        def easier(reply):
            return bonus * len(reply)

        rows = [{"prompt": f"with {a} {b}"} for a in range(2, 8) for b in range(2, 8)]
        task = rl.PromptTask(rows, rewards=[lambda reply: 0], reply_tokens=2)
        options = {"curriculum": [{"share": 0.5, "rewards": [easier]}], "eval_episodes": 2, "progress": False}
        return rl.train(rl.Agent(tiny, "write"), task, rl.PPO(episodes=4), 2, run_dir="run", **options)

    assert train_with(bonus=1).summary == train_with(bonus=1).summary
    with pytest.raises(ValueError, match=r"bonus in stage 1\.rewards.* has changed"):
        train_with(bonus=-1)
