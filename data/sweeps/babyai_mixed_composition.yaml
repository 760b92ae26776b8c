# The composition test on the agent of babyai_mixed.yaml, which has been paid for picking things up.
# Run it from the course's own folder, where the path below starts.
notebook: 04_babyai_generalization
parameters: {agent_run: data/runs/babyai_mixed/ppo/seed=0/main, updates: 0, train.eval_episodes: 100}
arms:
  composition: {test: composition}
grid:
  seed: 0
