# The mixed task with no expert: PPO, with a curriculum and hindsight.
notebook: 03_babyai_grounding
parameters: {level: mixed, distractors: 8}
arms:
  ppo: {algorithm: ppo}
grid:
  seed: 0
