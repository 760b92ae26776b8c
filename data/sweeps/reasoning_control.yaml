# The warm start of reasoning.yaml, with the same thought taught after the action. It is scored with no RL.
notebook: 05_babyai_reasoning
arms:
  control: {mode: direct, train.afterthought: true, updates: 0}
grid:
  seed: 0
