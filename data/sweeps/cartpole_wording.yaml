# CartPole in raw numbers, with lesson 01's own settings for it, and in coarse words with the same ones.
# A run in numbers takes about 100 minutes of one core. The settings were chosen without these seeds.
notebook: 01_cartpole
arms:
  numbers: {wording: numbers}
  words:
    wording: words
    algorithm: ppo
    updates: 100
    agent.lora_layers: 3
    algorithm.episodes: 16
    algorithm.horizon: 64
    algorithm.gamma: 0.99
    algorithm.lam: 0.97
    algorithm.epochs: 2
    algorithm.minibatches: 6
    algorithm.lr: 8e-4
    algorithm.max_kl: null
    algorithm.entropy: 0.003
    algorithm.value_weight: 4.0
    algorithm.whiten_every: 5
    train.eval_episodes: 40
grid:
  seed: [0, 1]
