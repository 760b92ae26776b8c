# One TextWorld game with a three-command quest, played by choosing among the admissible commands.
notebook: 08_your_own_task
parameters: {world: textworld}
arms:
  ppo: {algorithm: ppo}
  summed: {algorithm: ppo, agent.scoring: sum, updates: 20}  # which favours short commands, and so starts far lower
grid:
  seed: 0
