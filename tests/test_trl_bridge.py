import pytest
from helpers import Lamp
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

import llmrl_nb as rl


def test_trl_learns_a_task_and_its_adapter_is_scored_here(tiny):
    agent, task = rl.Agent(tiny, "direct", max_new_tokens=1), Lamp(max_invalid=1, rule="always")
    bridge, before = rl.TRLBridge(agent, task, episodes=64), rl.evaluate(agent, task).invalid_rate
    assert bridge.reward(["Right.", "left", "go"], seed=[0, 2, 4]) == [1, 0, -1]
    options = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "report_to": "none"}
    options |= {"max_completion_length": 1, "per_device_train_batch_size": 128, "num_generations": 32, "max_steps": 25}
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


def test_what_trl_cannot_play_is_refused(tiny):
    with pytest.raises(ValueError, match="more than one turn"):
        rl.TRLBridge(rl.Agent(tiny, "direct"), Lamp(delay=1), 2)
    with pytest.raises(ValueError, match="calculator=False"):
        rl.TRLBridge(rl.Agent(tiny, "direct"), rl.make_task("gsm8k", problems="practice", calculator=True))
