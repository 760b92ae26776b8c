# The model, the task and the size of each profile. The notebook's `learning_settings` lie between `all` and those.
all:
  task.name: cartpole
  agent.model: HuggingFaceTB/SmolLM2-135M-Instruct
  agent.mode: choose
  algorithm.name: grpo
smoke:
  algorithm.episodes: 8
  train.updates: 2
  train.eval_episodes: 4
laptop:
  algorithm.episodes: 32
  train.updates: 14
  train.eval_episodes: 30
gpu:
  agent.model: Qwen/Qwen2.5-0.5B-Instruct
  algorithm.episodes: 64
  train.updates: 30
  train.eval_episodes: 100
