# The ppo arm of babyai_distractors.yaml, with GLAM's prompt: the full wording, and the last three observations.
# Each validation would take a quarter of an hour or more with so long a prompt, so there is none.
# It has NOT BEEN RUN to its end. Expect over three hours on one core, even with bfloat16.
# To carry on from its first 25 updates, first run: python -m tarfile -e unfinished/babyai_glam_wording.tar.xz runs
notebook: 03_babyai_grounding
parameters: {distractors: 3, wording: full, agent.layout: numbered, agent.history: 2, train.validate_every: null}
arms:
  ppo: {algorithm: ppo}
grid:
  seed: 0
