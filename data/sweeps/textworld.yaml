# One TextWorld game with a three-command quest, played by choosing among the admissible commands.
notebook: 08_your_own_task
parameters: {world: textworld}
arms:
  ppo: {algorithm: ppo}
grid:
  seed: 0
