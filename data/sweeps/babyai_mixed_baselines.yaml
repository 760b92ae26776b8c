# The mixed task from rewards alone, with a small network that sees the grid as numbers.
notebook: 03_babyai_grounding
parameters: {level: mixed, distractors: 8}
arms:
  symbolic_ppo:
    algorithm: symbolic_ppo
    updates: 195
    train.curriculum:  # first the two skills that the other goals are made of, and then rooms that fill up
      - {share: 0.05, level: goto_or_pickup, distractors: 1, max_steps: 20}
      - {share: 0.08, level: goto_or_pickup, distractors: 3, max_steps: 24}
      - {share: 0.37, distractors: 0, max_steps: 48}
      - {share: 0.22, distractors: 3, max_steps: 48}
      - {share: 0.23, max_steps: 48}
grid:
  seed: 0
