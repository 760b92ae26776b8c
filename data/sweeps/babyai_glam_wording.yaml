# Go to, with three distractors, in GLAM's full sentences and with no expert.
notebook: 03_babyai_grounding
parameters: {distractors: 3, wording: full}
arms:
  ppo: {algorithm: ppo}
grid:
  seed: 0
