# The model, the task and the size of each profile. The notebook's `learning_settings` lie between `all` and those.
own_tasks: [frozenlake]  # stands for the class in the notebook, whatever that is renamed to
all:
  task.name: frozenlake
  agent.model: HuggingFaceTB/SmolLM2-135M-Instruct
  agent.mode: choose
  algorithm.name: ppo
  when textworld: {task.wording: short, agent.instruction: ""}
smoke:
  algorithm.episodes: 16
  train.updates: 2
  train.eval_episodes: 4
  when textworld: {task.max_steps: 8}
laptop:
  algorithm.episodes: 512
  train.updates: 20
  train.eval_episodes: 500
  when textworld: {algorithm.episodes: 48, train.updates: 12, train.eval_episodes: 50}
gpu:
  agent.model: Qwen/Qwen2.5-0.5B-Instruct
  agent.lora_layers: 8
  algorithm.episodes: 256
  algorithm.lr: 3e-4
  algorithm.entropy: null
  algorithm.max_kl: auto
  train.updates: 100
  train.eval_episodes: 500
  when textworld: {task.wording: full, task.games: 100, task.unseen: 20, task.rooms: 5, task.quest_length: 5, task.max_steps: 50}
