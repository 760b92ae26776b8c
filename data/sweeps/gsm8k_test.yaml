# The untrained model on the test set, with the prompt, grader and token limit of gsm8k_long.yaml.
# These scores are only for reporting, and no setting is chosen by them.
notebook: 06_gsm8k
parameters:
  seed: 0
  updates: 0
  task.problems: gsm8k
  task.split: test
  task.system_prompt: 'Solve the problem step by step. Put the final answer in \boxed{}.'  # so the lenient grader pays
  task.reply_tokens: 384
  train.eval_episodes: 1319
arms:
  untrained_sampled: {}
  untrained_greedy: {train.eval_greedy: true}
  untrained_8_tries: {train.eval_episodes: 100, train.eval_samples: 8}  # for pass@8
