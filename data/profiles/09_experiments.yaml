# Settings by dotted name. docs/parameters.md explains each, and the order in which these blocks apply.
all:
  task.name: blackjack
  agent.model: HuggingFaceTB/SmolLM2-135M-Instruct
  agent.mode: choose
  algorithm.name: ppo
  algorithm.gamma: 1.0
  train.eval_greedy: true
smoke:
  algorithm.episodes: 32
  train.updates: 2
  train.eval_episodes: 20
laptop:
  algorithm.episodes: 1024
  algorithm.lr: 1e-3
  train.updates: 15
  train.eval_episodes: 1000
gpu:
  agent.model: Qwen/Qwen2.5-0.5B-Instruct
  algorithm.episodes: 4096
  train.updates: 40
  train.eval_episodes: 10000
