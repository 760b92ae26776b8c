# What to compare babyai_mixed.yaml with.
notebook: 03_babyai_grounding
parameters: {level: mixed, distractors: 8, train.validate_every: null}
arms:
  symbolic_ppo:  # with the same steps and the same curriculum
    algorithm: symbolic_ppo
    updates: 195
    train.curriculum:
      - {share: 0.05, level: goto_or_pickup, distractors: 1, max_steps: 20}
      - {share: 0.08, level: goto_or_pickup, distractors: 3, max_steps: 24}
      - {share: 0.37, distractors: 0, max_steps: 48}
      - {share: 0.22, distractors: 3, max_steps: 48}
      - {share: 0.23, max_steps: 48}
  cloning:  # the same model and adapter, taught by the bot for a tenth of the steps
    algorithm: cloning
    updates: 20
    agent.lora_layers: 4
grid:
  seed: 0
