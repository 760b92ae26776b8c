# Go to, with three distractors: the arms that have a language model. babyai_distractors_small.yaml has the others.
notebook: 03_babyai_grounding
parameters: {distractors: 3}
arms:
  ppo: {algorithm: ppo}
  unpretrained: {algorithm: ppo, agent.pretrained: false}
  cloning: {algorithm: cloning}
grid:
  seed: 0
