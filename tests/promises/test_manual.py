"""The manual's examples run, page by page, with a tiny model in place of each real one and far less training."""

import os
import re
import shutil
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import helpers
import pandas as pd
import peft
import pytest
from transformers import AutoModelForCausalLM
from trl import GRPOConfig

import llmrl_nb as rl
from llmrl_nb.runs import hub
from llmrl_nb.tasks.gsm8k import sources

MANUAL = Path(
    os.environ.get("MANUAL", helpers.ROOT)
)  # a checkout of the last release shows that its examples still run
PAGES = [
    page for page in [MANUAL / "README.md", *sorted(MANUAL.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]
ROWS = [{"prompt": f"with {a} {b}", "answer": str(a + b)} for a in range(2, 12) for b in range(2, 12)]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(helpers.LLAMA, "max_position_embeddings", 2048)
        return helpers.build_model(tmp_path_factory.mktemp("manual"))


def train_briefly(train, agent, task, algorithm, updates=30, **options):
    options |= {"eval_episodes": 4, "warm_start": min(options.get("warm_start", 0), 1), "progress": False}
    algorithm = replace(algorithm, episodes=2 * algorithm.group_size)
    return train(agent, task, algorithm, max(updates // 40, 1), **options)


def evaluate_briefly(evaluate, agent, task, episodes=None, **options):
    return evaluate(agent, task, 4, **options)


def write_the_readers_files():
    table = pd.DataFrame(ROWS)
    for name in ("train.csv", "questions.csv"):
        table.to_csv(name, index=False)
    table.rename(columns={"prompt": "question"}).to_csv("my_problems.csv", index=False)
    Path("my_profiles.yaml").write_text(
        "all: {agent.mode: write, algorithm.name: grpo, task.reply_tokens: 4}\nlaptop: {}\n", encoding="utf-8"
    )
    table[:4].to_json("examples.jsonl", orient="records", lines=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_examples_run_in_order(page, model, monkeypatch):
    monkeypatch.setattr(rl.Agent.__init__, "__defaults__", (model, *rl.Agent.__init__.__defaults__[1:]))
    monkeypatch.setattr(rl, "train", partial(train_briefly, rl.train), raising=False)
    monkeypatch.setattr(rl, "evaluate", partial(evaluate_briefly, rl.evaluate), raising=False)
    monkeypatch.setattr(sources, "download", lambda: helpers.ROOT / "data/practice")
    monkeypatch.setattr(hub, "push", lambda *_: "")
    write_the_readers_files()
    shutil.copytree(helpers.ROOT / "data/runs/grpo_variants", "runs/blackjack")
    config = partial(GRPOConfig, "trl", max_steps=1, num_generations=2, per_device_train_batch_size=2, use_cpu=True)
    namespace = {"__name__": "__main__", "rl": rl, "peft": peft, "agent": rl.Agent(), "task": helpers.Lamp()}
    namespace["config"] = config(max_completion_length=4, report_to="none", bf16=False)
    namespace["base_model"] = AutoModelForCausalLM.from_pretrained(model)
    examples = re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)
    for example in examples:
        if any(f"import {name}\n" in example and not find_spec(name) for name in ("gem", "textarena")):
            continue  # neither is a requirement of the package
        example = re.sub(r'"(HuggingFaceTB|ibm-granite)/[^"]+"', lambda _: repr(model), example)
        example = re.sub(r"reply_tokens=\d+", "reply_tokens=4", example)
        example = example.replace("max_steps=100, max_completion", "max_steps=1, max_completion")
        if "PeftModel" in example:
            example = example.replace(
                "runs/demo/checkpoints/update-000030", namespace["run"].checkpoints[-1].as_posix()
            )
        scope = namespace
        if "watch_change" in example:  # which is for a run with written replies
            written = rl.train(rl.Agent(mode="write"), rl.PromptTask(ROWS, rewards=[len], reply_tokens=4), rl.GRPO())
            scope = namespace | {"run": written}
        exec(compile(example, page.name, "exec"), scope)
    assert examples
