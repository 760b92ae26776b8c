# Notebook 01's own training, on three seeds.
notebook: 01_cartpole
arms:
  grpo: {algorithm: grpo}
grid:
  seed: [0, 1, 2]
