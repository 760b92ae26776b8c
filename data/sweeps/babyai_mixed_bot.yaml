# The mixed task with the bot's help: cloning first, and then PPO from the cloned agent.
notebook: 03_babyai_grounding
parameters: {level: mixed, distractors: 8}
arms:
  cloning: {algorithm: cloning, train.eval_episodes: 5}  # the next arm's first evaluation gives its score
grid:
  seed: 0
