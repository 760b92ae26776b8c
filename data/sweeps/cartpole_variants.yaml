# One change at a time from notebook 01's training. Each has its own budget, in data/profiles/01_cartpole.yaml.
notebook: 01_cartpole
arms:
  numbers: {wording: numbers}
  direct: {mode: direct}
  ppo: {algorithm: ppo}
  reinforce: {algorithm: reinforce}
grid:
  seed: 0
