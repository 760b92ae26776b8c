"""python train_script.py MODEL RUN_DIR CASE UPDATES: a small training that uses every kind of saved state."""

import sys

import llmrl_nb as rl

SHARED = {"lr": 2e-3, "kl": 0.05, "kl_target": 0.001}
CASES = {
    "horizon": ({"history": 1}, rl.PPO(episodes=3, horizon=7, epochs=2, **SHARED), 0),
    "groups": ({"mode": "direct"}, rl.GRPO(episodes=6, group_size=3, **SHARED), 15),
    "lone": ({}, rl.REINFORCE(episodes=1, **SHARED), 0),  # with two processes, one has nothing to play
}


def train(model, run_dir, case, updates):
    settings, algorithm, warm_start = CASES[case]
    agent, task = rl.Agent(model, device="cpu", dtype="float32", **settings), rl.make_task("cartpole")
    options = {"checkpoint_every": 2, "eval_episodes": 3, "warm_start": warm_start, "progress": False}
    return rl.train(agent, task, algorithm, int(updates), run_dir=run_dir, **options)


if __name__ == "__main__":
    train(*sys.argv[1:])
