# Settings by dotted name. docs/parameters.md explains each, and the order in which these blocks apply.
all:
  task.name: blackjack
  agent.model: HuggingFaceTB/SmolLM2-135M-Instruct
  agent.mode: choose
  algorithm.name: ppo
  algorithm.gamma: 1.0
  algorithm.entropy: 0.05
  train.eval_greedy: true
  when grpo: {algorithm.group_size: 4}
  when direct: {train.warm_start: 20}
  when reason: {agent.max_new_tokens: 12, train.warm_start: 40}
smoke:
  algorithm.episodes: 32
  train.updates: 2
  train.eval_episodes: 20
laptop:
  algorithm.episodes: 3072
  algorithm.lr: 7e-4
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
