# GLAM's ablation of the action set: go to, 400k steps. Smoke-tested, and NOT RUN at full size.
notebook: 03_babyai_grounding
parameters: {profile: gpu, level: goto, updates: 313}
arms:
  restricted: {task.action_set: restricted}
  canonical: {task.action_set: canonical}
  augmented: {task.action_set: augmented}
grid:
  seed: [0, 1, 2]
slurm: {minutes: 1440, cpus: 4, gpus: 1, memory_gb: 48}
