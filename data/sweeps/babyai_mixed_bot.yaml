# The mixed task with the bot's help: cloning first, and then PPO from the cloned agent.
notebook: 03_babyai_grounding
parameters: {level: mixed, distractors: 8}
arms:
  cloning: {algorithm: cloning, train.eval_episodes: 5}  # the next arm's first evaluation gives its score
  then_ppo:
    algorithm: ppo
    updates: 14
    train.start_from: "{out}/cloning/seed=0/main"
    train.curriculum: []
    algorithm.imitate: null
    algorithm.imitated: null
    algorithm.wanderings: null
    algorithm.episodes: 32
    algorithm.horizon: 16
    # Small steps, and little trust in a critic that starts from nothing, so as not to undo the cloning.
    algorithm.lr: 2.5e-4
    algorithm.max_kl: 0.02
    algorithm.gamma: 0.95
    algorithm.lam: 0.9
    algorithm.entropy: 0.01
    algorithm.value_weight: 0.1
grid:
  seed: 0
parallel: 1  # the second arm needs the first
