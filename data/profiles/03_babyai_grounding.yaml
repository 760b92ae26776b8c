# Settings by dotted name. docs/parameters.md explains each, and the order in which these blocks apply.
baselines: true  # `algorithm` may also be cloning, drrn or symbolic_ppo
all:
  task.name: babyai
  task.level: goto
  task.wording: short
  task.distractors: 0
  agent.model: HuggingFaceTB/SmolLM2-135M-Instruct
  agent.mode: choose
  algorithm.name: ppo
  algorithm.gamma: 0.9
  when cloning: {algorithm.gamma: 0.99}  # the default, since cloning has no use for a discount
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
  when mixed: {task.distractors: 8, agent.lora_layers: 8, train.eval_episodes: 500}
  when pickup: {train.updates: 36, train.curriculum: [{share: 0.34, level: goto}]}
  when ppo:
    algorithm.horizon: 16
    algorithm.lam: 0.7
    algorithm.lr: 1.5e-3
    algorithm.entropy: 0.06
    algorithm.max_kl: 0.06
    train.validate_every: 4
    when mixed:
      algorithm.imitate: hindsight
      algorithm.wanderings: 40
      algorithm.imitated: 512
      algorithm.episodes: 16
      algorithm.horizon: 8
      algorithm.lr: 1e-3
      algorithm.entropy: 0.02
      algorithm.value_weight: 0.5
      algorithm.whiten_every: 10
      train.updates: 60
      train.validate_every: null
      train.curriculum:
        - {share: 0.3, distractors: 3}
        - {share: 0.034, level: unlock, distractors: 0}
        - {share: 0.034, level: unlock, distractors: 2}
  when cloning:
    algorithm.horizon: 16
    algorithm.lr: 1.5e-3
    algorithm.minibatches: 8
    when mixed:
      algorithm.teacher_share: 0.6
      algorithm.episodes: 64
      algorithm.horizon: 8
      algorithm.lr: 1e-3
      algorithm.minibatches: 32
      algorithm.whiten_every: 10
      train.updates: 76
      train.curriculum: [{share: 0.3, distractors: 3}]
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
    train.checkpoint_every: 25
  when cloning:
    algorithm.horizon: 40
    algorithm.minibatches: 20
    algorithm.lr: 5e-4
    algorithm.whiten: false
    train.updates: 313
    train.checkpoint_every: 25
  when drrn: {algorithm.horizon: 40, algorithm.gamma: 0.9, algorithm.minibatches: 40, algorithm.history: 2}
  when symbolic_ppo: {algorithm.episodes: 64}
