# reasoning.yaml with no distractors and with five, on one seed.
notebook: 05_babyai_reasoning
arms:
  reason-5: {mode: reason, distractors: 5}
  direct-5: {mode: direct, distractors: 5}
  reason-0: {mode: reason, distractors: 0}
  direct-0: {mode: direct, distractors: 0}
grid:
  seed: 0
