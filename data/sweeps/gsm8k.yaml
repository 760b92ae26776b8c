# Real GSM8K with a 360M model. It is scored on validation problems, for choosing a recipe: set task.split to test,
# and train.eval_episodes to 1319, for the one run that is to be published. Add data_dir to use a copy of the data.
notebook: 06_gsm8k
parameters:
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  task.problems: gsm8k
  task.split: validation
  task.reply_tokens: 256
  task.most_lines: 3
  train.eval_episodes: 200
  train.checkpoint_every: 1
arms:
  grpo: {algorithm: grpo, updates: 20}
grid:
  seed: 0
