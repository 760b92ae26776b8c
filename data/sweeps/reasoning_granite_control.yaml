# The direct arm's warm start in reasoning_granite.yaml, with the reasoning arm's thought taught after the action.
# It is scored with no RL.
notebook: 05_babyai_reasoning
parameters:
  model: ibm-granite/granite-4.0-350m
  updates: 0
  task.sentence_thoughts: true
  agent.layout: chat
  agent.marker: "Action:"
  agent.temperature: 0.7
  train.warm_start: 30
  train.eval_episodes: 50
arms:
  control:
    mode: direct
    train.afterthought: true
    agent.instruction: "The actions are: {actions}.\nReply in one line:\nAction: <one word from the list of actions>"
grid:
  seed: [0, 1, 2, 3, 4, 5]
