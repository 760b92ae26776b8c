# The model, the task and the size of each profile. The notebook's `learning_settings` lie between `all` and those.
own_tasks: [name_the_word]  # stands for the class in the notebook, whatever that is renamed to
all:
  task.name: name_the_word
  task.system_prompt: Be brief.
  agent.model: HuggingFaceTB/SmolLM2-135M-Instruct
  agent.mode: write
  agent.dtype: float32
  algorithm.name: grpo
  # The package's trainer gets the losses that the lesson writes.
  when grpo: {algorithm.average_over: reply}
  when drgrpo: {algorithm.average_over: constant}
  when dapo: {algorithm.average_over: token, algorithm.mask_cut_off: false}
smoke:
  algorithm.episodes: 16
  train.updates: 2
  train.eval_episodes: 4
laptop:
  algorithm.episodes: 32
  train.updates: 16
  train.eval_episodes: 300
gpu:
  agent.model: Qwen/Qwen2.5-0.5B-Instruct
  algorithm.episodes: 128
  algorithm.lr: 1e-4
  train.updates: 40
  train.eval_episodes: 300
