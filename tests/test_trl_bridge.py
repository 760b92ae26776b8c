import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import templated
from helpers import Guessing, Lamp, disturb, free_port
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

import llmrl_nb as rl
from llmrl_nb.rollout import play

ON_THE_CPU = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "report_to": "none"}


def test_trl_learns_a_task_and_its_adapter_is_scored_here(tiny):
    agent, task = rl.Agent(tiny, "direct", max_new_tokens=1), Lamp(max_invalid=1, rule="always")
    bridge, before = rl.TRLBridge(agent, task, episodes=64), rl.evaluate(agent, task).invalid_rate
    assert bridge.reward(["Right.", "left", "go"], seed=[0, 2, 4]) == [1, 0, -1]
    options = ON_THE_CPU | {
        "max_completion_length": 1,
        "per_device_train_batch_size": 128,
        "num_generations": 32,
        "max_steps": 25,
    }
    trainer = GRPOTrainer(
        AutoModelForCausalLM.from_pretrained(tiny.name),
        bridge.reward,
        GRPOConfig("trl", learning_rate=1e-2, save_strategy="no", disable_dropout=True, **options),
        bridge.dataset,
        processing_class=AutoTokenizer.from_pretrained(tiny.name, pad_token="<unk>"),
        peft_config=bridge.peft_config,
    )
    trainer.train()
    trainer.save_model("trl")
    assert before > 0.8 > 0.1 > rl.evaluate(bridge.load("trl"), task).invalid_rate


def test_what_trl_trained_is_prompted_and_scored_as_after_rl_train(tiny):
    rows = [{"prompt": f"with {a} {b}"} for a in range(2, 8) for b in range(2, 8)]
    task = rl.PromptTask(rows, rewards=[lambda reply: len(reply)], system_prompt="go", reply_tokens=3)
    bridge = rl.TRLBridge(rl.Agent(tiny, "write"), task, episodes=8)
    trainer_for(bridge).save_model("trl")
    by_trl, by_train = bridge.load("trl"), rl.Agent(tiny, "write")
    rl.train(by_train, task, rl.GRPO(), updates=0, eval_episodes=2, progress=False)
    assert by_trl.model.taught == by_train.model.taught
    assert by_trl.reply("with 2") == by_train.reply("with 2")
    exported = AutoTokenizer.from_pretrained(by_trl.export("exported"))
    assert "go" in exported.apply_chat_template([{"role": "user", "content": "red"}], tokenize=False).split()


def test_an_agent_that_was_trained_before_keeps_its_weights(tiny):
    agent = disturb(rl.Agent(tiny, "direct"))
    learned = agent.model.weights_digest()
    with pytest.warns(UserWarning, match="starts from the base model"):
        bridge = rl.TRLBridge(agent, Lamp(), episodes=8)
    trainer_for(bridge).save_model("trl")
    assert bridge.load("trl").model.weights_digest() != agent.model.weights_digest() == learned


def trainer_for(bridge, **options):
    name = bridge.agent.model.name
    options = {"per_device_train_batch_size": 8, "num_generations": 4, "max_completion_length": 4} | options
    return GRPOTrainer(
        AutoModelForCausalLM.from_pretrained(name),
        bridge.reward,
        GRPOConfig("trl", save_strategy="no", disable_dropout=True, **ON_THE_CPU, **options),
        bridge.dataset,
        processing_class=AutoTokenizer.from_pretrained(name, pad_token="<unk>"),
        peft_config=bridge.peft_config,
        rollout_func=bridge.rollout_func,
    )


def greedily(bridge, rows, **options):
    """What the bridge hands to TRL, and the package's own episodes from the same starts."""
    trainer = trainer_for(bridge, generation_kwargs={"do_sample": False}, **options)
    trainer.model.eval()  # the tiny model has dropout
    prompts = [prompt for prompt in bridge.dataset["prompt"][:rows] for _ in range(4)]
    handed = bridge.rollout_func(prompts, trainer)
    return handed, play(bridge.agent, bridge.task, bridge._starts(prompts, trainer), greedy=True)


def sampled_in(handed, row):
    return [token for token, mask in zip(handed["completion_ids"][row], handed["env_mask"][row], strict=True) if mask]


class Chatter:
    def reset(self, seed):
        return str(2 + seed % 20), {}

    def step(self, reply):
        return "red blue", float(len(reply)), False, False, {}


@pytest.mark.parametrize("trls_limit", [2, 9])
def test_a_conversation_goes_to_trl_as_the_package_plays_it(tiny, trls_limit):
    task = rl.ChatTask(Chatter, reply_tokens=5, max_turns=3, stop=["ft"])
    handed, own = greedily(rl.TRLBridge(rl.Agent(tiny, "write"), task, 6), 6, max_completion_length=trls_limit)
    turns = [turn for episode in own for turn in episode.turns]
    assert any(turn.cut_off for turn in turns) and any("ft" in turn.reply for turn in turns)
    assert handed["earned"] == [episode.total_reward for episode in own]
    for row, episode in enumerate(own):
        last = episode.turns[-1]
        assert tuple(handed["prompt_ids"][row] + handed["completion_ids"][row]) == last.prompt_ids + last.reply_ids
        assert sampled_in(handed, row) == [token for turn in episode.turns for token in turn.reply_ids]


def test_text_that_a_task_writes_into_a_reply_is_not_trained(tiny):
    class Helped(rl.ChatTask):
        def tool(self, text):
            return " red blue" if len(text.split()) == 1 else ""

    handed, own = greedily(rl.TRLBridge(rl.Agent(tiny, "write"), Helped(Chatter, None, 5, 1), 1), 1)
    assert tuple(handed["completion_ids"][0]) == own[0].turns[0].reply_ids
    assert handed["env_mask"][0] == [1, 0, 0, 1, 1]


