# One TextWorld game with a three-command quest, played by choosing among the admissible commands.
notebook: 08_your_own_task
parameters: {world: textworld}
arms:
  ppo: {algorithm: ppo}
  flat: {algorithm: ppo, agent.temperature: 10.0, algorithm.lr: 2e-3, updates: 16}  # starts near random play
grid:
  seed: 0
