# The trials that chose the settings of reasoning_granite.yaml. Both modes get the same ones, on a seed of their own.
notebook: 05_babyai_reasoning
parameters:
  model: ibm-granite/granite-4.0-350m
  seed: 100
  updates: 12
  task.sentence_thoughts: true
  agent.layout: chat
  agent.marker: "Action:"
  agent.temperature: 0.7
  algorithm.episodes: 50
  train.warm_start: 30
  train.rl_layers: 4
  train.eval_episodes: 40
  train.validate_every: null
arms:
  direct: &direct
    mode: direct
    agent.instruction: "The actions are: {actions}.\nReply in one line:\nAction: <one word from the list of actions>"
  reason: &reason
    mode: reason
    agent.thought_prefill: "Thought:"
    agent.max_new_tokens: 36
    agent.instruction: "The actions are: {actions}.\nReply in two lines:\nThought: <one short sentence on where the goal object is>\nAction: <one word from the list of actions>"
  # Larger updates, and training episodes that are cut short, so that a stuck agent is soon in a new room.
  direct_bolder:
    <<: *direct
    algorithm.max_kl: 0.15
    train.curriculum: [{share: 0.9, max_steps: 24}]
  reason_bolder:
    <<: *reason
    algorithm.max_kl: 0.15
    train.curriculum: [{share: 0.9, max_steps: 24}]
