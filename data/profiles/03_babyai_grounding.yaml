# The model, the task and the size of each profile. The notebook's `learning_settings` lie between `all` and those.
baselines: true  # `algorithm` may also be cloning, drrn or symbolic_ppo
all:
  task.name: babyai
  task.level: goto
  task.wording: short
  task.distractors: 0
  agent.model: HuggingFaceTB/SmolLM2-135M-Instruct
  agent.mode: choose
  algorithm.name: ppo
smoke:
  task.max_steps: 8
  algorithm.episodes: 8
  train.updates: 2
  train.eval_episodes: 4
  when ppo: {algorithm.horizon: 4}
laptop:
  algorithm.episodes: 32
  train.updates: 28
  train.eval_episodes: 200
  when 0 distractors: {train.updates: 12}
  when pickup: {train.updates: 36}
  when mixed: {task.distractors: 8, train.eval_episodes: 500}
  when ppo:
    algorithm.horizon: 16
    train.validate_every: 4
    when mixed: {algorithm.episodes: 16, algorithm.horizon: 8, train.updates: 60, train.validate_every: null}
    when goto:
      when full: {algorithm.episodes: 16, algorithm.horizon: 8, train.updates: 28, train.validate_every: null}
  when cloning:
    algorithm.horizon: 16
    when mixed: {algorithm.episodes: 64, algorithm.horizon: 8, train.updates: 76}
  when drrn: {algorithm.horizon: 16, algorithm.lr: 1e-3, algorithm.minibatches: 32}
  when symbolic_ppo: {algorithm.horizon: 16, algorithm.lr: 5e-4, algorithm.lam: 0.7, algorithm.minibatches: 4}
# GLAM's settings: 1.5M steps of the mixed task. The baselines' own defaults are the paper's too.
gpu:
  task.level: mixed
  task.distractors: 8
  task.wording: full
  agent.model: google/flan-t5-large
  agent.layout: numbered
  agent.history: 2
  agent.lora_rank: 0
  algorithm.episodes: 32
  algorithm.gamma: 0.99
  train.curriculum: []
  train.updates: 1172
  train.eval_episodes: 1000
  when ppo:
    algorithm.horizon: 40
    algorithm.epochs: 4
    algorithm.minibatches: 20
    algorithm.lr: 1e-6
    algorithm.max_grad_norm: 0.5
    algorithm.lam: 0.99
    algorithm.entropy: 0.01
    algorithm.value_weight: 0.5
    algorithm.max_kl: null
    algorithm.whiten: false
    algorithm.whiten_every: null
    algorithm.imitate: null
    algorithm.imitated: null
    algorithm.wanderings: null
    train.checkpoint_every: 25
  when cloning:
    algorithm.horizon: 40
    algorithm.minibatches: 20
    algorithm.lr: 5e-4
    algorithm.whiten: false
    algorithm.whiten_every: null
    algorithm.teacher_share: 1.0
    train.updates: 313
    train.checkpoint_every: 25
  when drrn: {algorithm.horizon: 40, algorithm.gamma: 0.9, algorithm.minibatches: 40, algorithm.history: 2}
  when symbolic_ppo: {algorithm.episodes: 64}
