# GLAM's ablation of the distractors: go to, 400k steps. Smoke-tested, and NOT RUN at full size.
notebook: 03_babyai_grounding
parameters: {profile: gpu, level: goto, updates: 313}
arms:
  four: {distractors: 4}
  eight: {distractors: 8}
  sixteen: {distractors: 16}
grid:
  seed: [0, 1, 2]
slurm: {minutes: 1440, cpus: 4, gpus: 1, memory_gb: 48}
