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

  # The other legs take problems of any length, and punish a reply that runs into the token limit.
  leg_2: &later_leg
    seed: 1
    updates: 24
    task.most_lines: null
    algorithm.cut_off_penalty: 0.5
    train.eval_episodes: 2
    train.start_from: "{out}/leg_1/run/main"
  after_leg_2: {updates: 0, train.start_from: "{out}/leg_2/run/main"}
  leg_3: {<<: *later_leg, seed: 2, train.start_from: "{out}/leg_2/run/main"}
  after_leg_3: {updates: 0, train.start_from: "{out}/leg_3/run/main"}

  # The third leg gains nothing, so each of the last two halves the learning rate.
  leg_4: {<<: *later_leg, seed: 3, updates: 39, algorithm.lr: 2e-4, train.start_from: "{out}/leg_3/run/main"}
  after_leg_4: {updates: 0, train.start_from: "{out}/leg_4/run/main"}
  leg_5: {<<: *later_leg, seed: 4, updates: 38, algorithm.lr: 1e-4, train.start_from: "{out}/leg_4/run/main"}
  after_leg_5: &last_adapter {updates: 0, train.start_from: "{out}/leg_5/run/main"}
  last_leg_greedy: {<<: *last_adapter, train.eval_greedy: true}

  # The test set, scored as gsm8k_test.yaml scores the untrained model. No setting is chosen by these scores.
  test_sampled: &on_test {<<: *last_adapter, task.split: test, train.eval_episodes: 1319}
  test_greedy: {<<: *on_test, train.eval_greedy: true}
  test_8_tries: {<<: *on_test, train.eval_episodes: 100, train.eval_samples: 8}
parallel: 1  # each arm needs one of those above it
