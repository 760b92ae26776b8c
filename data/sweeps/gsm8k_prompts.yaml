# The prompt for gsm8k.yaml: how well the untrained 360M model does with each, on validation problems.
notebook: 06_gsm8k
parameters:
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  updates: 0
  task.problems: gsm8k
  task.split: validation
  task.reply_tokens: 256
  train.eval_episodes: 96
arms:
  plain: {task.shots: 0, task.calculator: false}
  examples and calculator: {task.shots: 3, task.calculator: true}
grid:
  seed: 100
