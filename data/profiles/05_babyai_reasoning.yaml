# The model, the task and the size of each profile. The notebook's `learning_settings` lie between `all` and those.
all:
  task.name: babyai
  task.level: goto_or_pickup
  task.distractors: 3
  task.wording: short
  agent.model: HuggingFaceTB/SmolLM2-135M-Instruct
  agent.mode: reason
  agent.layout: transcript
  agent.instruction: ""
  agent.marker: "->"
  agent.max_new_tokens: 8
  algorithm.name: ppo
smoke:
  task.max_steps: 3
  agent.lora_layers: 2
  algorithm.episodes: 8
  train.warm_start: 1
  train.updates: 1
  train.eval_episodes: 2
laptop:
  algorithm.episodes: 16
  train.updates: 8
  train.eval_episodes: 100
  train.validate_every: 4
  when ppo: {algorithm.episodes: 48, algorithm.horizon: 5}
# rl-llm's settings, with an ungated model of its size: 25,600 steps in batches of 128, and no warm start.
gpu:
  task.wording: full
  task.prefill: ""
  task.system_prompt: You are in a grid world, and see only what lies ahead of you and to your sides.
  agent.model: Qwen/Qwen2.5-3B-Instruct
  agent.layout: chat
  agent.history: 4
  agent.instruction: null
  agent.marker: "final answer:"
  agent.reminder: Your last reply was not in the format that was asked for.
  agent.max_new_tokens: 40
  agent.temperature: 0.7
  agent.lora_rank: 32
  agent.lora_alpha: 32
  agent.lora_layers: null
  agent.gradient_checkpointing: true
  algorithm.episodes: 8
  algorithm.lr: 1.41e-5
  algorithm.epochs: 4
  algorithm.minibatches: 8
  algorithm.kl: 0.2
  algorithm.kl_target: 0.3  # for each token: the published 6, over a reply of 20
  algorithm.max_kl: 1.5
  algorithm.whiten: false
  train.warm_start: 0
  train.teacher_skill: 0.0
  train.rl_layers: null
  train.updates: 200
  train.eval_episodes: 100
  when ppo: {algorithm.horizon: 16, algorithm.lam: 0.95}
  when reason: {agent.thought_words: 10}
