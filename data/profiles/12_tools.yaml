# The model, the task and the size of each profile. The notebook's `learning_settings` lie between `all` and those.
own_tasks: [prompts]  # the notebook makes its own rl.PromptTask
all:
  task.name: prompts
  agent.model: ibm-granite/granite-4.0-350m
  agent.mode: write
  algorithm.name: grpo
  algorithm.episodes: 16
smoke:
  algorithm.episodes: 8
  train.updates: 1
  train.eval_episodes: 2
laptop:
  train.updates: 8
  train.eval_episodes: 40
gpu:
  algorithm.episodes: 64
  train.updates: 20
  train.eval_episodes: 40
