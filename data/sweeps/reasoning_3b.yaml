# rl-llm's study, for one 24 GB GPU: 18 runs of 25,600 steps, one after another. It has run only with a tiny model.
notebook: 05_babyai_reasoning
parameters: {profile: gpu, model: Qwen/Qwen2.5-3B-Instruct}
arms:
  reason: {mode: reason}
  direct: {mode: direct}
grid:
  distractors: [0, 3, 5]
  seed: [0, 1, 2]
parallel: 1
