# The mixed task, with the settings of babyai_pickup_tuned.yaml. babyai_mixed_baselines.yaml has the other learners.
# Each validation would take about ten minutes, so there is none.
notebook: 03_babyai_grounding
parameters:
  level: mixed
  distractors: 8
  updates: 195
  agent.lora_layers: 4
  algorithm.value_weight: 2.0
  algorithm.entropy: 0.1
  algorithm.max_kl: 0.12
  algorithm.whiten_every: 10
  # First the two skills that the other goals are made of. Then all five goals, in rooms that fill up.
  train.curriculum:
    - {share: 0.05, level: goto_or_pickup, distractors: 1, max_steps: 20}
    - {share: 0.08, level: goto_or_pickup, distractors: 3, max_steps: 24}
    - {share: 0.37, distractors: 0, max_steps: 48}
    - {share: 0.22, distractors: 3, max_steps: 48}
    - {share: 0.23, max_steps: 48}
  train.validate_every: null
arms:
  ppo: {algorithm: ppo}
grid:
  seed: 0
