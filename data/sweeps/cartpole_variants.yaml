# Other ways to train CartPole. Each has its own budget, in data/profiles/01_cartpole.yaml.
# The two GRPO arms give credit by the episode, and measure the whitening once.
notebook: 01_cartpole
arms:
  numbers: {wording: numbers, algorithm.per: episode, algorithm.whiten_every: null}
  direct: {mode: direct, algorithm.per: episode, algorithm.whiten_every: null}
  ppo: {algorithm: ppo}
  reinforce: {algorithm: reinforce}
grid:
  seed: 0
