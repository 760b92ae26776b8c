# Reasoning against direct action, with the model's own thoughts and no warm start: 12 runs of 3,000 steps.
# It has NOT BEEN RUN, and its PPO settings are lesson 05's, which were not tuned for this model.
notebook: 05_babyai_reasoning
parameters:
  model: ibm-granite/granite-4.0-350m
  updates: 12
  task.wording: full  # in the short one, this model often names an action wrongly
  agent.layout: chat
  agent.marker: "Action:"
  agent.temperature: 0.7
  agent.lora_layers: 4
  algorithm.episodes: 50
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
    agent.instruction: "The actions are: {actions}.\nReply in two lines:\nThought: <one short sentence on where the goal object is>\nAction: <one action>"
  direct:
    mode: direct
    agent.instruction: "The actions are: {actions}.\nReply in one line:\nAction: <one action>"
grid:
  seed: [0, 1, 2, 3, 4, 5]
