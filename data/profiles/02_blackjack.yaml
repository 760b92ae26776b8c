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
  algorithm.episodes: 3072
  train.updates: 45
  train.eval_episodes: 10000
  when direct: {algorithm.episodes: 512, train.eval_episodes: 2000}
  when reason: {algorithm.episodes: 128, train.eval_episodes: 500}
gpu:
  agent.model: Qwen/Qwen2.5-0.5B-Instruct
  agent.lora_layers: 8
  algorithm.episodes: 8192
  algorithm.lr: 3e-4
  train.updates: 100
  train.eval_episodes: 10000
