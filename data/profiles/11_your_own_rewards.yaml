# The model, the task and the size of each profile. The notebook's `learning_settings` lie between `all` and those.
own_tasks: [prompts]  # the notebook makes its own rl.PromptTask
all:
  task.name: prompts
  agent.model: HuggingFaceTB/SmolLM2-135M-Instruct
  agent.mode: write
  algorithm.name: grpo
  train.validate_every: 2
smoke:
  algorithm.episodes: 16
  train.updates: 2
  train.eval_episodes: 4
laptop:
  train.updates: 12
  train.eval_episodes: 100
gpu:
  agent.model: Qwen/Qwen2.5-0.5B-Instruct
  algorithm.lr: 2e-4
  train.updates: 30
  train.eval_episodes: 100
