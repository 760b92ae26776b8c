# Collapse, induced: every token of a reply costs, and no KL penalty holds the thoughts as they were taught.
# The warm start is brief, since after a full one the agent never tries a shorter thought.
notebook: 05_babyai_reasoning
parameters: {mode: reason, distractors: 0, train.eval_episodes: 4}
arms:
  induced:
    train.warm_start: 15
    task.invalid_penalty: 6.0  # or else an empty reply would be the cheapest
    algorithm.length_cost: 1.0
    algorithm.kl: 0.0
    algorithm.lr: 2e-3
    algorithm.max_kl: 0.3
    algorithm.entropy: 0.1
    algorithm.horizon: 3
    updates: 12
grid:
  seed: 0
