# The model, the task and the size of each profile. The notebook's `learning_settings` lie between `all` and those.
own_tasks: [prompts]  # the notebook makes its own rl.PromptTask
other_models:  # the judge and the reward model, for `llmrl-nb fetch`
  - distilbert/distilbert-base-uncased-finetuned-sst-2-english
  - distilbert/distilbert-base-uncased
all:
  task.name: prompts
  agent.model: distilbert/distilgpt2
  agent.mode: write
  agent.chat_template: "{{ messages[-1].content }}"  # the prompt as it stands, for the model to continue
  agent.dtype: float32  # bfloat16 would blur the comparison with TRL
  algorithm.name: drgrpo
smoke:
  algorithm.episodes: 8
  train.updates: 2
  train.eval_episodes: 2
laptop:
  train.updates: 16
  train.eval_episodes: 32  # the lesson's own test, at its end, has all the test prompts
gpu:
  agent.model: openai-community/gpt2
  algorithm.episodes: 128
  train.updates: 60
  train.eval_episodes: 192
