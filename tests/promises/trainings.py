"""Small trainings that use only what release 0.1.0 had, so that they run under it and under every later release."""

import gymnasium
from helpers import ROOT

import llmrl_nb as rl

RELEASE = ROOT / "tests/fixtures/release-0.1.0"
MODEL = str(ROOT / "tests/fixtures/format-1/model")
MODES = ("choose", "direct", "reason", "writing")
ALGORITHMS = {
    "ppo": rl.PPO(episodes=4, horizon=5, epochs=2, lr=2e-3),
    "nested": rl.PPO(episodes=6, per="token", kl=0.05, kl_target=0.01, lr=2e-3),
    "grpo": rl.GRPO(episodes=8, group_size=4, kl=0.05, length_cost=0.01, lr=2e-3),
    "reinforce": rl.REINFORCE(episodes=6, minibatches=2, whiten=False, lr=2e-3),
    "replay": rl.REINFORCE(episodes=6, replay=20, replayed=5, kl=0.05, refresh=2, lr=2e-3),
}
# The unfinished run folder that is kept for each mode, by its algorithm.
SAVED_FOLDERS = {"choose": "grpo", "direct": "replay", "reason": "ppo", "writing": "nested"}
UPDATES = 4


class WordCount(gymnasium.Env):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return int(self.np_random.integers(2, 22)), {}

    def step(self, action):
        return 2, len(set(action)) / 10, True, False, {}


class Essay(rl.WritingTask):
    """Pays for varied letters. A tool writes the second word."""

    system_prompt = "I will try something."
    reply_tokens = 6

    def make_env(self, render_mode=None):
        return WordCount()

    def describe(self, observation):
        return f"with {observation}"

    def tool(self, text):
        return " go" if len(text.split()) == 1 else ""


def set_up(mode):
    adapter = {"lora_layers": 1, "lora_rank": 2, "device": "cpu", "dtype": "float32"}
    if mode == "writing":
        return rl.Agent(MODEL, "direct", **adapter), Essay()
    task = rl.make_task("cartpole", max_steps=12, max_invalid=3)
    return rl.Agent(MODEL, mode, history=1, max_new_tokens=8, **adapter), task


def train(mode, algorithm, run_dir):
    agent, task = set_up(mode)
    warm_start = 10 if mode in ("direct", "reason") else 0
    options = {"checkpoint_every": 2, "eval_episodes": 2, "warm_start": warm_start, "progress": False}
    return rl.train(agent, task, ALGORITHMS[algorithm], UPDATES, run_dir=run_dir, **options)
