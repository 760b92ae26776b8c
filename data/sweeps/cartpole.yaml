# Notebook 01's own training, on eight seeds.
notebook: 01_cartpole
arms:
  grpo: {algorithm: grpo}
grid:
  seed: [0, 1, 2, 3, 4, 5, 6, 7]
