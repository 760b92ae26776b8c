# Real GSM8K with a 360M model, scored on the whole test set. gsm8k_prompts.yaml and gsm8k_recipes.yaml chose the
# recipe. To try another, set task.split to validation. Add data_dir to use a copy of the data.
notebook: 06_gsm8k
parameters:
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  task.problems: gsm8k
  task.split: test
  task.shots: 1
  task.reply_tokens: 256
  task.most_lines: 2
  agent.temperature: 0.7
  algorithm.episodes: 96
  algorithm.lr: 2e-3
  algorithm.kl: 0.0
  algorithm.refresh: null
  train.curriculum: [{share: 0.9, reply_tokens: 128}]
  train.eval_episodes: 1319
  train.checkpoint_every: 1
arms:
  grpo: {algorithm: grpo, updates: 6}
grid:
  seed: 0
