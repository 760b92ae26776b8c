# A longer training on GSM8K than lesson 06's, cut into legs of 2,048 replies.
# A leg starts from the adapter of the leg before, and has a seed of its own, so that it draws other problems.
# Each `after` arm scores a leg's adapter on the 300 validation problems of gsm8k_granite.yaml.
notebook: 06_gsm8k
parameters:
  seed: 0
  task.problems: gsm8k
  task.most_lines: 3  # of working, in the training problems alone
  algorithm.episodes: 64
  algorithm.minibatches: 1
  algorithm.lr: 4e-4
arms:
  leg_1: {updates: 32, train.eval_episodes: 2}
  after_leg_1: {updates: 0, train.start_from: "{out}/leg_1/run/main"}
parallel: 1  # each arm needs one of those above it
