"""A profile file as people type it. Each line is understood, or else named."""

from pathlib import Path

import pytest

from llmrl_nb.settings.recipes import resolve

ALL = "all:\n  task.name: cartpole\n  algorithm.name: ppo\n"


def recipe(text, **parameters):
    file = Path("data/profiles/00_first_agent.yaml")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")
    return resolve(file.stem, {"profile": "smoke", "mode": "direct"} | parameters)


@pytest.mark.parametrize(
    "rest",
    [
        "Smoke: {train.updates: 7}",
        "  when Direct: {train.updates: 7}",
        "  When  PPO:\n    train.updates: 7",
        "  train: {updates: 7}",
        "  train.updates: 7\n  when direct:\nsmoke:\nlaptop:\n",
        "  train.updates: 7\n  when 3 distractors: {train.updates: 1}\n  when BabyAI-GoTo-v0: {train.updates: 1}",
        "shared: &shared {train.updates: 7}\nsmoke: {<<: *shared}",
    ],
)
def test_what_is_understood(rest):
    assert recipe(ALL + rest).train["updates"] == 7


def test_each_setting_is_read_by_its_type():
    lines = ["task.actions: [yes, no]", "task.prefill: 1.10", "agent.reminder: no", "algorithm.whiten: no"]
    found = recipe(ALL + "".join(f"  {line}\n" for line in [*lines, "train.seed: 010", "train.wandb: 2026"]))
    assert found.task == {"name": "cartpole", "actions": ["yes", "no"], "prefill": "1.10"}
    assert (found.agent["reminder"], found.algorithm.whiten) == ("no", False)
    assert found.train == {"seed": 10, "wandb": "2026"}


def test_an_own_tasks_option_does_not_take_the_type_of_a_built_in_ones():
    text = "own_tasks: maze\nall: {task.name: maze, task.level: 3, algorithm.name: ppo, when hard: {task.size: 9}}"
    with pytest.warns(UserWarning, match="line 2.*'when hard'"):
        assert recipe(text).task == {"name": "maze", "level": 3}
    assert recipe(text, level="hard").task["size"] == 9


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("smok: {train.updates: 7}", "Did you mean 'smoke'"),
        ("train.updates: 7", "Unknown block.*Choose from: all, smoke"),
        ("when direct: {train.updates: 7}", "Unknown block.*Choose from: all, smoke"),
        ("All: {}", "'All' is given twice"),
        ("smoke: 7", "pairs"),
        ("gpu: {when dirct: {train.updates: 7}}", "Did you mean 'when direct'"),
        ("  train.updats: 7", "Did you mean 'updates'"),
        ("  updates: 7", "Did you mean 'train.updates'"),
        ("  task.wordng: words", "Did you mean 'wording'"),
        ("  algorithm.lr: 0,001", "valid number"),
        ("  algorithm.gamma: 7", "gamma must be"),
        ("  algorithm.refresh: 2\n  algorithm.gamma: 0.5", "Set kl above 0"),
        ("  algorithm.whiten: maybe", "valid boolean"),
        ("  algorithm: {name: grpo}", "'algorithm.name' is given twice"),
        ("smoke: {algorithm.name: gpro}", "Did you mean 'grpo'"),
    ],
)
def test_a_mistake_is_named_with_its_line(rest, message):
    with pytest.raises(ValueError, match=f"00_first_agent.yaml, line 4, .*{message}"):
        recipe(ALL + rest)


@pytest.mark.parametrize("text", ["", "all: {task.name: cartpole}"])
def test_a_missing_algorithm_is_asked_for(text):
    with pytest.raises(ValueError, match=r"00_first_agent.yaml sets no algorithm.name"):
        recipe(text)


def test_overrides_are_read_as_a_file_is():
    assert recipe(ALL, overrides="agent.reminder: 12:00\ntrain.seed: 010").agent["reminder"] == "12:00"
    assert recipe(ALL, overrides={"agent.reminder": "1e3"}).agent["reminder"] == "1e3"
    with pytest.raises(ValueError, match=r"overrides, line 2, agent.histroy: .*Did you mean 'history'"):
        recipe(ALL, overrides="train.seed: 1\nagent.histroy: 1")
    with pytest.raises(ValueError, match=r"'algorithm.lr' is given twice"):
        recipe(ALL, overrides={"algorithm.lr": 1, "algorithm": {"lr": 2}})


def test_a_modes_block_may_name_the_algorithm():
    assert recipe(ALL + "  when direct: {algorithm.name: reinforce}").settings["algorithm.name"] == "reinforce"


@pytest.mark.parametrize("line", ["when ppo: {algorithm.name: grpo}", "when cartpole: {agent.mode: reason}"])
def test_a_block_cannot_change_what_chose_it(line):
    with pytest.raises(ValueError, match=r"line 4.*decides which `when` blocks apply"):
        recipe(f"{ALL}  {line}", mode=None)
