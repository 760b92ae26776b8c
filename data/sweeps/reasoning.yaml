# Reasoning against direct action: go to and pick up mixed, with three distractors.
notebook: 05_babyai_reasoning
arms:
  reason: {mode: reason}
  direct: {mode: direct}
grid:
  seed: [0, 1, 2]