def test_turns_that_do_not_extend_each_other_are_trained_in_their_own_context(tiny):
    bridge = rl.TRLBridge(rl.Agent(tiny, "direct", max_new_tokens=1), Lamp(delay=3, max_invalid=3), 4)
    handed, own = greedily(bridge, 4)
    for row, episode in enumerate(own):
        trained = tuple(handed["prompt_ids"][row]), tuple(handed["completion_ids"][row])
        assert trained in [(turn.prompt_ids, turn.reply_ids) for turn in episode.turns]
        assert handed["earned"][row] == episode.total_reward - sum(turn.penalty for turn in episode.turns)


def test_a_tool_runs_and_its_result_is_context(tmp_path):
    def lookup(name: str) -> str:
        """Find a colour."""
        return "red"

    agent = rl.Agent(templated.build(tmp_path / "model", "qwen2_5"), "write", device="cpu", dtype="float32")
    rows = [{"prompt": f"Ada {n}?"} for n in range(9)]
    task = rl.PromptTask(rows, rewards=lambda reply: float(reply == "red"), tools=[lookup], reply_tokens=99)
    bridge = rl.TRLBridge(agent, task, 1)
    call = '<tool_call>\n{"name": "lookup", "arguments": {"name": "Ada"}}\n</tool_call><|im_end|>'
    replies = [list(agent.chat.encode(text)) for text in (call, "red<|im_end|>")]
    trainer, unsaid = trainer_for(bridge), iter(replies)
    trainer.use_vllm = True  # which gives log-probabilities
    trainer._generate_single_turn = lambda *_, **__: ([ids := next(unsaid)], [[-1.0] * len(ids)], None)
    handed = bridge.rollout_func(bridge.dataset["prompt"][:1], trainer)
    assert handed["earned"] == [1]
    assert sampled_in(handed, 0) == replies[0] + replies[1]
    assert "<tool_response>\nred" in agent.model.tokenizer.decode(handed["completion_ids"][0])
    assert handed["logprobs"][0] == [-1.0 * mask for mask in handed["env_mask"][0]]


def test_a_group_shares_its_start_though_every_row_has_the_same_prompt(tiny):
    bridge = rl.TRLBridge(rl.Agent(tiny, "write"), rl.ChatTask(Guessing), 100)
    trainer = trainer_for(bridge)
    seeds = [episode.seed for episode in bridge._starts(bridge.dataset["prompt"][:16], trainer)]
    assert [len(set(seeds[first : first + 4])) for first in range(0, 16, 4)] == [1] * 4
    assert len(set(seeds)) == 4
    trainer.state.global_step += 1
    assert [episode.seed for episode in bridge._starts(bridge.dataset["prompt"][:16], trainer)] != seeds


class SecondTurn:
    """Only the second reply is paid."""

    def reset(self, seed):
        self.turns = 0
        return "go", {}

    def step(self, reply):
        self.turns += 1
        return "red", float(self.turns == 2 and reply == "right"), self.turns == 2, False, {}


def test_trl_learns_a_conversation(tiny):
    agent, task = rl.Agent(tiny, "write"), rl.ChatTask(SecondTurn, reply_tokens=1)
    bridge, before = rl.TRLBridge(agent, task, 64), rl.evaluate(agent, task).mean_return
    sizes = {"per_device_train_batch_size": 128, "num_generations": 64, "max_completion_length": 1}
    trainer = trainer_for(bridge, learning_rate=1e-2, max_steps=20, **sizes)
    trainer.train()
    trainer.save_model("trl")
    assert before < 0.2 < 0.7 < rl.evaluate(bridge.load("trl"), task).mean_return


@pytest.mark.parametrize("stop", [["red"], "red"])
def test_a_stop_counts_with_no_rollout_func(tiny, stop):
    task = rl.ChatTask(Chatter, max_turns=1, stop=stop)
    assert rl.TRLBridge(rl.Agent(tiny, "write"), task, 1).reward(["go red blue"], seed=[0]) == [len("go red")]


def test_what_needs_a_rollout_func_is_refused_without_one(tiny):
    calculating = rl.make_task("gsm8k", problems="practice", calculator=True)
    for task in (Lamp(delay=1), rl.ChatTask(Chatter), calculating):
        with pytest.raises(ValueError, match=r"rollout_func=bridge\.rollout_func"):
            rl.TRLBridge(rl.Agent(tiny, "direct", max_new_tokens=2), task, 1).reward(["left"], seed=[0])


@pytest.mark.slow
def test_processes_whose_episodes_end_at_other_times_generate_in_step(tiny):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [sys.executable, *launcher, f"--master-port={free_port()}", __file__, tiny.name]
    subprocess.run(command, check=True, timeout=300)
    assert [Path(f"passes-{rank}").read_text(encoding="utf-8") for rank in (0, 1)] == ["6", "6"]


if __name__ == "__main__":
    rank = int(os.environ["RANK"])
    task = rl.ChatTask(Chatter, reply_tokens=1, max_turns=(1, 3)[rank])
    trainer = trainer_for(rl.TRLBridge(rl.Agent(sys.argv[1], "write", device="cpu"), task, 16), max_steps=2)
    with patch.object(trainer, "_generate_single_turn", wraps=trainer._generate_single_turn) as generate:
        trainer.train()
    Path(f"passes-{rank}").write_text(str(generate.call_count), encoding="utf-8")
