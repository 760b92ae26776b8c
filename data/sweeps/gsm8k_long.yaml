# A longer training on GSM8K than lesson 06's, cut into legs of 2,048 replies.
notebook: 06_gsm8k
parameters:
  task.problems: gsm8k
  task.most_lines: 3  # of working, in the training problems alone
  algorithm.episodes: 64
  algorithm.minibatches: 1
  algorithm.lr: 4e-4
arms:
  leg_1: {updates: 32, train.eval_episodes: 2}
grid:
  seed: 0
