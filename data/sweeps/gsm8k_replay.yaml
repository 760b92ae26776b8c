# LLM_RL's recipe with lesson 06's model: a line of working at a time, the calculator, and REINFORCE with replay.
# It has the problems, the adapter, the learning rate and the 2,048 solutions of the first leg of gsm8k_long.yaml.
# The scores are on the same 300 validation problems, but with this recipe's own prompt.
notebook: 06_gsm8k
parameters:
  seed: 0
  algorithm: reinforce
  task.problems: gsm8k
  task.most_lines: 3  # of working, in the training problems alone
  task.system_prompt: "Solve the problem, one step a line. {calculator}End with 'The answer is: N'."
  task.shots: 2
  task.calculator: true
  task.stepwise: true
  task.reply_tokens: 64  # for each line
  algorithm.episodes: 64
  algorithm.minibatches: 1
  algorithm.lr: 4e-4
  algorithm.kl: 0.25
  algorithm.refresh: 2
  algorithm.replay: 512  # lines, which is a little over two updates' worth
arms:
  untrained: {updates: 0}
  untrained_greedy: {updates: 0, train.eval_greedy: true}
  # An update takes about six minutes of one core, and an evaluation up to 15. Each leg starts with an empty buffer.
  leg_1: {updates: 16, train.eval_episodes: 2}
  leg_2: &later_leg {seed: 1, updates: 8, train.eval_episodes: 2, train.start_from: "{out}/leg_1/run/main"}
  leg_3: {<<: *later_leg, seed: 2, train.start_from: "{out}/leg_2/run/main"}
  trained: {updates: 0, train.start_from: "{out}/leg_3/run/main"}
parallel: 1  # the last three arms each need the one above
