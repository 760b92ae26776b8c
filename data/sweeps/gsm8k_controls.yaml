# What gsm8k_long.yaml would gain with no help from the grader. The scores are on the same 300 validation problems.
notebook: 06_gsm8k
parameters: {seed: 0, task.problems: gsm8k}
arms:
  untrained_cooler: {updates: 0, agent.temperature: 0.7}
  random_rewards:  # the first leg of gsm8k_long.yaml, paid by the toss of a coin
    task.random_rewards: true
    task.most_lines: 3
    algorithm.episodes: 64
    algorithm.minibatches: 1
    algorithm.lr: 4e-4
    updates: 32
    train.eval_episodes: 2
  after_random_rewards: {updates: 0, train.start_from: "{out}/random_rewards/run/main"}
parallel: 1  # the last arm needs the one above it
