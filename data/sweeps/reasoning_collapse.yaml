# Collapse, induced: every token of a reply costs, and no KL penalty holds the thoughts as they were taught.
notebook: 05_babyai_reasoning
arms:
  induced: {mode: reason, algorithm.length_cost: 1.0, algorithm.kl: 0.0, algorithm.max_kl: 0.2, algorithm.entropy: 0.02}
parameters: {distractors: 0, train.eval_episodes: 4}
grid:
  seed: 0
