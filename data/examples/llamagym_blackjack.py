"""Blackjack with free-text replies, as a LlamaGym loop. Run it with python; it writes llamagym_blackjack.json."""

import json
import random
import re
import time
from pathlib import Path

import gymnasium
import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from llmrl_nb.llamagym import Agent  # was: from llamagym import Agent
from llmrl_nb.tasks import blackjack_solver as solver

MODEL, HANDS, SEED = "HuggingFaceTB/SmolLM2-135M-Instruct", 12_000, 0


class BlackjackAgent(Agent):
    def get_system_prompt(self):
        return "You play Blackjack. Reply with stick or hit."

    def format_observation(self, observation):
        total, dealer, ace = observation
        return f"Against {dealer}, with {'soft' if ace else 'hard'} {total}"

    def extract_action(self, response):
        return ["stick", "hit"].index(re.fullmatch(r"\W*(\w+)\W*", response.lower())[1])


def exact_return(agent):
    """Of greedy play, in which a reply that names no action sticks, as it does in the loop below."""
    agent.greedy, actions = True, []
    for state in solver.STATES:
        actions.append(agent.act(state) or 0)
        agent.terminate_episode(train=False)
    agent.greedy = False
    return solver.expected_return(np.eye(2)[actions])


torch.manual_seed(SEED)
layers = [f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")]
lora = LoraConfig(r=8, lora_alpha=16, target_modules=layers, layers_to_transform=[28, 29])
model = get_peft_model(AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32), lora)
config = {"batch_size": 1024, "mini_batch_size": 128, "learning_rate": 5e-4, "history": 0, "seed": SEED}
agent = BlackjackAgent(model, AutoTokenizer.from_pretrained(MODEL), "cpu", {"max_new_tokens": 3}, config)

began, rng = time.perf_counter(), random.Random(SEED)
agent.warm_start([(rng.choice(solver.STATES), rng.choice(["stick", "hit"])) for _ in range(240)])  # the form alone
result = {"hands": HANDS, "before": exact_return(agent)}

env = gymnasium.make("Blackjack-v1")
for hand in range(HANDS):
    (observation, _), done = env.reset(seed=SEED * HANDS + hand), False
    while not done:
        action = agent.act(observation)
        observation, reward, done, _, _ = env.step(action or 0)
        agent.assign_reward(reward - (action is None))
    if statistics := agent.terminate_episode():
        print(f"hand {hand + 1}: mean return {statistics['ppo/mean_scores']:.3f}", flush=True)

result |= {"after": exact_return(agent), "seconds": time.perf_counter() - began}
Path("llamagym_blackjack.json").write_text(json.dumps(result), encoding="utf-8")
print(result)
