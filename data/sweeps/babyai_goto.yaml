# Notebook 03's own training, beside the two small learners at the same number of steps.
notebook: 03_babyai_grounding
arms:
  ppo: {algorithm: ppo}
  drrn: {algorithm: drrn}
  symbolic_ppo: {algorithm: symbolic_ppo}
grid:
  seed: [0, 1, 2]
