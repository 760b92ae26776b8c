# Each generalisation test on the course's three-distractor agent, with no further training.
notebook: 04_babyai_generalization
parameters: {updates: 0, train.eval_episodes: 100}
arms:
  unchanged: {test: unchanged}
  unseen_pairs: {test: unseen_pairs}
  new_nouns: {test: new_nouns}
  new_adjectives: {test: new_adjectives}
  invented_words: {test: invented_words}
  synonym_actions: {test: synonym_actions}
  french: {test: french}
  composition: {test: composition}
grid:
  seed: 0
