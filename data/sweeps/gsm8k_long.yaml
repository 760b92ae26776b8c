# A long training on GSM8K, in five legs of at most 90 minutes of one core, and its scores on the test set.
# A leg starts from the adapter of the leg before, and has a seed of its own, so that it draws other problems.
notebook: 06_gsm8k
parameters:
  seed: 0
  task.problems: gsm8k
  task.system_prompt: 'Solve the problem step by step. Put the final answer in \boxed{}.'  # so the lenient grader pays
  task.reply_tokens: 384
  algorithm.episodes: 64
  algorithm.lr: 4e-4
arms:
  leg_1: {updates: 32, task.most_lines: 3, train.eval_episodes: 2}

  # The other legs take problems of any length. On short ones alone, replies tend to run into the token limit.
  leg_2: &later_leg
    seed: 1
    updates: 24
    task.most_lines: null
    algorithm.cut_off_penalty: 0.5
    train.eval_episodes: 2
    train.start_from: "{out}/leg_1/run/main"
  leg_3: {<<: *later_leg, seed: 2, train.start_from: "{out}/leg_2/run/main"}
  leg_4: {<<: *later_leg, seed: 3, updates: 39, algorithm.lr: 2e-4, train.start_from: "{out}/leg_3/run/main"}
  leg_5: {<<: *later_leg, seed: 4, updates: 38, algorithm.lr: 1e-4, train.start_from: "{out}/leg_4/run/main"}

  # The test set, scored as gsm8k_test.yaml scores the untrained model. No setting is chosen by these scores.
  test_sampled: &on_test
    updates: 0
    task.split: test
    train.eval_episodes: 1319
    train.start_from: "{out}/leg_5/run/main"
  test_greedy: {<<: *on_test, train.eval_greedy: true}
  test_8_tries: {<<: *on_test, train.eval_episodes: 100, train.eval_samples: 8}
parallel: 1  # each arm needs one of those above it
