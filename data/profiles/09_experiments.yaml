# The model, the task and the size of each profile. The notebook's `learning_settings` lie between `all` and those.
all:
  task.name: blackjack
  agent.model: HuggingFaceTB/SmolLM2-135M-Instruct
  agent.mode: choose
  algorithm.name: ppo
  train.eval_greedy: true
smoke:
  algorithm.episodes: 32
  train.updates: 2
  train.eval_episodes: 20
laptop:
  algorithm.episodes: 1024
  train.updates: 15
  train.eval_episodes: 1000
gpu:
  agent.model: Qwen/Qwen2.5-0.5B-Instruct
  algorithm.episodes: 4096
  algorithm.lr: null
  train.updates: 40
  train.eval_episodes: 10000
