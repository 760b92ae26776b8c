# GLAM's main comparison: the mixed task, 1.5M steps. Smoke-tested, and NOT RUN at full size.
notebook: 03_babyai_grounding
parameters: {profile: gpu}
arms:
  ppo: {algorithm: ppo}
  unpretrained: {algorithm: ppo, agent.pretrained: false}
  drrn: {algorithm: drrn}
  symbolic_ppo: {algorithm: symbolic_ppo}
grid:
  seed: [0, 1, 2]
slurm: {minutes: 1440, cpus: 4, gpus: 1, memory_gb: 48}
