# The three algorithms on Blackjack, each with the same number of hands.
notebook: 02_blackjack
arms:
  ppo: {algorithm: ppo}
  grpo: {algorithm: grpo}
  reinforce: {algorithm: reinforce}
grid:
  seed: [0, 1, 2]
slurm: {minutes: 20, cpus: 2, memory_gb: 4}
