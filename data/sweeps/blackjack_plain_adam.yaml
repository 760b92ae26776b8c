# Notebook 02's training without whitening, at four times its learning rate.
notebook: 02_blackjack
arms:
  plain-adam: {algorithm.whiten: false, algorithm.lr: 3e-3}
grid:
  seed: 0
