# Settings by dotted name. docs/parameters.md explains each, and the order in which these blocks apply.
all:
  task.name: cartpole
  task.wording: words
  agent.model: HuggingFaceTB/SmolLM2-135M-Instruct
  agent.mode: choose
  algorithm.name: grpo
smoke:
  algorithm.episodes: 8
  train.updates: 2
  train.eval_episodes: 4
laptop:
  algorithm.episodes: 64
  algorithm.gamma: 0.98
  algorithm.entropy: 0.01
  train.updates: 40
  train.eval_episodes: 100
  when grpo:
    algorithm.per: step  # a fall is blamed on the pushes just before it, and not on all 500 alike
    algorithm.whiten_every: 5  # a better player reaches states that the first measurement never saw
    algorithm.gamma: 0.995
    algorithm.entropy: 0.003
    train.updates: 50
  when ppo: {algorithm.episodes: 32, algorithm.horizon: 256}
  when direct:
    algorithm.episodes: 32
    algorithm.gamma: 0.99
    train.warm_start: 20
    train.updates: 26
    train.eval_episodes: 40
  when reason: {agent.max_new_tokens: 12, algorithm.episodes: 16, train.warm_start: 40, train.updates: 20, train.eval_episodes: 20}
  # No prompt repeats, so a step costs hundreds of times what it does in words.
  when numbers: {algorithm.episodes: 16, algorithm.gamma: 0.98, algorithm.minibatches: 8, train.updates: 8, train.eval_episodes: 20}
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
  algorithm.episodes: 8
  algorithm.lr: 1e-5
  algorithm.gamma: 0.99
  algorithm.entropy: 0
  algorithm.minibatches: 1
  train.updates: 125
  train.checkpoint_every: 25
  train.eval_episodes: 20
