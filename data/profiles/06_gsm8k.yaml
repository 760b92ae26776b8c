# The model, the task and the size of each profile. The notebook's `learning_settings` lie between `all` and those.
all:
  task.name: gsm8k
  task.problems: auto  # GSM8K. With no connection, use practice
  task.split: validation
  agent.model: ibm-granite/granite-4.0-350m
  agent.mode: write
  algorithm.name: drgrpo
  train.checkpoint_every: 1
  when data_dir: {task.split: test}  # your own problems are scored on your own test file
smoke:
  task.problems: practice
  task.reply_tokens: 8
  agent.lora_layers: 2
  algorithm.episodes: 8
  train.updates: 1
  train.eval_episodes: 4
laptop:
  algorithm.episodes: 32
  train.updates: 14
  train.eval_episodes: 200
  when data_dir: {task.most_lines: null}  # your own problems may all have long solutions
# LLM_RL's set-up, with an ungated model of about its size, and a baseline and staleness correction added.
gpu:
  task.problems: gsm8k
  task.split: test
  task.system_prompt: "Solve the problem, one step a line. {calculator}End with 'The answer is: N'."
  task.calculator: true
  task.reply_tokens: 64
  task.most_lines: null
  task.shots: 5
  task.stepwise: true
  agent.model: Qwen/Qwen2.5-1.5B-Instruct
  agent.mode: direct
  agent.lora_rank: 128
  agent.lora_alpha: 128
  agent.lora_layers: null
  agent.gradient_checkpointing: true
  algorithm.name: reinforce
  algorithm.episodes: 100
  algorithm.entropy: 0.0
  algorithm.lr: 1e-5
  algorithm.kl: 0.25
  algorithm.refresh: 2
  algorithm.minibatches: 128
  algorithm.max_kl: null
  algorithm.whiten: false
  train.updates: 20
  train.eval_episodes: 1319
  train.eval_greedy: true
  when reinforce: {algorithm.replay: 100000, algorithm.replayed: 3600}
