# Reasoning against direct action with no warm start, so that the thoughts are the model's own: 3,000 steps a run.
notebook: 05_babyai_reasoning
parameters:
  model: ibm-granite/granite-4.0-350m
  updates: 12
  agent.layout: chat
  agent.marker: "Action:"
  agent.lora_layers: 4
  agent.temperature: 1.0  # at 0.7, the untrained model hardly ever turns
  algorithm.entropy: 0.05
  algorithm.episodes: 50
  algorithm.max_kl: 0.15
  train.curriculum: [{share: 0.9, max_steps: 24}]
  train.warm_start: 0
  train.teacher_skill: 0.0
  train.rl_layers: null
  train.eval_episodes: 40
  train.validate_every: null
arms:
  reason:
    mode: reason
    agent.thought_prefill: "Thought:"
    agent.max_new_tokens: 36
    agent.instruction: "The actions are: {actions}.\nReply in two lines:\nThought: <one short sentence on where the goal object is>\nAction: <one word from the list of actions>"
  direct:
    mode: direct
    agent.instruction: "The actions are: {actions}.\nReply in one line:\nAction: <one word from the list of actions>"
grid:
  seed: [0, 1]
