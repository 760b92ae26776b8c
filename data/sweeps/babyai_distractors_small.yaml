# Go to, with three distractors: the small learners, at as many steps as babyai_distractors.yaml's arms.
notebook: 03_babyai_grounding
parameters: {distractors: 3}
arms:
  drrn: {algorithm: drrn}
  symbolic_ppo: {algorithm: symbolic_ppo}
grid:
  seed: 0
