# The generalisation tests on the last agent of babyai_mixed_bot.yaml, whose own final score is that of the unchanged task.
# Run it from the course's own folder, where the path below starts.
notebook: 04_babyai_generalization
parameters: {agent_run: data/runs/babyai_mixed_bot/then_ppo/seed=0/main, updates: 0, train.eval_episodes: 100}
arms:
  composition: {test: composition}
  invented_words: {test: invented_words}
  synonym_actions: {test: synonym_actions}
  new_nouns: {test: new_nouns}
  unseen_pairs: {test: unseen_pairs}
  new_adjectives: {test: new_adjectives}
grid:
  seed: 0
