# The model, the task and the size of each profile. The notebook's `learning_settings` lie between `all` and those.
all:
  task.name: cartpole
  task.wording: words
  agent.model: HuggingFaceTB/SmolLM2-135M-Instruct
  agent.mode: choose
  algorithm.name: grpo
  when numbers: {algorithm.name: ppo}
smoke:
  algorithm.episodes: 8
  train.updates: 2
  train.eval_episodes: 4
laptop:
  algorithm.episodes: 64
  train.updates: 40
  train.eval_episodes: 100
  when grpo: {train.updates: 50}
  when ppo: {algorithm.episodes: 32, algorithm.horizon: 256}
  when direct: {algorithm.episodes: 32, train.updates: 26, train.eval_episodes: 40}
  when reason: {algorithm.episodes: 16, train.updates: 20, train.eval_episodes: 20}
  # No prompt repeats, so a step costs dozens of times what it does in words.
  when numbers:
    algorithm.episodes: 16
    train.updates: 8
    train.eval_episodes: 40
    when ppo: {algorithm.horizon: 64, train.updates: 100}
# Orlllam's set-up: all weights of a 0.5B model, raw numbers, free text, and 1,000 episodes in batches of 8.
gpu:
  task.wording: numbers
  task.signal: step
  task.actions: [LEFT, RIGHT]
  task.prefill: "Action:"
  agent.model: Qwen/Qwen2.5-0.5B-Instruct
  agent.mode: direct
  agent.layout: chat
  agent.lora_rank: 0
  agent.max_new_tokens: 128
  algorithm.name: grpo
  algorithm.episodes: 8
  algorithm.lr: 1e-5
  algorithm.gamma: 0.99
  algorithm.entropy: 0
  algorithm.minibatches: 1
  train.warm_start: 0
  train.updates: 125
  train.checkpoint_every: 25
  train.eval_episodes: 20
  when grpo: {algorithm.per: episode, algorithm.whiten_every: null}
  when ppo: {algorithm.epochs: 1, algorithm.lam: 0.95, algorithm.value_weight: 0.1, algorithm.whiten_every: null}
