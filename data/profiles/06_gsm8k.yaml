# Settings by dotted name. docs/parameters.md explains each, and the order in which these blocks apply.
all:
  task.name: gsm8k
  task.problems: practice
  task.shots: 3
  task.calculator: true
  task.reply_tokens: 64
  agent.model: HuggingFaceTB/SmolLM2-135M-Instruct
  agent.mode: direct
  agent.temperature: 0.8
  algorithm.name: reinforce
  algorithm.entropy: 0.0
  algorithm.kl: 0.02
  algorithm.refresh: 4
  train.eval_greedy: true
  when grpo: {algorithm.group_size: 4}
  when ppo: {algorithm.per: token}
smoke:
  task.reply_tokens: 8
  task.shots: 1
  algorithm.episodes: 4
  train.updates: 1
  train.eval_episodes: 4
laptop:
  algorithm.episodes: 64
  algorithm.lr: 7e-4
  train.updates: 10
  train.eval_episodes: 200
# LLM_RL's set-up, with an ungated model of about its size, and a baseline and staleness correction added.
gpu:
  task.problems: gsm8k
  task.shots: 5
  task.stepwise: true
  agent.model: Qwen/Qwen2.5-1.5B-Instruct
  agent.temperature: 1.0
  agent.lora_rank: 128
  agent.lora_alpha: 128
  agent.lora_layers: null
  agent.gradient_checkpointing: true
  algorithm.episodes: 100
  algorithm.lr: 1e-5
  algorithm.kl: 0.25
  algorithm.refresh: 2
  algorithm.minibatches: 128
  algorithm.max_kl: null
  algorithm.whiten: false
  train.updates: 20
  train.eval_episodes: 1319
  train.checkpoint_every: 1
  when reinforce: {algorithm.replay: 100000, algorithm.replayed: 3600}
