# The ppo arm of babyai_distractors.yaml, with GLAM's prompt: the full wording, and the last three observations.
# Each validation would take a quarter of an hour or more with so long a prompt, so there is none.
# Expect over three hours on one core, even with bfloat16.
notebook: 03_babyai_grounding
parameters: {distractors: 3, wording: full, agent.layout: numbered, agent.history: 2, train.validate_every: null}
arms:
  ppo: {algorithm: ppo}
grid:
  seed: 0
