# A longer training on GSM8K than lesson 06's, cut into legs of at most 90 minutes of one core.
# A leg starts from the adapter of the leg before, and has a seed of its own, so that it draws other problems.
# Each `after` arm scores a leg's adapter on the 300 validation problems of gsm8k_granite.yaml.
# Only the last leg's adapter is saved. To go on from it, copy data/runs/gsm8k_long to runs/, and name new legs in --arms.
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
  leg_2:  # on problems of any length, and a reply that runs into the token limit is punished
    seed: 1
    updates: 24
    task.most_lines: null
    algorithm.cut_off_penalty: 0.5
    train.eval_episodes: 2
    train.start_from: "{out}/leg_1/run/main"
  after_leg_2: {updates: 0, train.start_from: "{out}/leg_2/run/main"}
  leg_3:  # as the second
    seed: 2
    updates: 24
    task.most_lines: null
    algorithm.cut_off_penalty: 0.5
    train.eval_episodes: 2
    train.start_from: "{out}/leg_2/run/main"
  after_leg_3: {updates: 0, train.start_from: "{out}/leg_3/run/main"}
  leg_4:  # at half the learning rate, because the third leg gained nothing
    seed: 3
    updates: 39
    task.most_lines: null
    algorithm.cut_off_penalty: 0.5
    algorithm.lr: 2e-4
    train.eval_episodes: 2
    train.start_from: "{out}/leg_3/run/main"
  after_leg_4: {updates: 0, train.start_from: "{out}/leg_4/run/main"}
  leg_5:  # at half that rate again
    seed: 4
    updates: 38
    task.most_lines: null
    algorithm.cut_off_penalty: 0.5
    algorithm.lr: 1e-4
    train.eval_episodes: 2
    train.start_from: "{out}/leg_4/run/main"
  after_leg_5: {updates: 0, train.start_from: "{out}/leg_5/run/main"}
  last_leg_greedy: {updates: 0, train.start_from: "{out}/leg_5/run/main", train.eval_greedy: true}
parallel: 1  # each arm needs one of those above it
