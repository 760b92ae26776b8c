# Pick up, with three distractors.
notebook: 03_babyai_grounding
parameters: {level: pickup, distractors: 3}
arms:
  ppo: {algorithm: ppo}
grid:
  seed: 0
