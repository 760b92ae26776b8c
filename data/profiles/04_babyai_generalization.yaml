# The model, the task and the size of each profile. The notebook's `learning_settings` lie between `all` and those.
# The task and the agent are those of the run that is tested, unless they are set here.
all:
  task.name: babyai
  algorithm.name: ppo
smoke:
  task.max_steps: 8
  algorithm.episodes: 8
  train.updates: 2
  train.eval_episodes: 4
  when ppo: {algorithm.horizon: 4}
laptop:
  algorithm.episodes: 32
  train.updates: 16
  train.eval_episodes: 50
  train.validate_every: 4
  when ppo: {algorithm.horizon: 16}
# For an agent from notebook 03's gpu profile: the paper's 1,000 episodes a test, and the default rate.
gpu:
  algorithm.episodes: 32
  algorithm.gamma: 0.99
  algorithm.lr: null
  algorithm.entropy: null
  algorithm.max_kl: auto
  train.updates: 50
  train.eval_episodes: 1000
  train.checkpoint_every: 25
  when ppo: {algorithm.horizon: 40, algorithm.minibatches: 20, algorithm.lam: 0.99}
